package dev.eachbatch.internal.plan.walk;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.Source;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** Finds rough boundaries in a few pages of a table, at a cost that does not depend on its size. */
record SampleSql(Source source, Key key, Range.Keys range) {
  /**
   * Returns, in key order, the first sampled key of each of {@code parts} equal shares of the
   * sample; and with each, the size of the sample and the number of pages that it came from.
   *
   * @param thinning one row in this many is taken from each page
   */
  String boundaries(Map<Leaf, List<Long>> pages, long thinning, long parts) {
    List<KeyColumn> keys = KeySql.renamed(key.columns(), "k");
    return """
        WITH sample AS MATERIALIZED (%s) \
        SELECT DISTINCT ON (part) %s, part, total, (SELECT count(DISTINCT page) FROM sample) AS pages FROM (\
        SELECT *, (place - 1) * %d / total AS part FROM (\
        SELECT *, rank() OVER (%s) AS place, (SELECT count(*) FROM sample) AS total FROM sample\
        ) ranked) shared ORDER BY part, place"""
        .formatted(
            pages.entrySet().stream()
                .map(leaf -> scan(leaf.getKey(), leaf.getValue(), thinning))
                .collect(joining(" UNION ALL ")),
            keys.stream().map(KeyColumn::sql).collect(joining(", ")),
            parts,
            KeySql.orderBy(keys).strip());
  }

  /**
   * Scans the sampled pages of a leaf. The key's conditions stay behind OFFSET 0, so that the
   * planner does not use the key's index.
   */
  private String scan(Leaf leaf, List<Long> pages, long thinning) {
    String page = "format('(%%s,0)', eachbatch_page + %d)::tid";
    String rows =
        new BatchSql(source.fenced(), null, Select.of(List.of()))
            .ofLeaves(
                List.of(leaf),
                List.of(
                    "ctid >= " + page.formatted(0),
                    "ctid < " + page.formatted(1),
                    "hashtid(ctid) % " + thinning + " = 0"));
    return "SELECT %s, '%d ' || eachbatch_page AS page FROM unnest(%s) eachbatch_page, LATERAL (%s OFFSET 0) %s%s"
        .formatted(
            KeySql.select(key.columns()),
            leaf.oid(),
            Quote.array(pages, "int8"),
            rows,
            source.alias(),
            Conditions.where(
                Stream.of(
                        KeySql.terms(key.narrowing()),
                        List.of(KeySql.range(key.columns(), range)),
                        source.indexed())
                    .flatMap(List::stream)
                    .toList()));
  }
}
