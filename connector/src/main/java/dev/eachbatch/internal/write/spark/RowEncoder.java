package dev.eachbatch.internal.write.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.types.encode.BinaryEncoder;
import dev.eachbatch.internal.postgres.types.encode.CopyRow;
import dev.eachbatch.internal.postgres.types.encode.TextEncoder;
import java.io.Serializable;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.DataType;
import org.jspecify.annotations.Nullable;

/** Turns Spark's rows into what is sent. */
record RowEncoder(String table, List<Input> inputs) implements Serializable {
  /**
   * Where a column that is written is in Spark's rows, and how it is sent.
   *
   * @param refusesNull whether it is a key that may be NULL in the table, where it would find no
   *     row
   */
  record Input(
      int ordinal,
      String name,
      DataType type,
      TextEncoder encoder,
      @Nullable BinaryEncoder binary,
      boolean refusesNull)
      implements Serializable {}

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
      return row.isNullAt(input.ordinal())
          ? null
          : input.encoder().text(row.get(input.ordinal(), input.type()));
    } catch (IllegalArgumentException value) {
      throw unfit(input, value);
    }
  }

  /**
   * The whole number that a row has in that column. What is no number is left for PostgreSQL to
   * refuse.
   */
  OptionalLong number(InternalRow row, int column) {
    Input input = inputs.get(column);
    Object value = row.isNullAt(input.ordinal()) ? null : row.get(input.ordinal(), input.type());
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

  /** With these numbers after its own values. */
  byte[] binary(InternalRow row, CopyRow copyRow, long[] tags) {
    copyRow.start(inputs.size() + tags.length);
    for (Input input : inputs) {
      try {
        if (row.isNullAt(input.ordinal())) {
          copyRow.addNull();
        } else {
          requireNonNull(input.binary()).encode(row, input.ordinal(), copyRow);
        }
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
