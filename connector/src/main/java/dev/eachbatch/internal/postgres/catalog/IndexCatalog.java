package dev.eachbatch.internal.postgres.catalog;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Ordering;
import dev.eachbatch.internal.model.Ordering.Trait;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** Looks up the indexes that a read can use. */
public record IndexCatalog(Session session, TypeCatalog types) {

  /** Which columns of a table the user may read, and whether that is all of them. */
  record Access(List<Column> columns, boolean allColumns, boolean rowSecurity) {}

  /** Returns the indexes of each of these leaves, by the leaf's oid. */
  public static Map<Long, List<Index>> ofLeaves(Session session, Table table, List<Leaf> leaves) {
    return new IndexCatalog(session, new TypeCatalog(session))
        .of(
            leaves.stream().map(Leaf::oid).toList(),
            new Access(table.columns(), table.hasCtid(), table.rowSecurity()));
  }

  private Map<Long, List<Index>> of(Collection<Long> tables, Access access) {
    return of(tables, session.rows(CatalogSql.indexes(tables)), access);
  }

  /** The indexes of each of these tables, from the catalog's rows for them. */
  Map<Long, List<Index>> of(Collection<Long> tables, List<TextRow> rows, Access access) {
    types.load(rows.stream().map(row -> row.number("type")).toList());
    Map<Long, List<Index>> indexes = new HashMap<>();
    tables.forEach(table -> indexes.put(table, new ArrayList<>()));
    Map<Long, List<TextRow>> byIndex = new LinkedHashMap<>();
    rows.forEach(
        row -> byIndex.computeIfAbsent(row.number("indexrelid"), id -> new ArrayList<>()).add(row));
    for (List<TextRow> parts : byIndex.values()) {
      List<KeyColumn> columns =
          parts.stream()
              .map(row -> column(row, access))
              .takeWhile(Optional::isPresent)
              .map(Optional::orElseThrow)
              .toList();
      TextRow index = parts.get(0);
      // The leading columns of an index are an index too, though not a unique one.
      boolean whole = columns.size() == parts.size();
      if (!columns.isEmpty()) {
        indexes
            .computeIfAbsent(index.number("indrelid"), other -> new ArrayList<>())
            .add(
                new Index(
                    columns,
                    index.flag("ordered"),
                    whole && index.flag("indisunique"),
                    whole && index.flag("indisprimary"),
                    index.text("predicate")));
      }
    }
    return indexes;
  }

  /**
   * Returns the indexes that all these tables have. None of them makes a key unique across the
   * tables.
   */
  List<Index> shared(List<Long> tables, Access access) {
    List<List<Index>> each = List.copyOf(of(tables, access).values());
    return each.stream()
        .limit(1)
        .flatMap(List::stream)
        .sorted(Index.STRICTEST_FIRST)
        .filter(index -> each.stream().allMatch(list -> has(list, index)))
        .map(Index::asShared)
        .toList();
  }

  private static boolean has(List<Index> indexes, Index index) {
    return indexes.stream().map(Index::notUnique).anyMatch(index.notUnique()::equals);
  }

  /** Returns an index column, or empty if the user may not read it or it could not bound a scan. */
  private Optional<KeyColumn> column(TextRow row, Access access) {
    if (row.find("operators").isEmpty() || (access.rowSecurity() && !row.flag("leakproof"))) {
      return Optional.empty();
    }
    Ordering ordering = ordering(row);
    boolean descending = row.flag("descending");
    boolean nullsFirst = row.flag("nulls_first");
    if (row.find("expression").isPresent()) {
      String text = row.text("expression");
      PgType type = types.type(row.number("type"));
      return Optional.of(
              new KeyColumn(
                  text, "(" + text + ")", true, type, ordering, true, descending, nullsFirst))
          .filter(column -> access.allColumns());
    }
    return access.columns().stream()
        .filter(column -> column.name().equals(row.text("attname")))
        .findFirst()
        .map(column -> column.keyed(ordering).ordered(descending, nullsFirst));
  }

  private static Ordering ordering(TextRow row) {
    List<String> operators = row.list("operators");
    Set<Trait> traits = EnumSet.allOf(Trait.class);
    traits.removeIf(trait -> !row.flag(trait.name().toLowerCase(Locale.ROOT)));
    // A hash index has only equality.
    return new Ordering(
        row.text("collation"),
        row.flag("ordered") ? operators : Collections.nCopies(5, operators.get(0)),
        traits);
  }
}
