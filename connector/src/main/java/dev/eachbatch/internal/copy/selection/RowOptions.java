package dev.eachbatch.internal.copy.selection;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** The options that decide rows and values, which a copy keeps. None can hold a password. */
public final class RowOptions {
  private static final List<Option<?>> ALL =
      List.of(
          Option.WHERE,
          Option.INDEX_WHERE,
          Option.CUSTOM_SCHEMA,
          Option.PREFER_TIMESTAMP_NTZ,
          Option.WIDE_NUMERIC,
          Option.ON_UNREPRESENTABLE);

  private RowOptions() {}

  public static Map<String, String> of(Options options) {
    Map<String, String> kept = new TreeMap<>();
    ALL.forEach(option -> options.text(option).ifPresent(text -> kept.put(option.name(), text)));
    return kept;
  }

  /** The given options, with the kept ones in place of theirs. */
  static Options applied(Map<String, String> kept, Options given) {
    Options all = given;
    for (Option<?> option : ALL) {
      String text = kept.get(option.name());
      all = text == null ? all.without(option) : all.with(option, text);
    }
    return all;
  }
}
