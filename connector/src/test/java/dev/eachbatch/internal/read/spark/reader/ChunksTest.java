package dev.eachbatch.internal.read.spark.reader;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.types.Mappings;
import dev.eachbatch.internal.postgres.types.codec.Encoding;
import java.nio.ByteBuffer;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.apache.spark.sql.vectorized.ColumnarBatch;

class ChunksTest {
  @Property(tries = 60, seed = "6")
  void rowsOfAnySizeComeOutAsTheyWentInWhateverWasHeldBefore(@ForAll long seed) {
    Random random = new Random(seed);
    PgType bytea =
        new PgType("bytea", "bytea", PgType.Kind.BUILT_IN, -1, null, List.of(), List.of());
    Chunks chunks =
        Chunks.of(
            List.of(
                new Mappings(new Encoding("UTF8"), ZoneOffset.UTC, false, "digits", false)
                    .field(new Column("c", "c", bytea, 17, -1), Digits.NONE)));
    Chunks spare = chunks.spare();
    for (int statement = 0; statement < 5; statement++) {
      chunks.start();
      List<ByteBuffer> sent = new ArrayList<>();
      List<ByteBuffer> received = new ArrayList<>();
      int usual = random.nextBoolean() ? 10 : 1000;
      for (int left = 1 + random.nextInt(3000); left > 0; left--) {
        byte[] value = new byte[random.nextInt(random.nextInt(1000) == 0 ? 600_000 : usual)];
        random.nextBytes(value);
        boolean isNull = random.nextInt(10) == 0;
        byte[] message = message(isNull ? null : value);
        chunks.accept(message, 0, message.length);
        sent.add(isNull ? null : ByteBuffer.wrap(value));
        if (random.nextInt(2000) == 0) {
          // The buffers swap midway, as they do when a streamed batch is read ahead.
          drain(chunks, received);
          Chunks used = chunks;
          chunks = spare.clear();
          spare = used;
        }
      }
      if (random.nextInt(4) == 0) {
        // The output breaks off, as it does when a statement fails and is run again.
        continue;
      }
      assertThat(chunks.rows()).isEqualTo(sent.size() - received.size());
      drain(chunks, received);
      assertThat(received).isEqualTo(sent);
    }
  }

  private static void drain(Chunks chunks, List<ByteBuffer> values) {
    while (chunks.hasNext()) {
      ColumnarBatch batch = chunks.next();
      for (int row = 0; row < batch.numRows(); row++) {
        values.add(
            batch.column(0).isNullAt(row) ? null : ByteBuffer.wrap(batch.column(0).getBinary(row)));
      }
    }
  }

  private static byte[] message(byte[] value) {
    byte[] body = value == null ? new byte[0] : value;
    return ByteBuffer.allocate(6 + body.length)
        .putShort((short) 1)
        .putInt(value == null ? -1 : body.length)
        .put(body)
        .array();
  }
}
