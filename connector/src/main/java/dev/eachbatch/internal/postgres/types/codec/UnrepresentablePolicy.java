package dev.eachbatch.internal.postgres.types.codec;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.RaiseSql;
import java.io.Serializable;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DecimalType;

/**
 * What happens to the values of one column that Spark's type cannot hold.
 *
 * @param asNull whether they become NULL, rather than fail the read
 */
public record UnrepresentablePolicy(String column, boolean asNull) implements Serializable {
  /** Decodes a value. One that is unrepresentable becomes NULL or fails the read. */
  public void decode(
      Decoder decoder, byte[] bytes, int at, int length, ColumnSlots vector, int row) {
    try {
      decoder.decode(bytes, at, length, vector, row);
    } catch (Unrepresentable value) {
      if (!asNull) {
        throw Errors.data("%s%s%s", subject(), value.getMessage(), verdict(vector.dataType()));
      }
      vector.putNull(row);
    }
  }

  /**
   * Decodes a length-prefixed element of an array, a map or a struct, and returns where it ends.
   */
  public int decodeElement(
      Decoder decoder, byte[] bytes, int at, int end, ColumnSlots slots, int slot) {
    int length = end - at < 4 ? Integer.MAX_VALUE : Wire.int32(bytes, at);
    if (length == -1) {
      slots.putNull(slot);
      return at + 4;
    } else if (length < 0 || length > end - at - 4) {
      throw Wire.malformed("an element runs past the end of its array");
    }
    decode(decoder, bytes, at + 4, length, slots, slot);
    return at + 4 + length;
  }

  /**
   * Returns SQL that gives {@code value} if it fits, and else the NULL or the error that decoding
   * would give. Without this, a pushed filter would count a NaN that Spark never sees.
   */
  public String guard(String stored, String fits, String value, DataType type) {
    String raise =
        " WHEN "
            + stored
            + " IS NULL THEN NULL WHEN "
            + RaiseSql.error(
                Kind.DATA, Quote.text(subject()), stored + "::text", Quote.text(verdict(type)))
            + " THEN NULL";
    return "CASE WHEN " + fits + " THEN " + value + (asNull ? "" : raise) + " END";
  }

  private String subject() {
    return "column \"" + column + "\" holds ";
  }

  private static String verdict(DataType type) {
    String wide =
        type instanceof DecimalType decimal && decimal.precision() == DecimalType.MAX_PRECISION()
            ? " For a numeric of over 38 digits, wideNumeric=scale keeps up to 18 places, and wideNumeric=string keeps them all."
            : "";
    return ", which %s cannot hold. Give the column another type, such as STRING, in customSchema, or set onUnrepresentable=null.%s"
        .formatted(type.simpleString(), wide);
  }
}
