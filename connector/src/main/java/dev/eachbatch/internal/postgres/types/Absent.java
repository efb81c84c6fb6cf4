package dev.eachbatch.internal.postgres.types;

import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import org.apache.spark.sql.types.DataType;

/** The mapping of a column that is not fetched, and reads as NULL. */
record Absent(DataType sparkType) implements Mapping {
  @Override
  public String select(String column) {
    return "NULL::text";
  }

  @Override
  public Decoder decoder() {
    return (bytes, start, length, vector, row) -> vector.putNull(row);
  }
}
