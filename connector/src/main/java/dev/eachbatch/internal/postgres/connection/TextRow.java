package dev.eachbatch.internal.postgres.connection;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.RangeEnd;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** One row of a query's result, as PostgreSQL's text. */
public record TextRow(List<String> names, List<@Nullable String> values) {

  public String text(int position) {
    return requireNonNull(values.get(position));
  }

  public Optional<String> find(String name) {
    return Optional.ofNullable(values.get(names.indexOf(name)));
  }

  public String text(String name) {
    return text(names.indexOf(name));
  }

  public long number(String name) {
    return Long.parseLong(text(name));
  }

  public double real(String name) {
    return Double.parseDouble(text(name));
  }

  public boolean flag(String name) {
    return find(name).equals(Optional.of("t"));
  }

  /** Reads a column that is a JSON array of strings. */
  public List<String> list(String name) {
    return Json.read(text(name), String[].class).map(List::of).orElseThrow();
  }

  /**
   * Reads a JSON array of a key's values as the boundary just before that key, and NULL as no
   * bound.
   */
  public RangeEnd edge(String name) {
    return find(name)
        .flatMap(json -> Json.read(json, String[].class))
        .<RangeEnd>map(key -> new RangeEnd.Boundary(Arrays.asList(key), false))
        .orElse(RangeEnd.OPEN);
  }

  /** Reads the leading columns as the boundary just before that key. */
  public RangeEnd.Boundary boundary(int keyColumns) {
    return new RangeEnd.Boundary(values.subList(0, keyColumns), false);
  }
}
