package dev.eachbatch.internal.postgres.types;

import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;

/**
 * The mapping of a column that the server first casts to another type. No index serves a filter on
 * the result.
 */
record CastMapping(String before, String after, Mapping result) implements Mapping {
  @Override
  public DataType sparkType() {
    return result.sparkType();
  }

  @Override
  public String select(String column) {
    return result.select(before + column + after);
  }

  @Override
  public Decoder decoder() {
    return result.decoder();
  }

  @Override
  public Optional<String> nullness(String column) {
    return result.nullness(before + column + after);
  }

  @Override
  public Optional<String> operand(String column) {
    return result.operand(before + column + after);
  }

  @Override
  public Optional<String> literal(Object value) {
    return result.literal(value);
  }

  @Override
  public boolean comparesWithColumns() {
    return result.comparesWithColumns();
  }

  @Override
  public Optional<String> extreme(String column, boolean max) {
    return result.extreme(before + column + after, max);
  }
}
