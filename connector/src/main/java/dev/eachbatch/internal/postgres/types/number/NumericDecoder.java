package dev.eachbatch.internal.postgres.types.number;

import dev.eachbatch.internal.postgres.types.codec.ColumnSlots;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Unrepresentable;
import dev.eachbatch.internal.postgres.types.codec.Wire;
import java.math.BigDecimal;
import java.math.BigInteger;
import org.apache.spark.sql.types.Decimal;

/**
 * Reads a numeric, which is a header and then digits in base 10,000, into a decimal's unscaled
 * value: in a long up to 18 digits, and in two longs beyond.
 */
final class NumericDecoder implements Decoder {
  private static final int[] TEN = {1, 10, 100, 1000, 10_000};
  private static final int NEGATIVE = 0x4000;

  private final int precision;
  private final int scale;
  private final boolean rounds;
  private final boolean wide;
  private final long limitHigh;
  private final long limitLow;
  private final byte[] scratch = new byte[16];
  private long high;
  private long low;

  NumericDecoder(int precision, int scale, boolean rounds) {
    this.precision = precision;
    this.scale = scale;
    this.rounds = rounds;
    this.wide = precision > Decimal.MAX_LONG_DIGITS();
    BigInteger limit = BigInteger.TEN.pow(precision);
    this.limitHigh = limit.shiftRight(Long.SIZE).longValue();
    this.limitLow = limit.longValue();
  }

  @Override
  public void decode(byte[] bytes, int at, int length, ColumnSlots vector, int row) {
    Wire.expect(Math.min(length, 8), 8);
    int count = Wire.int16(bytes, at) & 0xffff;
    int weight = Wire.int16(bytes, at + 2);
    int sign = Wire.int16(bytes, at + 4) & 0xffff;
    Wire.expect(length, 8 + 2L * count);
    if (sign > NEGATIVE) {
      throw new Unrepresentable(sign == 0xC000 ? "NaN" : sign == 0xD000 ? "Infinity" : "-Infinity");
    }
    high = 0;
    low = 0;
    if (count > 0 && !accumulate(bytes, at + 8, count, weight)) {
      throw new Unrepresentable(describe(bytes, at + 8, count, weight, sign));
    }
    if (!wide) {
      long unscaled = sign == NEGATIVE ? -low : low;
      if (precision <= Decimal.MAX_INT_DIGITS()) {
        vector.putInt(row, (int) unscaled);
      } else {
        vector.putLong(row, unscaled);
      }
      return;
    }
    Wire.putInt64(scratch, 0, sign != NEGATIVE ? high : low == 0 ? -high : ~high);
    Wire.putInt64(scratch, 8, sign != NEGATIVE ? low : -low);
    vector.putByteArray(row, scratch, 0, scratch.length);
  }

  /** Returns how many decimal places a numeric has, without trailing zeros. */
  static int places(byte[] bytes, int at) {
    int count = Wire.int16(bytes, at) & 0xffff;
    if (count == 0) {
      return 0;
    }
    int places = 4 * (count - 1 - Wire.int16(bytes, at + 2));
    for (int last = Wire.int16(bytes, at + 6 + 2 * count);
        last != 0 && last % 10 == 0;
        last /= 10) {
      places--;
    }
    return places;
  }

  /**
   * Computes the unscaled magnitude into {@code high} and {@code low}, and returns whether it fits.
   */
  private boolean accumulate(byte[] bytes, int digits, int count, int weight) {
    int first = Wire.int16(bytes, digits);
    int whole = weight * 4 + (first >= 1000 ? 4 : first >= 100 ? 3 : first >= 10 ? 2 : 1);
    if (whole > precision - scale) {
      return false;
    }
    // The base-10,000 digit at this index is the first that does not fit the scale whole.
    int split = weight + 1 + (scale >> 2);
    for (int i = 0; i < split; i++) {
      shift(10_000, i < count ? Wire.int16(bytes, digits + 2 * i) : 0);
    }
    int digit = split >= 0 && split < count ? Wire.int16(bytes, digits + 2 * split) : 0;
    int dropped = TEN[4 - (scale & 3)];
    int kept = digit / dropped;
    int rest = digit - kept * dropped;
    shift(TEN[scale & 3], kept);
    if (rest == 0 && split + 1 >= count) {
      return true;
    }
    shift(1, rest * 2 >= dropped ? 1 : 0);
    return rounds && (high != limitHigh || low != limitLow);
  }

  /** Multiplies by {@code factor} and adds {@code digit}. */
  private void shift(int factor, int digit) {
    long product = low * factor;
    long sum = product + digit;
    if (wide) {
      long overflow = Math.multiplyHigh(low, factor) + (low < 0 ? factor : 0);
      high = high * factor + overflow + (Long.compareUnsigned(sum, product) < 0 ? 1 : 0);
    }
    low = sum;
  }

  private static String describe(byte[] bytes, int digits, int count, int weight, int sign) {
    int shown = Math.min(count, 16);
    BigInteger unscaled = BigInteger.ZERO;
    for (int i = 0; i < shown; i++) {
      unscaled =
          unscaled
              .multiply(BigInteger.valueOf(10_000))
              .add(BigInteger.valueOf(Wire.int16(bytes, digits + 2 * i)));
    }
    BigDecimal value = new BigDecimal(unscaled, 4 * (shown - 1 - weight));
    return (shown < count ? "about " : "")
        + (sign == NEGATIVE ? value.negate() : value).stripTrailingZeros();
  }
}
