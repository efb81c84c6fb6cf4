package dev.eachbatch.internal.postgres.types;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.types.codec.ColumnSlots;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.PrimitiveDecoder;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.postgres.types.codec.Wire;
import java.util.Arrays;
import java.util.List;

/**
 * Parses a binary COPY stream. PostgreSQL sends each row as one message, with the header in front
 * of the first, and a trailer at the end. Anything else is an error, never a short result.
 *
 * <p>{@link #decode} shares no state with the other methods, so it may run on another thread.
 */
public final class CopyParser {
  public static final int NO_ROW = -1;

  private static final byte[] HEADER = {
    'P', 'G', 'C', 'O', 'P', 'Y', '\n', -1, '\r', '\n', 0, 0, 0, 0, 0, 0, 0, 0, 0
  };

  private final Decoder[] decoders;
  private final UnrepresentablePolicy[] policies;
  private final long mostFieldBytes;
  private boolean begun;
  private boolean ended;

  public CopyParser(List<Field> fields, long mostFieldBytes) {
    this.decoders = fields.stream().map(field -> field.mapping().decoder()).toArray(Decoder[]::new);
    this.policies = fields.stream().map(Field::policy).toArray(UnrepresentablePolicy[]::new);
    this.mostFieldBytes = mostFieldBytes;
  }

  public void start() {
    begun = false;
    ended = false;
  }

  /** Takes the stream's next message. Returns where its row's fields begin, or {@link #NO_ROW}. */
  public int rowIn(byte[] message, int start, int end) {
    int at = begun ? start : header(message, start, end);
    if (ended || end - at < 2) {
      throw Wire.malformed(ended ? "data follows its trailer" : "a row is cut short");
    }
    int count = Wire.int16(message, at);
    if (count == decoders.length) {
      if (end - start > mostFieldBytes) {
        checkSizes(message, at + 2, end);
      }
      return at + 2;
    } else if (count != -1) {
      throw Wire.malformed("a row has " + count + " fields in place of " + decoders.length);
    }
    expectEnd(at + 2, end);
    ended = true;
    return NO_ROW;
  }

  public void finish() {
    if (!ended) {
      throw Wire.malformed("it ends without a trailer");
    }
  }

  /** Decodes the fields of one row, from {@code start} to {@code end}, into slot {@code row}. */
  public void decode(byte[] bytes, int start, int end, ColumnSlots[] vectors, int row) {
    int at = start;
    for (int i = 0; i < decoders.length; i++) {
      int length = fieldLength(bytes, at, end);
      at += 4;
      if (length == -1) {
        vectors[i].putNull(row);
      } else if (decoders[i] instanceof PrimitiveDecoder direct) {
        direct.decode(bytes, at, length, vectors[i], row);
        at += length;
      } else {
        policies[i].decode(decoders[i], bytes, at, length, vectors[i], row);
        at += length;
      }
    }
    expectEnd(at, end);
  }

  /** Refuses an oversized value as soon as it arrives, before a second one is held in memory. */
  private void checkSizes(byte[] message, int start, int end) {
    int at = start;
    for (int i = 0; i < decoders.length; i++) {
      int length = fieldLength(message, at, end);
      if (length > mostFieldBytes) {
        throw tooLarge(i, length);
      }
      at += 4 + Math.max(0, length);
    }
  }

  /** Reads a field's length, which is -1 for NULL. */
  private static int fieldLength(byte[] bytes, int at, int end) {
    if (end - at < 4) {
      throw Wire.malformed("a row is cut short");
    }
    int length = Wire.int32(bytes, at);
    if (length < -1 || length > end - at - 4) {
      throw Wire.malformed("a field runs past the end of its row");
    }
    return length;
  }

  private static void expectEnd(int at, int end) {
    if (at != end) {
      throw Wire.malformed("bytes follow the end of a row");
    }
  }

  private int header(byte[] message, int start, int end) {
    if (end - start < HEADER.length
        || !Arrays.equals(message, start, start + HEADER.length, HEADER, 0, HEADER.length)) {
      throw Wire.malformed("it does not begin with the header");
    }
    begun = true;
    return start + HEADER.length;
  }

  private EachBatchException tooLarge(int field, int length) {
    return Errors.data(
        "column \"%s\" holds a value of %d MB, which is too large: Spark copies each value several times, so the limit is an eighth of the heap, %d MB. Give Spark more memory, or leave the column out.",
        policies[field].column(), length >> 20, mostFieldBytes >> 20);
  }
}
