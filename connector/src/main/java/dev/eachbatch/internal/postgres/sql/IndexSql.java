package dev.eachbatch.internal.postgres.sql;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Table;
import java.util.List;
import java.util.Set;

/** Builds the CREATE INDEX statements that errors and advice suggest. */
public final class IndexSql {
  private IndexSql() {}

  public static String create(Table table, List<String> items) {
    // PostgreSQL cannot index a partitioned table concurrently.
    return create(table.name(), items, table.kind() != Table.Kind.PARTITIONED);
  }

  public static String create(String table, List<String> items, boolean concurrently) {
    return "CREATE INDEX %sON %s (%s)"
        .formatted(concurrently ? "CONCURRENTLY " : "", table, String.join(", ", items));
  }

  public static List<String> items(Key key) {
    return key.columns().stream()
        .map(c -> item(c.expression() ? c.sql() : column(c.name()), c.descending(), c.nullsFirst()))
        .toList();
  }

  public static String item(String sql, boolean descending, boolean nullsFirst) {
    String nulls = nullsFirst ? " NULLS FIRST" : " NULLS LAST";
    return sql + (descending ? " DESC" : "") + (nullsFirst == descending ? "" : nulls);
  }

  /** A column's name as a person would write it: quoted only if it has to be. */
  public static String column(String name) {
    return name.matches("[a-z_][a-z0-9_]*") && !RESERVED.contains(name) ? name : Quote.name(name);
  }

  private static final Set<String> RESERVED =
      Set.of(
          """
          all analyse analyze and any array as asc asymmetric authorization binary both case cast \
          check collate collation column concurrently constraint create cross current_catalog \
          current_date current_role current_schema current_time current_timestamp current_user \
          default deferrable desc distinct do else end except false fetch for foreign freeze from \
          full grant group having ilike in initially inner intersect into is isnull join lateral \
          leading left like limit localtime localtimestamp natural not notnull null offset on only \
          or order outer overlaps placing primary references returning right select session_user \
          similar some symmetric system_user table tablesample then to trailing true union unique \
          user using variadic verbose when where window with"""
              .split(" "));
}
