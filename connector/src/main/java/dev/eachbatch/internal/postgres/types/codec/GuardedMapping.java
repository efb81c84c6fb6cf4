package dev.eachbatch.internal.postgres.types.codec;

import java.io.Serializable;
import org.apache.spark.sql.types.DataType;

/** A mapping whose decoder looks at each value first, for a {@link ReadGuard}. */
public record GuardedMapping(Mapping plain, Step step) implements Mapping {
  /** Looks at a value, and returns true if it has filled the slot itself. */
  public interface Step extends Serializable {
    boolean take(byte[] bytes, int at, ColumnSlots vector, int row);
  }

  @Override
  public DataType sparkType() {
    return plain.sparkType();
  }

  @Override
  public String select(String column) {
    return plain.select(column);
  }

  @Override
  public Decoder decoder() {
    Decoder decoder = plain.decoder();
    return (bytes, at, length, vector, row) -> {
      if (!step.take(bytes, at, vector, row)) {
        decoder.decode(bytes, at, length, vector, row);
      }
    };
  }
}
