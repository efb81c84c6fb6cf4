package dev.eachbatch.internal.read.spark.reader;

import static java.util.Objects.requireNonNull;

import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.catalog.TableProvider;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.read.SupportsReportStatistics;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * The data source of a DataFrame whose partitions the driver has made already. Spark loads it by
 * the name of its class.
 */
public final class PlannedSource implements TableProvider {
  private static final Map<String, PlannedScan> LOADING = new ConcurrentHashMap<>();

  /** What Spark is told of the rows. With a known size, it may broadcast them in a join. */
  public record Size(@Override OptionalLong numRows, @Override OptionalLong sizeInBytes)
      implements org.apache.spark.sql.connector.read.Statistics {
    public static final Size UNKNOWN = new Size(OptionalLong.empty(), OptionalLong.empty());
  }

  public static Dataset<Row> load(
      SparkSession spark,
      String name,
      StructType schema,
      List<? extends InputPartition> partitions,
      ColumnarReaders readers,
      Size size) {
    String id = UUID.randomUUID().toString();
    LOADING.put(id, new PlannedScan(name, schema, partitions, readers, size));
    try {
      return spark.read().format(PlannedSource.class.getName()).option("id", id).load();
    } finally {
      LOADING.remove(id);
    }
  }

  @Override
  public StructType inferSchema(CaseInsensitiveStringMap options) {
    return requireNonNull(LOADING.get(options.get("id"))).readSchema;
  }

  @Override
  public Table getTable(StructType schema, Transform[] partitioning, Map<String, String> options) {
    return requireNonNull(LOADING.get(options.get("id")));
  }

  /** This is no record, so that Spark's cache never takes one read for another that is equal. */
  private static final class PlannedScan implements SupportsRead, SupportsReportStatistics, Batch {
    private final String name;
    private final StructType readSchema;
    private final List<? extends InputPartition> partitions;
    private final ColumnarReaders readers;
    private final Size size;

    PlannedScan(
        String name,
        StructType readSchema,
        List<? extends InputPartition> partitions,
        ColumnarReaders readers,
        Size size) {
      this.name = name;
      this.readSchema = readSchema;
      this.partitions = partitions;
      this.readers = readers;
      this.size = size;
    }

    @Override
    public String name() {
      return name;
    }

    @Override
    public String description() {
      return "eachbatch " + name;
    }

    @Override
    @SuppressWarnings("deprecation") // Spark 3.5 requires it.
    public StructType schema() {
      return readSchema;
    }

    @Override
    public StructType readSchema() {
      return readSchema;
    }

    @Override
    public Set<TableCapability> capabilities() {
      return Set.of(TableCapability.BATCH_READ);
    }

    @Override
    public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
      return () -> this;
    }

    @Override
    public ColumnarSupportMode columnarSupportMode() {
      return ColumnarSupportMode.SUPPORTED;
    }

    @Override
    public Size estimateStatistics() {
      return size;
    }

    @Override
    public Batch toBatch() {
      return this;
    }

    @Override
    public InputPartition[] planInputPartitions() {
      return partitions.toArray(InputPartition[]::new);
    }

    @Override
    public PartitionReaderFactory createReaderFactory() {
      return readers;
    }
  }
}
