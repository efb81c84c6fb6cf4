package dev.eachbatch.internal.backfill.compute.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.reader.ColumnarReaders;
import dev.eachbatch.internal.read.spark.reader.PlannedSource;
import dev.eachbatch.internal.read.spark.reader.RowDecoder;
import java.util.Arrays;
import java.util.List;
import java.util.ListIterator;
import java.util.OptionalLong;
import java.util.function.Function;
import org.apache.commons.collections4.ListUtils;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.jspecify.annotations.Nullable;

/** Makes the DataFrame that a round gives to the user's function. */
final class RoundSource {
  private RoundSource() {}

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
    PlannedSource.Size size =
        new PlannedSource.Size(
            OptionalLong.of(rows.size()),
            OptionalLong.of(rows.stream().mapToLong(row -> row.length).sum()));
    StructType schema = Field.schema(fields.subList(hidden, fields.size()));
    try {
      return action.apply(
          PlannedSource.load(spark, "eachbatch round", schema, slices, new Readers(), size));
    } finally {
      slices.forEach(slice -> slice.rows.destroy());
    }
  }

  private record RoundSlice(List<Field> fields, int hidden, Broadcast<byte[][]> rows)
      implements InputPartition {}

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
