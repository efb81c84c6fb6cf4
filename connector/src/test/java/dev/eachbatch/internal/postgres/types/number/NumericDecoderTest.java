package dev.eachbatch.internal.postgres.types.number;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.spark.compat.WritableVector;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.RoundingMode;
import java.util.List;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import org.apache.spark.sql.types.DataTypes;
import org.postgresql.util.ByteConverter;

/** BigDecimal is the oracle, and pgjdbc the encoder. */
public class NumericDecoderTest {
  public static byte[] encode(BigDecimal value) {
    return ByteConverter.numeric(value);
  }

  @Property(tries = 20_000, seed = "6")
  void agreesWithBigDecimal(
      @ForAll long seed,
      @ForAll @IntRange(min = 1, max = 38) int precision,
      @ForAll boolean rounds) {
    Random random = new Random(seed);
    int scale = random.nextInt(precision + 1);
    String alphabet = List.of("0123456789", "9", "95", "0005", "49").get(random.nextInt(5));
    String digits =
        random
            .ints(1 + random.nextInt(precision + 6), 0, alphabet.length())
            .mapToObj(i -> alphabet.substring(i, i + 1))
            .collect(joining());
    BigDecimal value =
        new BigDecimal(
            new BigInteger((random.nextBoolean() ? "-" : "") + digits),
            Math.max(0, scale + random.nextInt(12) - 4));
    BigDecimal expected = value.setScale(scale, RoundingMode.HALF_UP);
    boolean fits =
        expected.unscaledValue().abs().compareTo(BigInteger.TEN.pow(precision)) < 0
            && (rounds || expected.compareTo(value) == 0);

    byte[] bytes = encode(value);
    var slots = new WritableVector(1, DataTypes.createDecimalType(precision, scale));
    var vector = slots.reset();
    new UnrepresentablePolicy("c", true)
        .decode(new NumericDecoder(precision, scale, rounds), bytes, 0, bytes.length, slots, 0);
    assertThat(
            vector.isNullAt(0) ? null : vector.getDecimal(0, precision, scale).toJavaBigDecimal())
        .as("%s", value)
        .isEqualTo(fits ? expected : null);
  }
}
