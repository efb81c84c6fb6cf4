package dev.eachbatch.internal.catalog;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.TextRow;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.sql.CatalogSql;
import dev.eachbatch.internal.sql.Quote;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Describes what {@code dbtable} or {@code query} names. */
public final class Catalog {
  private static final Pattern RELATION =
      Pattern.compile(SqlText.NAME + "(?:\\s*\\.\\s*" + SqlText.NAME + "){0,2}");

  /** A row's header and line pointer, and what to assume of a column that was never analysed. */
  private static final int ROW_OVERHEAD = 28;

  private static final int FIXED_WIDTH = 8;
  private static final int VARYING_WIDTH = 32;

  private static final int MOST_TRIES = 5;

  private final Session session;
  private final Options options;
  private final TypeCatalog types;

  public Catalog(Session session, TypeCatalog types) {
    this.session = session;
    this.options = session.options();

    this.types = types;
  }

  public Table table() {
    if (options.has(Option.QUERY) || options.has(Option.PREPARE_QUERY)) {
      return query();
    }
    String name = options.get(Option.DBTABLE);
    if (!RELATION.matcher(name).matches()) {
      return query();
    }
    // A description takes several statements, and DDL between two would leave it half old.
    List<TextRow> found = session.rows(CatalogSql.relation(name));
    for (int tries = 0; tries < MOST_TRIES; tries++) {
      List<TextRow> before = found;
      try {
        Table table = named(name, before);
        found = session.rows(CatalogSql.relation(name));
        if (found.equals(before)) {
          return table;
        }
      } catch (EachBatchException e) {
        if (e instanceof PostgresException failure && !failure.lasting()) {
          throw e;
        }
        // A catalog function meets an internal error when a partition is detached under it.
        boolean internal =
            e instanceof PostgresException failure && failure.state().equals("XX000");
        found = session.rows(CatalogSql.relation(name));
        if (internal ? tries == MOST_TRIES - 1 : found.equals(before)) {
          throw e;
        }
      }
    }
    throw Errors.changed(
        "Table %s changed while it was being described, %d times. Load it again when its migration is over.",
        name, MOST_TRIES);
  }

  private Table named(String name, List<TextRow> found) {
    if (found.isEmpty()) {
      List<String> parts = SqlText.tokens(name);
      throw Errors.configuration(
          "Table %s does not exist in %s.%s",
          name, options.endpoint(), suggestion(SqlText.fold(parts.get(parts.size() - 1))));
    }
    try {
      return relation(found.get(0));
    } catch (PostgresException failure) {
      throw failure.during("Cannot read " + found.get(0).text("sql"));
    }
  }

  private Table query() {
    String sql = CatalogSql.subquery(options);
    // A subquery's alias is the name that where and indexWhere know it by.
    List<String> tokens = SqlText.tokens(options.find(Option.DBTABLE).orElse("q"));
    String last = tokens.get(tokens.size() - 1);
    String alias = Quote.name(last.matches(SqlText.NAME) ? SqlText.fold(last) : "q");
    try {
      List<Column> columns = types.describe(CatalogSql.describe("*", sql, alias));
      return Table.opaque(0, "the query", sql, alias, columns, false);
    } catch (PostgresException failure) {
      PostgresException told =
          failure.whileChecking("Cannot read " + options.find(Option.DBTABLE).orElse("the query"));
      throw Errors.reworded(
          told, told.getMessage() + options.find(Option.DBTABLE).map(this::suggestion).orElse(""));
    }
  }

  private Table relation(TextRow relation) {
    long oid = relation.number("oid");
    String name = relation.text("sql");
    String alias = Quote.name(relation.text("relname"));
    List<TextRow> tree = session.rows(CatalogSql.tree(oid));
    Table.Kind kind = kind(relation.text("relkind"), tree);
    List<Column> columns = columns(oid, name, alias, kind);
    boolean rowSecurity = relation.flag("row_security");
    if (kind == Table.Kind.VIEW) {
      return Table.opaque(oid, name, name, alias, columns, rowSecurity);
    }
    List<TextRow> stored = tree.stream().filter(row -> !row.text("relkind").equals("p")).toList();
    Map<String, Table.Spread> statistics =
        stored.stream()
            .max(Comparator.comparing(row -> row.number("bytes")))
            .map(this::statistics)
            .orElse(Map.of());
    double width =
        ROW_OVERHEAD + columns.stream().mapToInt(column -> width(column, statistics)).sum();
    var access = new IndexCatalog.Access(columns, relation.flag("all_columns"), rowSecurity);
    Predicate<TextRow> direct =
        row -> kind == Table.Kind.PLAIN || (row.flag("direct") && !rowSecurity);
    return new Table(
        oid,
        name,
        name,
        alias,
        kind,
        columns,
        indexes(oid, kind, stored, access),
        stored.stream().map(row -> leaf(row, width, direct.test(row))).toList(),
        tree.stream().flatMap(row -> row.list("partitioned_by").stream()).collect(toSet()),
        statistics,
        stored.stream().mapToLong(row -> row.number("bytes") + row.number("toast_bytes")).sum(),
        rowSecurity,
        relation.flag("all_columns"),
        stored.stream().allMatch(row -> row.flag("heap")));
  }

