package dev.eachbatch.internal.postgres.types.number;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.PrimitiveDecoder;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/**
 * Maps real and double precision. Both PostgreSQL and Spark sort NaN last, and take -0 as equal to
 * 0.
 */
public record FloatMapping(boolean wide) implements Mapping {
  @Override
  public DataType sparkType() {
    return wide ? DataTypes.DoubleType : DataTypes.FloatType;
  }

  @Override
  public Decoder decoder() {
    return wide ? PrimitiveDecoder.DOUBLE : PrimitiveDecoder.FLOAT;
  }

  @Override
  public Optional<String> operand(String column) {
    return Optional.of(column);
  }

  @Override
  public Optional<String> literal(Object value) {
    return Optional.of(Quote.text(value.toString()) + (wide ? "::float8" : "::float4"));
  }

  @Override
  public List<ColumnConstraint> bounds(String name, Op op, Object value) {
    return List.of(ColumnConstraint.of(name, op, value.toString()));
  }

  @Override
  public Optional<List<List<ColumnConstraint>>> misplaced(KeyColumn column) {
    return Optional.of(List.of());
  }
}
