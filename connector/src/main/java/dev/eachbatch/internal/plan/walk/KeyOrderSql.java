package dev.eachbatch.internal.plan.walk;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Source;
import java.util.ArrayList;
import java.util.List;

/** Has PostgreSQL sort keys that were found by several statements. */
public final class KeyOrderSql {
  private KeyOrderSql() {}

  /**
   * Returns the positions of the least of these keys, in key order. It locks none of the table's
   * partitions.
   */
  public static String first(Source source, Key key, List<RangeEnd.Boundary> keys, int most) {
    return "SELECT place FROM %s%s, place LIMIT %d"
        .formatted(
            given(source, key, keys), KeySql.orderBy(KeySql.renamed(key.columns(), "k")), most);
  }

  /** Returns the position of each key that is out of order. */
  public static String misplaced(Source source, Key key, List<RangeEnd.Boundary> keys) {
    return "SELECT place FROM (SELECT place, row_number() OVER (%s, place) - 1 AS sorted FROM %s) ranked WHERE place > sorted"
        .formatted(
            KeySql.orderBy(KeySql.renamed(key.columns(), "k")).strip(), given(source, key, keys));
  }

  /**
   * Returns the keys as a relation. The union with an empty scan of the table gives them its
   * collations.
   */
  private static String given(Source source, Key key, List<RangeEnd.Boundary> keys) {
    List<String> rows = new ArrayList<>();
    for (RangeEnd.Boundary boundary : keys) {
      List<String> values = new ArrayList<>();
      for (KeyColumn column : key.columns()) {
        String value = boundary.values().get(values.size());
        values.add(
            value == null ? "NULL::" + column.type().sql() : Quote.value(value, column.type()));
      }
      rows.add("(" + String.join(", ", values) + ", " + rows.size() + ")");
    }
    return "(SELECT %s, 0 AS place%s WHERE false UNION ALL VALUES %s) given"
        .formatted(KeySql.select(key.columns()), source.from(), String.join(", ", rows));
  }
}
