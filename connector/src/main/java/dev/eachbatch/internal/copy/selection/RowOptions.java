package dev.eachbatch.internal.copy.selection;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/** The options that decide a copy's rows and values, and that it stores. None holds a password. */
final class RowOptions {
  private static final List<Option<?>> ALL =
      List.of(
          Option.WHERE,
          Option.INDEX_WHERE,
          Option.CUSTOM_SCHEMA,
          Option.PREFER_TIMESTAMP_NTZ,
          Option.WIDE_NUMERIC,
          Option.ON_UNREPRESENTABLE);

  private RowOptions() {}

  static Map<String, String> of(Options options) {
    Map<String, String> stored = new TreeMap<>();
    ALL.forEach(option -> options.text(option).ifPresent(text -> stored.put(option.name(), text)));
    return stored;
  }

  /** Returns the given options, with a copy's stored ones in place of their own. */
  static Options applied(Map<String, String> stored, Options given) {
    Options all = given;
    for (Option<?> option : ALL) {
      String text = stored.get(option.name());
      all = text == null ? all.without(option) : all.with(option, text);
    }
    return all;
  }

  /** Returns the conditions that the options put on every table, followed by a table's own. */
  static List<String> conditions(Options options, List<String> own) {
    Stream<String> common =
        Stream.of(Option.WHERE, Option.INDEX_WHERE)
            .flatMap(option -> options.find(option).stream());
    return Stream.concat(common, own.stream()).toList();
  }
}
