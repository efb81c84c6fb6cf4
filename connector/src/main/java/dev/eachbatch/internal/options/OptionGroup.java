package dev.eachbatch.internal.options;

import java.time.Duration;
import java.util.Optional;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** A group of related options, which is also a section of docs/options.md. */
enum OptionGroup {
  CONNECTING("Connecting"),
  ROWS("What to read"),
  BATCHES("Batches and tasks"),
  SNAPSHOTS("Snapshots"),
  LIMITS("Timeouts and throttles"),
  TYPES("Types"),
  DATABASE("Whole databases"),
  STREAMS("Streams"),
  CHANGES("Backfills and writes"),
  WRITES("Writes"),
  NEW_TABLES("Creating tables"),
  PUSHDOWN("Pushdown"),
  JDBC("From JDBC");

  final String title;

  OptionGroup(String title) {
    this.title = title;
  }

  <T> Option<T> option(
      String name, @Nullable String fallback, String meaning, Function<String, T> parser) {
    return new Option<>(this, name, Optional.ofNullable(fallback), meaning, parser).declare();
  }

  Option<String> text(String name, String meaning) {
    return option(name, null, meaning, text -> text);
  }

  Option<String> sql(String name, String meaning) {
    return option(name, null, meaning, SqlText::fragment);
  }

  Option<Long> count(String name, @Nullable String fallback, String meaning) {
    return option(name, fallback, meaning, Values::count);
  }

  Option<Boolean> flag(String name, @Nullable String fallback, String meaning) {
    return option(name, fallback, meaning, Values.oneOf(true, false));
  }

  Option<Duration> duration(String name, @Nullable String fallback, String meaning) {
    return option(name, fallback, meaning, Values::duration);
  }
}
