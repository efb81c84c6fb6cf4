package dev.eachbatch.internal.types;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.sql.Quote;
import dev.eachbatch.internal.sql.RaiseSql;
import java.io.Serializable;
import org.apache.spark.sql.types.DataType;

/**
 * What happens to the values of one column that Spark's type cannot hold.
 *
 * @param asNull whether they become NULL, rather than fail the read
 */
record UnrepresentablePolicy(String column, boolean asNull) implements Serializable {
  /** Decodes a value, or deals with it. */
  void decode(Decoder decoder, byte[] bytes, int at, int length, ColumnSlots vector, int row) {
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
   * SQL for {@code value} where it fits, and for the same NULL or failure as in decoding where it
   * does not: else a pushed filter would count a NaN that Spark never sees.
   */
  String guard(String stored, String fits, String value, DataType type) {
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
    return ", which %s cannot hold. Give the column another type, such as STRING, in customSchema, or set onUnrepresentable=null."
        .formatted(type.simpleString());
  }
}
