package dev.eachbatch.internal.postgres.types.number;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.PrimitiveDecoder;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

public record BooleanMapping() implements Mapping {
  @Override
  public DataType sparkType() {
    return DataTypes.BooleanType;
  }

  @Override
  public Decoder decoder() {
    return PrimitiveDecoder.BOOLEAN;
  }

  @Override
  public Optional<String> operand(String column) {
    return Optional.of(column);
  }

  @Override
  public Optional<String> literal(Object value) {
    return Optional.of(value.toString());
  }

  @Override
  public Optional<String> extreme(String column, boolean max) {
    return Optional.of((max ? "bool_or(" : "bool_and(") + column + ")");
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
