package dev.eachbatch.internal.postgres.sql;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.KeyPredicate;
import java.util.List;

/** Joins SQL conditions. */
public final class Conditions {
  private Conditions() {}

  /** Returns a WHERE clause with a space before it, or "" if there is no condition. */
  public static String where(List<String> conditions) {
    return conditions.isEmpty() ? "" : " WHERE " + all(conditions);
  }

  public static String all(List<String> conditions) {
    return conditions.isEmpty() ? "true" : String.join(" AND ", conditions);
  }

  public static String any(List<String> conditions) {
    return switch (conditions.size()) {
      case 0 -> "false";
      case 1 -> conditions.get(0);
      default -> conditions.stream().collect(joining(") OR (", "((", "))"));
    };
  }

  /** Joins conditions into one that the planner cannot take apart, or answer by an index. */
  public static String opaque(List<String> conditions) {
    return "CASE WHEN " + all(conditions) + " THEN true ELSE false END";
  }

  /**
   * Rewrites a condition on partition columns so that it still prunes leaves, but no plain index
   * scan can use it. Otherwise the planner might leave the key's index for one on those columns.
   * The condition goes into an OR with a contradiction on each term's column, and the arms have
   * nothing in common for the planner to factor out.
   */
  public static String pruning(String condition, List<KeyPredicate> terms) {
    List<String> never =
        terms.stream()
            .filter(term -> !term.values().isEmpty())
            .map(
                term ->
                    "%s IS NULL AND %s = %s"
                        .formatted(
                            term.column().sql(),
                            Quote.value(term.values().get(0), term.column().type()),
                            term.column().sql()))
            .toList();
    return never.isEmpty() ? condition : any(List.of(condition, all(never)));
  }
}
