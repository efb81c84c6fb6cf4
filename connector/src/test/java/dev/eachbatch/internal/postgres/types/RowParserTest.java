package dev.eachbatch.internal.postgres.types;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Encoding;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.postgres.types.nested.ArrayMapping;
import dev.eachbatch.internal.postgres.types.number.IntegerMapping;
import dev.eachbatch.internal.postgres.types.number.NumericDecoderTest;
import dev.eachbatch.internal.postgres.types.number.NumericMapping;
import dev.eachbatch.internal.postgres.types.text.ByteaMapping;
import dev.eachbatch.internal.postgres.types.text.TextMapping;
import dev.eachbatch.internal.spark.compat.WritableVector;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import org.apache.spark.sql.types.DataTypes;
import org.junit.jupiter.api.Test;

class RowParserTest {
  private static final UnrepresentablePolicy FAIL = new UnrepresentablePolicy("c", false);
  private static final IntegerMapping INT =
      new IntegerMapping(DataTypes.IntegerType, Integer.MAX_VALUE, FAIL);
  private static final List<Field> FIELDS =
      List.of(
          new Field(INT, FAIL),
          new Field(new ByteaMapping(), FAIL),
          new Field(new ArrayMapping(INT, 1, "%s", FAIL), FAIL),
          new Field(NumericMapping.of(-1, 0, FAIL), FAIL));

  @Property(tries = 300, seed = "3")
  void readsBackWhatWasWritten(@ForAll long seed, @ForAll @IntRange(max = 20) int rows)
      throws IOException {
    List<Integer> ids = new Random(seed).ints(rows).boxed().toList();
    assertThat(parse(stream(ids))).isEqualTo(ids);
  }

  @Property(tries = 2000, seed = "4")
  void aCutOrPaddedRowIsAnError(@ForAll long seed, @ForAll @IntRange(min = 1, max = 5) int rows)
      throws IOException {
    Random random = new Random(seed);
    List<byte[]> messages = stream(random.ints(rows).boxed().toList());
    int victim = random.nextInt(messages.size());
    byte[] message = messages.get(victim);
    int length =
        random.nextBoolean()
            ? random.nextInt(message.length)
            : message.length + 1 + random.nextInt(9);
    messages.set(victim, Arrays.copyOf(message, length));
    assertThatThrownBy(() -> parse(messages))
        .isInstanceOf(EachBatchException.class)
        .hasMessageContaining("malformed");
  }

  @Property(tries = 5000, seed = "5")
  void aChangedByteNeverLosesARowOrCrashes(@ForAll long seed) throws IOException {
    Random random = new Random(seed);
    List<byte[]> messages = stream(random.ints(3).boxed().toList());
    byte[] message = messages.get(random.nextInt(messages.size()));
    message[random.nextInt(message.length)] = (byte) random.nextInt();
    Throwable error = catchThrowable(() -> assertThat(parse(messages)).hasSize(3));
    assertThat(error == null || error instanceof EachBatchException).as("%s", error).isTrue();
  }

  @Test
  void jsonbOfAnUnknownVersionIsAnError() {
    PgType jsonb =
        new PgType("jsonb", "jsonb", PgType.Kind.BUILT_IN, -1, null, List.of(), List.of());
    Decoder decoder = new TextMapping(jsonb, new Encoding("UTF8"), FAIL).decoder();
    var vector = new WritableVector(1, DataTypes.StringType);
    var read = vector.reset();
    decoder.decode(new byte[] {1, '7'}, 0, 2, vector, 0);
    assertThat(read.getUTF8String(0)).hasToString("7");
    for (byte[] value : new byte[][] {{2, '7'}, {1}, {}}) {
      assertThatThrownBy(() -> decoder.decode(value, 0, value.length, vector, 0))
          .hasMessageContaining("unknown version");
    }
  }

  @Test
  void aValueThatIsTooLargeIsRefusedAsItArrives() throws IOException {
    byte[] message = stream(List.of(0)).get(0);
    assertThat(new RowParser(FIELDS, 32).fieldsOf(message, 0, message.length)).isPositive();
    assertThatThrownBy(() -> new RowParser(FIELDS, 31).fieldsOf(message, 0, message.length))
        .hasMessageContaining("too large");
  }

  @Test
  void allocatesNothingForAValue() throws IOException {
    com.sun.management.ThreadMXBean threads =
        (com.sun.management.ThreadMXBean) java.lang.management.ManagementFactory.getThreadMXBean();
    List<byte[]> messages = stream(IntStream.range(0, 4000).boxed().toList());
    RowParser parser = new RowParser(FIELDS, 1000);
    WritableVector[] vectors = vectors(4001);
    long allocated = 0;
    // The first pass grows the vectors.
    for (int pass = 0; pass < 2; pass++) {
      Arrays.stream(vectors).forEach(WritableVector::reset);
      long before = threads.getCurrentThreadAllocatedBytes();
      for (int row = 0; row < messages.size(); row++) {
        parse(parser, messages.get(row), vectors, row);
      }
      allocated = threads.getCurrentThreadAllocatedBytes() - before;
    }
    assertThat(allocated).as("bytes, for 4,000 rows").isLessThan(4000);
  }

  private static List<Integer> parse(List<byte[]> messages) {
    RowParser parser = new RowParser(FIELDS, 1000);
    WritableVector[] vectors = vectors(messages.size() + 1);
    var first = vectors[0].reset();
    List<Integer> ids = new ArrayList<>();
    for (byte[] message : messages) {
      parse(parser, message, vectors, ids.size());
      ids.add(first.getInt(ids.size()));
    }
    return ids;
  }

  private static void parse(RowParser parser, byte[] message, WritableVector[] vectors, int row) {
    parser.decode(
        message, parser.fieldsOf(message, 0, message.length), message.length, vectors, row);
  }

  /** A row for each id: the id, some bytes or NULL, the array {id, NULL}, and a number. */
  private static List<byte[]> stream(List<Integer> ids) throws IOException {
    List<byte[]> messages = new ArrayList<>();
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    DataOutputStream out = new DataOutputStream(bytes);
    for (int id : ids) {
      out.writeShort(FIELDS.size());
      out.writeInt(4);
      out.writeInt(id);
      int length = Math.floorMod(id, 6) - 1;
      out.writeInt(length);
      out.write(new byte[Math.max(0, length)]);
      for (int word : new int[] {32, 1, 1, 23, 2, 1, 4, id, -1}) {
        out.writeInt(word);
      }
      byte[] number = NumericDecoderTest.encode(BigDecimal.valueOf(id, 3));
      out.writeInt(number.length);
      out.write(number);
      messages.add(bytes.toByteArray());
      bytes.reset();
    }
    return messages;
  }

  private static WritableVector[] vectors(int rows) {
    return FIELDS.stream()
        .map(field -> new WritableVector(rows, field.struct().dataType()))
        .toArray(WritableVector[]::new);
  }
}
