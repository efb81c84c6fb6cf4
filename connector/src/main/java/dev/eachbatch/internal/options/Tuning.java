package dev.eachbatch.internal.options;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/**
 * Options that override those of a running backfill. Any process can set them, through the ledger.
 *
 * @param values the values, by each option's exact name
 */
public record Tuning(Map<String, String> values) implements Serializable {
  public static final Tuning NONE = new Tuning(Map.of());

  /** The value that unsets an option, whatever the run itself says. */
  private static final String OFF = "off";

  private static final List<Option<?>> TUNABLE =
      List.of(
          Option.BATCH_ROWS,
          Option.BATCH_TIME,
          Option.BATCH_PAUSE,
          Option.NUM_PARTITIONS,
          Option.MAX_ROWS_PER_SECOND,
          Option.MAX_REPLICATION_LAG,
          Option.MAX_WAL_RATE,
          Option.MAX_ARCHIVE_BACKLOG,
          Option.MAX_ACTIVE_BACKENDS,
          Option.YIELD_TO_AUTOVACUUM,
          Option.GENTLE,
          Option.THROTTLE_QUERY,
          Option.MAX_FAILED_ROWS);

  /** Checks the names as a user typed them. An empty value withdraws an earlier override. */
  public static Tuning of(Map<String, ?> given) {
    List<String> names = TUNABLE.stream().map(Option::name).toList();
    Errors.refuse(given.isEmpty(), "tune needs an option. It takes %s.", String.join(", ", names));
    Map<String, String> values = new TreeMap<>();
    given.forEach(
        (name, value) -> {
          List<String> known = AnyCase.matches(names, name.strip().replace("_", ""));
          if (known.isEmpty()
              && AnyCase.matches(Option.all(), Option::name, name.strip()).isEmpty()) {
            Options.refuseNearMiss(name, names);
          }
          Errors.refuse(
              known.isEmpty(),
              "tune cannot change %s. It takes %s.",
              name,
              String.join(", ", names));
          Errors.refuse(
              values.put(known.get(0), Objects.toString(value, "").strip()) != null,
              "Option %s is given twice. Give it once.",
              known.get(0));
        });
    return new Tuning(values);
  }

  /** Applies the overrides to a backfill's own options, and fails if a value is wrong. */
  public Options over(Options own) {
    Options options = own;
    for (Option<?> option : TUNABLE) {
      String value = values.getOrDefault(option.name(), "");
      if (value.equalsIgnoreCase(OFF)) {
        options = options.off(option);
      } else if (!value.isEmpty()) {
        options = options.with(option, value);
      }
    }
    return options;
  }

  /** Whether the overrides contain SQL that the backfill's runner would execute. */
  public boolean hasSql() {
    return !values.getOrDefault(Option.THROTTLE_QUERY.name(), "").matches("(?i)|" + OFF);
  }
}
