package dev.eachbatch.internal.postgres.types.number;

import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;

/** Maps a numeric, a float or text to an integer. A value with a fraction is unrepresentable. */
public record WholeNumberMapping(DataType sparkType, UnrepresentablePolicy policy)
    implements Mapping {
  @Override
  public String select(String column) {
    String number = column + "::text::numeric";
    String fits =
        IntegerMapping.within(number, IntegerMapping.max(sparkType))
            + " AND "
            + number
            + " % 1 = 0";
    return policy.guard(column, fits, number + "::int8", sparkType);
  }

  @Override
  public Decoder decoder() {
    return new IntegerMapping(sparkType, Long.MAX_VALUE, policy).decoder();
  }

  @Override
  public Optional<String> nullness(String column) {
    return operand(column);
  }

  @Override
  public Optional<String> operand(String column) {
    return Optional.of(select(column));
  }

  @Override
  public Optional<String> literal(Object value) {
    return Optional.of(value.toString());
  }
}
