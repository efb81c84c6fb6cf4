package dev.eachbatch.internal.write.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.types.encode.ColumnEncoder;
import dev.eachbatch.internal.postgres.types.encode.CopyRow;
import java.io.Serializable;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.Set;
import org.apache.spark.sql.catalyst.InternalRow;
import org.jspecify.annotations.Nullable;

/** Turns Spark's rows into PostgreSQL's text, or into binary COPY. */
record RowEncoder(String table, List<Input> inputs) implements Serializable {
  /**
   * A column of Spark's rows, and how it is sent.
   *
   * @param refusesNull whether the column is in the key and may be NULL in the table, where a NULL
   *     would find no row
   */
  record Input(int ordinal, String name, ColumnEncoder encoder, boolean refusesNull)
      implements Serializable {}

  List<Input> named(Set<String> names) {
    return inputs.stream().filter(input -> names.contains(input.name())).toList();
  }

  /** Returns PostgreSQL's text for the first columns of a row, with null for NULL. */
  List<@Nullable String> texts(InternalRow row, int columns) {
    List<@Nullable String> texts = new ArrayList<>(columns);
    for (Input input : inputs.subList(0, columns)) {
      texts.add(text(row, input));
    }
    return texts;
  }

  @Nullable String text(InternalRow row, Input input) {
    if (input.refusesNull() && row.isNullAt(input.ordinal())) {
      throw Errors.data(
          "Cannot write to %s: a row has NULL in column \"%s\" of matchKey, and NULL matches no row. Filter those rows out, or match by columns that are NOT NULL.",
          table, input.name());
    }
    try {
      return input.encoder().text(row, input.ordinal());
    } catch (IllegalArgumentException value) {
      throw unfit(input, value);
    }
  }

  /**
   * Returns the whole number that a row has in a column. A value that is no number is left for
   * PostgreSQL to refuse.
   */
  OptionalLong number(InternalRow row, int column) {
    Input input = inputs.get(column);
    Object value = input.encoder().value(row, input.ordinal());
    if (value instanceof Long || value instanceof Integer) {
      return OptionalLong.of(((Number) value).longValue());
    }
    try {
      return OptionalLong.of(
          new BigDecimal(String.valueOf(value).strip())
              .setScale(0, RoundingMode.HALF_UP)
              .longValueExact());
    } catch (NumberFormatException | ArithmeticException notWhole) {
      return OptionalLong.empty();
    }
  }

  /**
   * Returns a row of binary COPY, with the tags of a staged row after its own values. A column with
   * no binary encoder has its text, for an array.
   */
  byte[] binary(InternalRow row, CopyRow copyRow, long[] tags) {
    copyRow.start(inputs.size() + tags.length);
    for (Input input : inputs) {
      try {
        input.encoder().add(row, input.ordinal(), copyRow);
      } catch (IllegalArgumentException value) {
        throw unfit(input, value);
      }
    }
    for (long tag : tags) {
      copyRow.add(tag);
    }
    return copyRow.finish();
  }

  private EachBatchException unfit(Input input, IllegalArgumentException value) {
    return Errors.data(
        "Cannot write to %s: column \"%s\" holds %s. Clean it in the DataFrame.",
        table, input.name(), value.getMessage());
  }
}
