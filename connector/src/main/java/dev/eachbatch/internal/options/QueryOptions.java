package dev.eachbatch.internal.options;

import static dev.eachbatch.internal.options.OptionGroup.BATCHES;
import static dev.eachbatch.internal.options.OptionGroup.CHANGES;
import static dev.eachbatch.internal.options.OptionGroup.LIMITS;
import static dev.eachbatch.internal.options.OptionGroup.PUSHDOWN;
import static dev.eachbatch.internal.options.OptionGroup.SNAPSHOTS;
import static dev.eachbatch.internal.options.OptionGroup.STREAMS;
import static dev.eachbatch.internal.options.OptionGroup.TYPES;
import static dev.eachbatch.internal.options.OptionGroup.WRITES;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Lists;
import java.util.List;
import java.util.Set;

/**
 * The options that a query or a procedure may set. Whoever writes those has not been given the
 * login, and must not send it elsewhere, load classes with it, or run statements of their own.
 */
public final class QueryOptions {
  private static final Set<OptionGroup> GROUPS =
      Set.of(BATCHES, SNAPSHOTS, LIMITS, TYPES, STREAMS, CHANGES, WRITES, PUSHDOWN);
  private static final Set<Option<?>> SINGLE =
      Set.of(
          Option.WHERE,
          Option.INDEX_WHERE,
          Option.BATCH_QUERY,
          Option.DISTINCT_KEYS,
          Option.QUERY_TIMEOUT,
          Option.PARTITION_COLUMN);

  static final List<String> NAMES =
      Option.all().stream()
          .filter(option -> GROUPS.contains(option.group()) || SINGLE.contains(option))
          .map(Option::name)
          .toList();

  private QueryOptions() {}

  /** Fails unless it is one of them. currentSchema only says which table a name means. */
  public static void require(String name, String subject) {
    if (AnyCase.matches(Lists.concat(NAMES, Options.IGNORED, List.of("currentSchema")), name)
        .isEmpty()) {
      if (AnyCase.matches(Option.all(), Option::name, name).isEmpty()) {
        Options.refuseNearMiss(name, NAMES);
      }
      throw Errors.configuration(
          "%s cannot have %s. Set it on a catalog, or where the table is loaded.", subject, name);
    }
  }
}