  private static Table.Kind kind(String relkind, List<TextRow> tree) {
    if (!tree.stream().allMatch(row -> row.text("relkind").matches("[rpm]"))) {
      return Table.Kind.VIEW;
    } else if (relkind.equals("p")) {
      return Table.Kind.PARTITIONED;
    }
    return tree.size() > 1 ? Table.Kind.INHERITED : Table.Kind.PLAIN;
  }

  private List<Column> columns(long oid, String name, String alias, Table.Kind kind) {
    List<TextRow> declared = withoutNewer(oid, session.rows(CatalogSql.columns(oid)));
    String outputs =
        declared.stream().map(row -> Quote.name(row.text("attname"))).collect(joining(", "));
    List<Column> described = types.describe(CatalogSql.describe(outputs, name, alias));
    // An heir or a foreign table can hold a NULL whatever the parent declares.
    boolean enforced = kind == Table.Kind.PLAIN || kind == Table.Kind.PARTITIONED;
    List<Column> columns = new ArrayList<>();
    for (TextRow row : declared) {
      var origin =
          new Column.Origin(
              (int) row.number("attnum"), row.number("atttypid"), row.number("attcollation"));
      boolean nullable = !(enforced && row.flag("not_null"));
      columns.add(
          described.get(columns.size()).declared((int) row.number("dimensions"), nullable, origin));
    }
    return columns;
  }

  /**
   * A column that was added after the snapshot has no values in it. One that took an older column's
   * name stays, so that reading it is an error.
   */
  private List<TextRow> withoutNewer(long oid, List<TextRow> columns) {
    List<TextRow> past =
        options
            .find(Option.SNAPSHOT_ID)
            .map(
                id ->
                    session.rowsUnder(Optional.of(id), session.basic(), CatalogSql.attributes(oid)))
            .orElse(List.of());
    Set<String> names = past.stream().map(row -> row.text("attname")).collect(toSet());
    return columns.stream()
        .filter(
            row ->
                past.isEmpty()
                    || row.number("attnum") <= past.size()
                    || names.contains(row.text("attname")))
        .toList();
  }

  private List<Index> indexes(
      long oid, Table.Kind kind, List<TextRow> stored, IndexCatalog.Access access) {
    IndexCatalog catalog = new IndexCatalog(session, types);
    List<Index> own =
        kind == Table.Kind.INHERITED
            ? List.of()
            : requireNonNull(catalog.of(List.of(oid), access).get(oid));
    if (kind == Table.Kind.PLAIN || own.stream().anyMatch(Index::primary)) {
      return own;
    }
    // The empty parent of an inheritance tree seldom has its heirs' indexes, and needs none.
    List<Long> filled =
        stored.stream()
            .filter(row -> row.number("bytes") > 0)
            .map(row -> row.number("oid"))
            .toList();
    List<Long> leaves =
        filled.isEmpty() ? stored.stream().map(row -> row.number("oid")).toList() : filled;
    return Stream.concat(own.stream(), catalog.shared(leaves, access).stream()).distinct().toList();
  }

  private Map<String, Table.Spread> statistics(TextRow leaf) {
    return session.rows(CatalogSql.statistics(leaf.number("oid"))).stream()
        .collect(
            Collectors.toMap(
                row -> row.text("attname"),
                row ->
                    new Table.Spread(
                        (int) row.number("avg_width"),
                        row.real("distinct_share"),
                        row.real("correlation"))));
  }

  /** A table that was never analysed, or was empty then, has as many rows as its pages suggest. */
  private static Leaf leaf(TextRow row, double width, boolean direct) {
    long pageBytes = row.number("page_bytes");
    boolean counted = row.real("reltuples") > 0 && row.number("relpages") > 0;
    double rowsPerPage =
        counted ? row.real("reltuples") / row.real("relpages") : Math.max(1, pageBytes / width);
    return new Leaf(
        row.number("oid"),
        row.text("sql"),
        row.number("bytes") / pageBytes,
        rowsPerPage,
        direct,
        row.text("bounds"));
  }

  private static int width(Column column, Map<String, Table.Spread> statistics) {
    Table.Spread spread = statistics.get(column.name());
    if (spread != null) {
      return spread.width();
    }
    return column.type().isFixedWidth() ? FIXED_WIDTH : VARYING_WIDTH;
  }

  private String suggestion(String name) {
    List<String> namesakes =
        session.rows(CatalogSql.namesakes(name)).stream().map(row -> row.text(0)).toList();
    return namesakes.isEmpty() ? "" : " Did you mean " + String.join(" or ", namesakes) + "?";
  }
}
