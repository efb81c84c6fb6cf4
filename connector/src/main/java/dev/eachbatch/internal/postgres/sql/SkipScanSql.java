package dev.eachbatch.internal.postgres.sql;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import java.util.ArrayList;
import java.util.List;
import org.apache.commons.collections4.ListUtils;

/** A loose index scan: one descent of the index for each distinct value of the key. */
record SkipScanSql(WalkSql walk) {
  private static final String PREVIOUS = "eachbatch_previous";

  /** Returns the distinct keys in the range, in order, as k0, k1 and so on. */
  String values(Range.Keys range) {
    List<KeyColumn> columns = walk.key().columns();
    List<String> firsts =
        Pieces.of(columns, range).stream().map(piece -> walk.scan(List.of(), piece, "")).toList();
    List<String> nexts = new ArrayList<>();
    successors(0, List.of(), nexts);
    String within =
        KeySql.range(
            KeySql.renamed(columns, "successor.k"), new Range.Keys(RangeEnd.OPEN, range.to()));
    return ("WITH RECURSIVE eachbatch_keys AS ((%s) UNION ALL SELECT successor.* FROM eachbatch_keys %s,"
            + " LATERAL (%s) successor WHERE %s) SELECT * FROM eachbatch_keys")
        .formatted(
            least(firsts.isEmpty() ? List.of(walk.scan(List.of("false"), List.of(), "")) : firsts),
            PREVIOUS,
            least(nexts),
            within);
  }

  /**
   * Adds the scans that may find the key after the previous one, given equality before column
   * {@code i}. No one index condition covers both a value and NULL, so each nullable column doubles
   * the scans.
   */
  private void successors(int i, List<String> prefix, List<String> scans) {
    List<KeyColumn> columns = walk.key().columns();
    if (i == columns.size()) {
      return;
    }
    KeyColumn column = columns.get(i);
    KeyColumn previous = column.at(PREVIOUS + ".k" + i);
    String later = KeySql.compare(column, column.descending() ? Op.LT : Op.GT, previous.sql());
    scans.add(walk.scan(and(prefix, later), List.of(), ""));
    successors(i + 1, and(prefix, KeySql.compare(column, Op.EQ, previous.sql())), scans);
    if (column.nullable()) {
      boolean fromNull = column.nullsFirst();
      List<String> crossing =
          and(prefix, KeySql.nullTest(previous, fromNull), KeySql.nullTest(column, !fromNull));
      scans.add(walk.scan(crossing, List.of(), ""));
      successors(
          i + 1,
          and(prefix, KeySql.nullTest(previous, true), KeySql.nullTest(column, true)),
          scans);
    }
  }

  private String least(List<String> scans) {
    if (scans.size() == 1) {
      return scans.get(0) + " LIMIT 1";
    }
    return scans.stream()
            .collect(joining(" LIMIT 1) UNION ALL (", "SELECT * FROM ((", " LIMIT 1)) pieces"))
        + KeySql.orderBy(KeySql.renamed(walk.key().columns(), "k"))
        + " LIMIT 1";
  }

  private static List<String> and(List<String> prefix, String... conditions) {
    return ListUtils.union(prefix, List.of(conditions));
  }
}
