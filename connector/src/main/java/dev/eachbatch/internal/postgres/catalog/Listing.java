package dev.eachbatch.internal.postgres.catalog;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

/**
 * Lists the schemas and tables that a role may read. A name is matched exactly or, failing that, in
 * any letter case.
 */
public record Listing(Session session) {
  /** A schema, and its comment. */
  public record Named(String name, Optional<String> comment) {}

  /**
   * A relation, as a listing shows it.
   *
   * @param kind such as "table", "partition" or "view"
   * @param parent the table that a partition belongs to
   * @param comments the comments on its columns, by name
   */
  public record ListedTable(
      String sql,
      String kind,
      Optional<String> parent,
      Optional<String> comment,
      Map<String, String> comments) {}

  private static final Map<String, String> KINDS =
      Map.of(
          "r",
          "table",
          "p",
          "partitioned table",
          "v",
          "view",
          "m",
          "materialized view",
          "f",
          "foreign table");

  public List<Named> schemas() {
    return rows(ListingSql.SCHEMAS).stream()
        .map(row -> new Named(row.text("name"), row.find("comment")))
        .toList();
  }

  public Optional<Named> schema(String name) {
    return pick(schemas(), Named::name, name);
  }

  public List<String> tables(String schema) {
    return rows(ListingSql.tables(schema)).stream().map(row -> row.text(0)).toList();
  }

  public Optional<ListedTable> table(String schema, String name) {
    List<TextRow> rows = rows(ListingSql.table(schema, name));
    Optional<String> within =
        pick(
            rows.stream().map(row -> row.text("nspname")).distinct().toList(),
            text -> text,
            schema);
    List<TextRow> tables =
        rows.stream()
            .filter(row -> row.find("relname").isPresent() && row.find("nspname").equals(within))
            .toList();
    return pick(tables, row -> row.text("relname"), name).map(Listing::listed);
  }

  private static ListedTable listed(TextRow row) {
    Map<String, String> comments = new HashMap<>();
    Iterator<String> texts = row.list("comments").iterator();
    row.list("commented").forEach(column -> comments.put(column, texts.next()));
    String kind =
        row.find("parent").isPresent()
            ? "partition"
            : requireNonNull(KINDS.get(row.text("relkind")));
    return new ListedTable(
        row.text("sql"), kind, row.find("parent"), row.find("comment"), comments);
  }

  private List<TextRow> rows(String sql) {
    return session.rows(sql);
  }

  private static <T> Optional<T> pick(List<T> all, Function<T, String> naming, String name) {
    List<T> found = AnyCase.matches(all, naming, name);
    String names = found.stream().map(naming).collect(joining(" or "));
    Errors.refuse(
        found.size() > 1, "\"%s\" could be %s. Write it in its exact letter case.", name, names);
    return found.stream().findFirst();
  }
}
