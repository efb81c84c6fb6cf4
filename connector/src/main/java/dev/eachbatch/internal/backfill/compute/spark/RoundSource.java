package dev.eachbatch.internal.backfill.compute.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.reader.ColumnarReaders;
import dev.eachbatch.internal.read.spark.reader.PlannedSource;
import dev.eachbatch.internal.read.spark.reader.RowDecoder;
import java.nio.ByteBuffer;
import java.util.ArrayList;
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
   * Gives a DataFrame of these binary rows to an action. Each row has so many {@code hidden} fields
   * before the given ones.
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
            .map(some -> new RoundSlice(fields, context.broadcast(packed(some, hidden))))
            .toList();
    PlannedSource.Size size =
        new PlannedSource.Size(
            OptionalLong.of(rows.size()),
            OptionalLong.of(rows.stream().mapToLong(row -> row.length).sum()));
    StructType schema = Field.schema(fields);
    try {
      return action.apply(
          PlannedSource.load(spark, "eachbatch round", schema, slices, new Readers(), size));
    } finally {
      slices.forEach(slice -> slice.rows.destroy());
    }
  }

  /**
   * Puts each row, without its hidden fields, after its length. Serializing many small arrays would
   * take far longer.
   */
  private static byte[] packed(List<byte[]> rows, int hidden) {
    ByteBuffer all =
        ByteBuffer.allocate(rows.stream().mapToInt(row -> Integer.BYTES + row.length).sum());
    for (byte[] row : rows) {
      ByteBuffer fields = ByteBuffer.wrap(row);
      short shown = (short) (fields.getShort() - hidden);
      for (int i = 0; i < hidden; i++) {
        int length = Math.max(0, fields.getInt());
        fields.position(fields.position() + length);
      }
      all.putInt(Short.BYTES + fields.remaining()).putShort(shown).put(fields);
    }
    return Arrays.copyOf(all.array(), all.position());
  }

  private static List<byte[]> unpacked(byte[] packed) {
    List<byte[]> rows = new ArrayList<>();
    for (ByteBuffer all = ByteBuffer.wrap(packed); all.hasRemaining(); ) {
      byte[] row = new byte[all.getInt()];
      all.get(row);
      rows.add(row);
    }
    return rows;
  }

  private record RoundSlice(List<Field> fields, Broadcast<byte[]> rows) implements InputPartition {}

  private record Readers() implements ColumnarReaders {
    @Override
    public PartitionReader<ColumnarBatch> createColumnarReader(InputPartition partition) {
      RoundSlice slice = (RoundSlice) partition;
      RowDecoder decoder = new RowDecoder(slice.fields);
      ListIterator<byte[]> rows = unpacked(slice.rows.value()).listIterator();
      return new PartitionReader<>() {
        private @Nullable ColumnarBatch batch;

        @Override
        public boolean next() {
          batch = rows.hasNext() ? decoder.next(rows) : null;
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
