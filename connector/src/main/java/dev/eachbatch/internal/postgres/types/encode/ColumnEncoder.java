package dev.eachbatch.internal.postgres.types.encode;

import java.io.Serializable;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.DataType;
import org.jspecify.annotations.Nullable;

/**
 * Encodes the values of one of Spark's columns. It throws an IllegalArgumentException that
 * describes a value if PostgreSQL cannot hold it.
 */
public final class ColumnEncoder implements Serializable {
  private static final long serialVersionUID = 1L;

  private final DataType type;
  private final TextEncoder text;
  private final @Nullable BinaryEncoder binary;

  ColumnEncoder(DataType type, TextEncoder text, @Nullable BinaryEncoder binary) {
    this.type = type;
    this.text = text;
    this.binary = binary;
  }

  /** Whether {@link #add} sends the type's binary form, and not its text. */
  public boolean isBinary() {
    return binary != null;
  }

  /** Returns a row's value as Spark holds it, or null for NULL. */
  public @Nullable Object value(InternalRow row, int ordinal) {
    return row.isNullAt(ordinal) ? null : row.get(ordinal, type);
  }

  /** Returns PostgreSQL's text for a row's value, or null for NULL. */
  public @Nullable String text(InternalRow row, int ordinal) {
    Object value = value(row, ordinal);
    return value == null ? null : text.text(value);
  }

  /** Adds a row's value as the next field. */
  public void add(InternalRow row, int ordinal, CopyRow out) {
    if (binary == null || row.isNullAt(ordinal)) {
      out.addText(text(row, ordinal));
    } else {
      binary.encode(row, ordinal, out);
    }
  }
}
