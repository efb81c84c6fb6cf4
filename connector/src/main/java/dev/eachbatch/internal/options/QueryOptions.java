package dev.eachbatch.internal.options;

import static dev.eachbatch.internal.options.OptionGroup.BATCHES;
import static dev.eachbatch.internal.options.OptionGroup.CHANGES;
import static dev.eachbatch.internal.options.OptionGroup.DATABASE;
import static dev.eachbatch.internal.options.OptionGroup.LIMITS;
import static dev.eachbatch.internal.options.OptionGroup.PUSHDOWN;
import static dev.eachbatch.internal.options.OptionGroup.SNAPSHOTS;
import static dev.eachbatch.internal.options.OptionGroup.STREAMS;
import static dev.eachbatch.internal.options.OptionGroup.TYPES;
import static dev.eachbatch.internal.options.OptionGroup.WRITES;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;

/**
 * The options that a SQL query or a procedure call may set. Its author has not been given the
 * catalog's login, so must not be able to send it elsewhere, load classes or run arbitrary
 * statements with it.
 */
public final class QueryOptions {
  private static final Set<OptionGroup> GROUPS =
      Set.of(BATCHES, SNAPSHOTS, LIMITS, TYPES, DATABASE, STREAMS, CHANGES, WRITES, PUSHDOWN);
  private static final Set<Option<?>> SINGLE =
      Set.of(
          Option.WHERE,
          Option.INDEX_WHERE,
          Option.BATCH_QUERY,
          Option.DISTINCT_KEYS,
          Option.QUERY_TIMEOUT,
          Option.PARTITION_COLUMN,
          Option.PREPARE_QUERY,
          Option.CREATE_TABLE_COLUMN_TYPES,
          Option.CREATE_TABLE_OPTIONS,
          Option.TABLE_COMMENT);

  static final List<String> NAMES =
      Option.all().stream()
          .filter(option -> GROUPS.contains(option.group()) || SINGLE.contains(option))
          .map(Option::name)
          .toList();

  /** The driver properties that a procedure may set, as it opens connections of its own. */
  private static final List<String> HARMLESS =
      List.of("currentSchema", "ApplicationName", "connectTimeout", "socketTimeout");

  private QueryOptions() {}

  /** Fails unless a procedure may be given this option. */
  public static void require(String name, String subject) {
    if (!Options.isTableProperty(name)
        && AnyCase.matches(
                Stream.of(NAMES, Options.IGNORED, HARMLESS).flatMap(List::stream).toList(), name)
            .isEmpty()) {
      if (AnyCase.matches(Option.all(), Option::name, name).isEmpty()) {
        Options.refuseNearMiss(name, NAMES);
      }
      throw refusal(name, subject);
    }
  }

  /**
   * Refuses text that could hide a second statement: where a string literal ends depends on
   * standard_conforming_strings, which SQL itself can change.
   */
  public static String unambiguous(String name, String text) {
    Errors.refuse(
        text.contains(";") && text.contains("\\'"),
        "%s has both a semicolon and a backslash before a quote. Write one of them with chr().",
        name);
    return text;
  }

  static EachBatchException refusal(String name, String subject) {
    return Errors.configuration(
        "%s cannot have %s. Set it on a catalog, or where the table is loaded.", subject, name);
  }
}
