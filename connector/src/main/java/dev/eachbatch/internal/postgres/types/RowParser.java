package dev.eachbatch.internal.postgres.types;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.types.codec.ColumnSlots;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.PrimitiveDecoder;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.postgres.types.codec.Wire;
import java.util.List;

/**
 * Parses rows in PostgreSQL's binary format: the number of fields, and then the length and the
 * bytes of each. Anything else is an error.
 *
 * <p>{@link #decode} shares no state with the other methods, so it may run on another thread.
 */
public final class RowParser {
  /** Where the fields of a row begin. */
  private static final int FIELDS_AT = 2;

  private final Decoder[] decoders;
  private final UnrepresentablePolicy[] policies;
  private final long mostFieldBytes;

  public RowParser(List<Field> fields, long mostFieldBytes) {
    this.decoders = fields.stream().map(field -> field.mapping().decoder()).toArray(Decoder[]::new);
    this.policies = fields.stream().map(Field::policy).toArray(UnrepresentablePolicy[]::new);
    this.mostFieldBytes = mostFieldBytes;
  }

  /** Checks a row, and returns where its fields begin. */
  public int fieldsOf(byte[] row, int start, int end) {
    if (end - start < FIELDS_AT) {
      throw Wire.malformed("a row is cut short");
    }
    int count = Wire.int16(row, start);
    if (count != decoders.length) {
      throw Wire.malformed("a row has " + count + " fields in place of " + decoders.length);
    } else if (end - start > mostFieldBytes) {
      checkSizes(row, start + FIELDS_AT, end);
    }
    return start + FIELDS_AT;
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

  /** Refuses an oversized value before it is decoded, and so copied. */
  private void checkSizes(byte[] row, int start, int end) {
    int at = start;
    for (int i = 0; i < decoders.length; i++) {
      int length = fieldLength(row, at, end);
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

  private EachBatchException tooLarge(int field, int length) {
    return Errors.data(
        "column \"%s\" holds a value of %d MB, which is too large: Spark copies each value several times, so the limit is an eighth of the heap, %d MB. Give Spark more memory, or leave the column out.",
        policies[field].column(), length >> 20, mostFieldBytes >> 20);
  }
}
