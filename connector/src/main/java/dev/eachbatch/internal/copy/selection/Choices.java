package dev.eachbatch.internal.copy.selection;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.SqlText;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/**
 * What a user has asked for of a database, in their own words. The JSON names are a released
 * format.
 *
 * @param where a condition for each table
 * @param mask an expression for each column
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

  /** A second condition on a table holds as well as the first. */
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
    return new Choices(include, exclude, where, dropColumns, more);
  }

  /**
   * These choices as a copy stores them. A mask's SQL may hold a salt, so only its digest is kept.
   */
  public Choices stored() {
    Map<String, String> digests = new TreeMap<>(mask);
    digests.replaceAll((column, sql) -> MaskDigest.of(sql));
    return new Choices(include, exclude, where, dropColumns, digests);
  }

  /** Stored choices, with the SQL of each mask that is among the given ones. */
  Choices knowing(Collection<String> masks) {
    Map<String, String> known = new TreeMap<>(mask);
    known.replaceAll(
        (column, digest) ->
            Stream.concat(masks.stream(), Stream.of("NULL"))
                .filter(sql -> MaskDigest.of(sql).equals(digest))
                .findFirst()
                .orElse(digest));
    return new Choices(include, exclude, where, dropColumns, known);
  }

  /**
   * One piece of SQL, with no comment at its end. An error does not quote it, as it may hold a
   * salt.
   */
  static String sql(String subject, String text) {
    try {
      return SqlText.fragment(text);
    } catch (IllegalArgumentException e) {
      throw Errors.configuration("%s cannot be used: %s.", subject, e.getMessage());
    }
  }
}
