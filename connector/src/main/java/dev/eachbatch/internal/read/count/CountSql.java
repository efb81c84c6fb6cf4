package dev.eachbatch.internal.read.count;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.util.List;
import java.util.Map;

/** Builds a count's statements, each of which finds a batch's end and counts its rows at once. */
record CountSql(Source source, Key key) {

  /**
   * Scans {@code rows + 1} rows and selects the key of the last, with these columns: {@code place}
   * is its row number, and {@code repeats} says that the first row has the same key. {@code
   * before_key} and {@code through_key} count the wanted rows below that key, and up to it.
   */
  String step(Range.Keys range, long rows) {
    List<KeyColumn> keys = KeySql.renamed(key.columns(), "k");
    String order = KeySql.orderBy(keys);
    String names = keys.stream().map(KeyColumn::sql).collect(joining(", "));
    String wanted = "count(*) FILTER (WHERE wanted) OVER ";
    return """
        SELECT %s, place, place_of_key = 1 AS repeats, before_key, through_key FROM (\
        SELECT *, row_number() OVER w AS place, rank() OVER w AS place_of_key, \
        lead(false, 1, true) OVER w AS is_last, \
        %s(w GROUPS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before_key, \
        %sw AS through_key \
        FROM (SELECT * FROM (%s) pieces%s LIMIT %d) batch WINDOW w AS (%s)\
        ) counted WHERE is_last"""
        .formatted(names, wanted, wanted, marked(range, rows + 1), order, rows + 1, order.strip());
  }

  /** Counts the wanted rows of a range, however many it has. */
  String all(Range.Keys range) {
    Select count = new Select(List.of("count(*)"), List.of(), 0, Map.of(), false);
    return new BatchSql(source, key, count).query(range, BatchSql.NO_LIMIT);
  }

  /** Selects each key with the filters' verdict. In the select list, a filter uses no index. */
  private String marked(Range.Keys range, long limit) {
    String filters = Conditions.all(source.filters());
    // Only in a WHERE clause can IN (SELECT ..) become a join, and use the other table's index.
    String wanted =
        (SqlText.names(filters).contains("select") && !source.distinct()
                ? "EXISTS (SELECT FROM (SELECT %s OFFSET 0) %s WHERE %s OFFSET 0)"
                    .formatted(source.scanned(), source.alias(), filters)
                : filters)
            + " AS wanted";
    WalkSql walk = new WalkSql(source, key);
    if (!source.distinct()) {
      return walk.rows(range, limit, ", " + wanted);
    }
    String names = key.columns().stream().map(c -> Quote.name(c.name())).collect(joining(", "));
    return "SELECT keys.*, %s FROM (SELECT * FROM (%s) skipped LIMIT %d) keys, LATERAL (SELECT keys.*) %s (%s)"
        .formatted(wanted, walk.rows(range, limit, ""), limit, source.alias(), names);
  }
}
