package dev.eachbatch.internal.options;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.AnyCase;
import java.math.BigInteger;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Parses option values. A bad value throws an IllegalArgumentException that gives the remedy. */
final class Values {
  /** PostgreSQL keeps its timeouts in an int of milliseconds. */
  private static final Duration LONGEST = Duration.ofDays(24);

  private static final Pattern COUNT = Pattern.compile("\\+?(\\d+|\\d{1,3}([,_]\\d{3})+)");

  private static final Pattern BYTES =
      Pattern.compile("(?i)(\\d{1,6}(?:\\.\\d+)?) *([kmg])(?:i?b)?(?: */ *s(?:ec(?:ond)?)?)?");

  private Values() {}

  /** Parses a size. As in PostgreSQL, a kB is 1024 bytes. */
  static long bytes(String text) {
    Matcher size = BYTES.matcher(text);
    long bytes =
        !size.matches()
            ? 0
            : (long)
                (Double.parseDouble(size.group(1))
                    * (1L << (10 * " kmg".indexOf(size.group(2).toLowerCase(Locale.ROOT)))));
    if (bytes == 0) {
      throw new IllegalArgumentException("give a size with its unit, such as 500kB or 16MB");
    }
    return bytes;
  }

  static long count(String text) {
    if (COUNT.matcher(text).matches()) {
      BigInteger count = new BigInteger(text.replaceAll("[,_]", ""));
      if (count.signum() > 0 && count.bitLength() < Integer.SIZE) {
        return count.longValue();
      }
    }
    throw new IllegalArgumentException("give a whole number from 1 to " + Integer.MAX_VALUE);
  }

  @SafeVarargs
  static <T> Function<String, T> oneOf(T... choices) {
    String all = Stream.of(choices).map(T::toString).collect(joining(" or "));
    return text ->
        AnyCase.matches(List.of(choices), T::toString, text).stream()
            .findFirst()
            .orElseThrow(() -> new IllegalArgumentException("give " + all));
  }

  static String relation(String text) {
    if (Pattern.compile("`[\\w$ .-]+`").matcher(text).find()
        && SqlText.tokens(text).contains("`")) {
      throw new IllegalArgumentException("PostgreSQL quotes a name with \", not with a backtick");
    }
    return SqlText.fragment(text);
  }

  static String condition(String text) {
    String sql = relation(text);
    if (SqlText.tokens(sql).get(0).equalsIgnoreCase("where")) {
      throw new IllegalArgumentException("give the condition alone, without the word WHERE");
    }
    return sql;
  }

  static String batchQuery(String text) {
    if (!SqlText.names(text).contains("batch")) {
      throw new IllegalArgumentException(
          "select from the relation batch, or each batch would give the same rows again");
    }
    return relation(text);
  }

  static String snapshotId(String text) {
    if (!text.matches("\\p{XDigit}+-\\p{XDigit}+-\\d+")) {
      throw new IllegalArgumentException(
          "give the id() of EachBatch.snapshot(), or the result of pg_export_snapshot()");
    }
    return text.toUpperCase(Locale.ROOT);
  }

  static Duration seconds(String text) {
    return duration(text.matches("\\d+") ? text + "s" : text);
  }

  static Duration duration(String text) {
    if (text.equals("0")) {
      return Duration.ZERO;
    }
    String lower = text.toLowerCase(Locale.ROOT);
    Duration duration;
    try {
      duration =
          lower.startsWith("p")
              ? Duration.parse(text)
              : Duration.ofNanos(scala.concurrent.duration.Duration.create(lower).toNanos());
    } catch (RuntimeException e) {
      throw new IllegalArgumentException(
          "give a duration with its unit, such as 500ms, 30s, 5min or 6h", e);
    }
    if (!duration.isZero() && (duration.toMillis() < 1 || duration.compareTo(LONGEST) > 0)) {
      throw new IllegalArgumentException("give 0, or a duration from 1ms to 24 days");
    }
    return duration;
  }

  /** Parses a list of identifiers, and folds their case as PostgreSQL does. */
  static List<String> names(String text, String separator) {
    List<String> names = SqlText.split(text, separator);
    if (!names.stream().allMatch(name -> name.matches(SqlText.NAME))) {
      throw new IllegalArgumentException(
          "give names as in SQL, with \"" + separator + "\" between them");
    }
    return names.stream().map(SqlText::fold).toList();
  }
}
