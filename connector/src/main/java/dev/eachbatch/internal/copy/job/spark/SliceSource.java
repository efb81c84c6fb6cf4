package dev.eachbatch.internal.copy.job.spark;

import static java.util.Objects.requireNonNull;

import java.util.List;
import java.util.Map;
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
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** The data source behind {@link SliceFrames}. Spark loads it by the name of its class. */
public final class SliceSource implements TableProvider {
  private static final Map<String, SliceTable> LOADING = new ConcurrentHashMap<>();

  /**
   * The slices of one Spark task, which all have the same fields.
   *
   * @param meter the name of the driver's endpoint that counts the rows read
   */
  record SlicePartition(Worker.Setup setup, List<TableSlice> slices, String meter)
      implements InputPartition {}

  /** Returns a DataFrame with one partition for each task, and columns named by position. */
  static Dataset<Row> load(
      SparkSession spark, String name, StructType fields, List<SlicePartition> tasks) {
    String id = UUID.randomUUID().toString();
    StructType schema = new StructType();
    for (StructField field : fields.fields()) {
      schema = schema.add(SliceFrames.column(schema.size()), field.dataType());
    }
    LOADING.put(id, new SliceTable(name, schema, tasks));
    try {
      return spark.read().format(SliceSource.class.getName()).option("id", id).load();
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
  private static final class SliceTable implements SupportsRead, Scan, Batch {
    private final String name;
    private final StructType readSchema;
    private final List<SlicePartition> tasks;

    SliceTable(String name, StructType readSchema, List<SlicePartition> tasks) {
      this.name = name;
      this.readSchema = readSchema;
      this.tasks = tasks;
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
    public Batch toBatch() {
      return this;
    }

    @Override
    public InputPartition[] planInputPartitions() {
      return tasks.toArray(InputPartition[]::new);
    }

    @Override
    public PartitionReaderFactory createReaderFactory() {
      return new SliceReader.Factory();
    }
  }
}
