package dev.eachbatch.internal.postgres.types.text;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.PrimitiveDecoder;
import java.util.HexFormat;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/** Maps bytea. Both PostgreSQL and Spark compare unsigned bytes. */
public record ByteaMapping() implements Mapping {
  static String bytea(byte[] bytes) {
    return Quote.text(hex(bytes)) + "::bytea";
  }

  @Override
  public DataType sparkType() {
    return DataTypes.BinaryType;
  }

  @Override
  public Decoder decoder() {
    return PrimitiveDecoder.BYTES;
  }

  @Override
  public Optional<String> operand(String column) {
    return Optional.of(column);
  }

  @Override
  public Optional<String> literal(Object value) {
    return Optional.of(bytea((byte[]) value));
  }

  /** PostgreSQL has no min or max of bytea before version 18. */
  @Override
  public Optional<String> extreme(String column, boolean max) {
    return Optional.empty();
  }

  @Override
  public List<ColumnConstraint> bounds(String name, Op op, Object value) {
    return List.of(ColumnConstraint.of(name, op, hex((byte[]) value)));
  }

  @Override
  public Optional<List<List<ColumnConstraint>>> misplaced(KeyColumn column) {
    return Optional.of(List.of());
  }

  public static String hex(byte[] bytes) {
    return "\\x" + HexFormat.of().formatHex(bytes);
  }
}
