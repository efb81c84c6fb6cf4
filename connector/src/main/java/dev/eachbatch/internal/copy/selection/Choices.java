package dev.eachbatch.internal.copy.selection;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.SqlText;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.commons.collections4.ListUtils;

/**
 * The patterns, conditions and masks that a user has given. The JSON names are a stored format.
 *
 * @param where a condition for each table pattern
 * @param mask an expression for each column pattern
 */
public record Choices(
    List<String> include,
    List<String> exclude,
    Map<String, String> where,
    List<String> dropColumns,
    Map<String, String> mask) {
  public static final Choices ALL =
      new Choices(List.of(), List.of(), Map.of(), List.of(), Map.of());

  public Choices including(List<String> patterns) {
    return new Choices(ListUtils.union(include, patterns), exclude, where, dropColumns, mask);
  }

  public Choices excluding(List<String> patterns) {
    return new Choices(include, ListUtils.union(exclude, patterns), where, dropColumns, mask);
  }

  /** Adds a condition, which holds together with any earlier one on the same table. */
  public Choices filtering(String table, String condition) {
    Map<String, String> more = new TreeMap<>(where);
    more.merge(
        table.strip(),
        sql("The where of " + table, condition),
        (first, second) -> "(" + first + ") AND (" + second + ")");
    return new Choices(include, exclude, more, dropColumns, mask);
  }

  public Choices dropping(List<String> columns) {
    return new Choices(include, exclude, where, ListUtils.union(dropColumns, columns), mask);
  }

  public Choices masking(String column, String expression) {
    Map<String, String> more = new TreeMap<>(mask);
    Errors.refuse(
        MaskDigest.is(expression.strip()),
        "The mask of %s is the digest that a copy stores. Give the SQL itself.",
        column);
    Errors.refuse(
        more.put(column.strip(), sql("The mask of " + column, expression)) != null,
        "Column %s has two masks. Give one.",
        column);
    return withMasks(more);
  }

  /** Returns these choices as a copy stores them, with digests, since a mask may hold a salt. */
  public Choices stored() {
    Map<String, String> digests = new TreeMap<>(mask);
    digests.replaceAll((column, sql) -> MaskDigest.of(sql));
    return withMasks(digests);
  }

  Choices withMasks(Map<String, String> masks) {
    return new Choices(include, exclude, where, dropColumns, masks);
  }

  boolean hideAnything() {
    return !exclude.isEmpty() || !where.isEmpty() || !dropColumns.isEmpty() || !mask.isEmpty();
  }

  /** Checks a piece of SQL and strips a final comment. An error never quotes it, for its salt. */
  private static String sql(String subject, String text) {
    try {
      return SqlText.fragment(text);
    } catch (IllegalArgumentException e) {
      throw Errors.configuration("%s cannot be used: %s.", subject, e.getMessage());
    }
  }
}
