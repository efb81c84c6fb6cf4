package dev.eachbatch.internal.backfill.compute.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.reader.ColumnarReaders;
import dev.eachbatch.internal.read.spark.reader.RowDecoder;
import java.util.Arrays;
import java.util.List;
import java.util.ListIterator;
import java.util.Map;
import java.util.OptionalLong;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import org.apache.commons.collections4.ListUtils;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.catalog.TableProvider;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.read.SupportsReportStatistics;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.jspecify.annotations.Nullable;

/**
 * The data source of the DataFrame that a round gives to the user's function. Spark loads it by the
 * name of its class.
 */
public final class RoundSource implements TableProvider {
  private static final Map<String, RoundTable> LOADING = new ConcurrentHashMap<>();

  /**
   * Gives a DataFrame of these rows of a COPY to an action. The fields before {@code hidden} are
   * left out.
   */
  static <T> T with(
      SparkSession spark,
      List<Field> fields,
      int hidden,
      List<byte[]> rows,
      Function<Dataset<Row>, T> action) {
    JavaSparkContext context = JavaSparkContext.fromSparkContext(spark.sparkContext());
    int each = (rows.size() - 1) / context.defaultParallelism() + 1;
    List<RoundSlice> slices =
        ListUtils.partition(rows, each).stream()
            .map(
                some ->
                    new RoundSlice(fields, hidden, context.broadcast(some.toArray(byte[][]::new))))
            .toList();
    String id = UUID.randomUUID().toString();
    LOADING.put(
        id,
        new RoundTable(
            Field.schema(fields.subList(hidden, fields.size())),
            slices,
            rows.size(),
            rows.stream().mapToLong(row -> row.length).sum()));
    try {
      return action.apply(spark.read().format(RoundSource.class.getName()).option("id", id).load());
    } finally {
      LOADING.remove(id);
      slices.forEach(slice -> slice.rows.destroy());
    }
  }

  @Override
  public StructType inferSchema(CaseInsensitiveStringMap options) {
    return requireNonNull(LOADING.get(options.get("id"))).readSchema;
  }

  @Override
  public org.apache.spark.sql.connector.catalog.Table getTable(
      StructType schema, Transform[] partitioning, Map<String, String> options) {
    return requireNonNull(LOADING.get(options.get("id")));
  }

  private record RoundSlice(List<Field> fields, int hidden, Broadcast<byte[][]> rows)
      implements InputPartition {}

  private record Size(@Override OptionalLong numRows, @Override OptionalLong sizeInBytes)
      implements org.apache.spark.sql.connector.read.Statistics {}

  /** Its size is known, so that Spark may broadcast it in a join with a large table. */
  private static final class RoundTable
      implements SupportsRead, SupportsReportStatistics, org.apache.spark.sql.connector.read.Batch {
    private final StructType readSchema;
    private final List<RoundSlice> slices;
    private final Size size;

    RoundTable(StructType readSchema, List<RoundSlice> slices, long rows, long bytes) {
      this.readSchema = readSchema;
      this.slices = slices;
      this.size = new Size(OptionalLong.of(rows), OptionalLong.of(bytes));
    }

    @Override
    public String name() {
      return "eachbatch round";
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
    public Size estimateStatistics() {
      return size;
    }

    @Override
    public org.apache.spark.sql.connector.read.Batch toBatch() {
      return this;
    }

    @Override
    public InputPartition[] planInputPartitions() {
      return slices.toArray(InputPartition[]::new);
    }

    @Override
    public PartitionReaderFactory createReaderFactory() {
      return new Readers();
    }
  }

  private record Readers() implements ColumnarReaders {
    @Override
    public PartitionReader<ColumnarBatch> createColumnarReader(InputPartition partition) {
      RoundSlice slice = (RoundSlice) partition;
      RowDecoder decoder = new RowDecoder(slice.fields);
      ListIterator<byte[]> rows = Arrays.asList(slice.rows.value()).listIterator();
      return new PartitionReader<>() {
        private @Nullable ColumnarBatch batch;

        @Override
        public boolean next() {
          batch = rows.hasNext() ? RowDecoder.after(slice.hidden, decoder.next(rows)) : null;
          return batch != null;
        }

        @Override
        public ColumnarBatch get() {
          return requireNonNull(batch);
        }

        @Override
        public void close() {}
      };
    }
  }
}
