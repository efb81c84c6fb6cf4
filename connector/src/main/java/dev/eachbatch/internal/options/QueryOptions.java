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
 * The options that a query or a procedure may set. Whoever writes those has not been given the
 * login, and must not send it elsewhere, load classes with it, or run statements of their own.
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

  /** Of the driver's properties. A procedure has connections of its own, and a query has not. */
  private static final List<String> HARMLESS =
      List.of("currentSchema", "ApplicationName", "connectTimeout", "socketTimeout");

  private QueryOptions() {}

  /** Fails unless a procedure may be given it. */
  public static void require(String name, String subject) {
    if (AnyCase.matches(
            Stream.of(NAMES, Options.IGNORED, HARMLESS).flatMap(List::stream).toList(), name)
        .isEmpty()) {
      if (AnyCase.matches(Option.all(), Option::name, name).isEmpty()) {
        Options.refuseNearMiss(name, NAMES);
      }
      throw refusal(name, subject);
    }
  }

  /** Where a string ends depends on standard_conforming_strings, which SQL itself can change. */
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
