package dev.eachbatch.internal.catalog;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.TextRow;
import dev.eachbatch.internal.sql.ListingSql;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Collectors;

/**
 * The schemas and tables that a role may read. A name is found as it is written, or else in its
 * only other letter case.
 */
public record Listing(Session session) {
  /** A schema, and its comment. */
  public record Named(String name, Optional<String> comment) {}

  /** What COMMENT ON has said of a table, and of its columns by name. */
  public record Comments(Optional<String> table, Map<String, String> columns) {}

  public List<Named> schemas() {
    return rows(ListingSql.SCHEMAS).stream()
        .map(row -> new Named(row.text("name"), row.find("comment")))
        .toList();
  }

  public Optional<Named> schema(String name) {
    return pick(schemas(), Named::name, name);
  }

  public List<String> tables(String schema) {
    return rows(ListingSql.tables(schema, Optional.empty())).stream()
        .map(row -> row.text("name"))
        .toList();
  }

  /** The table's name as SQL. */
  public Optional<String> table(String schema, String name) {
    return schema(schema)
        .flatMap(
            found ->
                pick(
                    rows(ListingSql.tables(found.name(), Optional.of(name))),
                    row -> row.text("name"),
                    name))
        .map(row -> row.text("sql"));
  }

  public Comments comments(String table) {
    List<TextRow> rows = rows(ListingSql.comments(table));
    return new Comments(
        rows.stream()
            .filter(row -> row.find("name").isEmpty())
            .map(row -> row.text("comment"))
            .findFirst(),
        rows.stream()
            .filter(row -> row.find("name").isPresent())
            .collect(Collectors.toMap(row -> row.text("name"), row -> row.text("comment"))));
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
