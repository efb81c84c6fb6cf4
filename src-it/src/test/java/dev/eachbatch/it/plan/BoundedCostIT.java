package dev.eachbatch.it.plan;

import static dev.eachbatch.it.fixture.Sparks.explain;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Batch;
import dev.eachbatch.EachBatch;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Connections;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Schema;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.ShrinkingMode;
import net.jqwik.api.constraints.IntRange;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Work is counted in buffers. It must not grow with the table, nor with how far a read has come. A
 * A batch's count includes some 50 catalog pages for planning it; the large table has about 3,000.
 */
class BoundedCostIT {
  private static Schema db;

  @BeforeAll
  static void fill() {
    db = new Schema();
    for (String table : List.of("small", "large")) {
      db.run(
          """
          CREATE TABLE %1$s AS SELECT g AS id, g %% 5 AS kind, 'u' || g AS email, md5(g::text)::uuid AS token,
            CASE WHEN g %% 10 = 0 THEN g ELSE 7 END AS tenant, CASE WHEN g %% 50 > 0 THEN g %% 997 END AS score,
            g <= 3000 AS early, timestamptz '2024-01-01 00:00+00' + g * interval '1 second' AS at, g AS hashed, g AS live
          FROM generate_series(1, %2$d) g;
          ALTER TABLE %1$s ADD PRIMARY KEY (id), ALTER tenant SET NOT NULL, ALTER at SET NOT NULL;
          CREATE INDEX ON %1$s (kind); CREATE INDEX ON %1$s (email); CREATE INDEX ON %1$s (token);
          CREATE INDEX ON %1$s (tenant, id); CREATE INDEX ON %1$s (tenant DESC, score NULLS FIRST, id DESC);
          CREATE INDEX ON %1$s (early, id); CREATE INDEX ON %1$s (at, id); CREATE INDEX ON %1$s USING hash (hashed);
          CREATE INDEX ON %1$s (live) WHERE kind = 1"""
              .formatted(table, table.equals("small") ? 20_000 : 200_000),
          "VACUUM ANALYZE " + table);
    }
  }

  @AfterAll
  static void drop() throws SQLException {
    db.close();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      quoteCharacter = '"',
      value = {
        "SELECT * FROM t LIMIT 21; 21",
        "SELECT * FROM t WHERE kind = 3 LIMIT 21; 21",
        "SELECT * FROM t ORDER BY id DESC LIMIT 5; 5",
        "SELECT * FROM t WHERE tenant = 7 ORDER BY id DESC LIMIT 5; 5",
        "SELECT * FROM t LIMIT 2500; 2500",
        "SELECT min(id), max(id) FROM t; 1",
        "SELECT * FROM t WHERE email = 'u777'; 1",
        "SELECT * FROM t WHERE email IN ('u777', 'u19999', 'nobody'); 2",
        "SELECT * FROM t WHERE token = 'c4ca4238-a0b9-2382-0dcc-509a6f75849b'; 1",
        "SELECT * FROM t WHERE token = 'no uuid'; 0",
        "SELECT * FROM t WHERE hashed = 5; 1",
        "SELECT * FROM t WHERE live = 6 AND kind = 1; 1",
        "SELECT * FROM t WHERE email = 'u777' OR id = 5; 2",
        "SELECT * FROM t WHERE at < timestamp'2024-01-01 00:00:11'; 10",
        "SELECT * FROM t WHERE id BETWEEN 5001 AND 5100; 100",
        "SELECT * FROM t WHERE id > 5000 AND id <= 9000; 4000",
        "SELECT * FROM t WHERE early; 3000",
        "SELECT DISTINCT kind FROM t; 5",
        "SELECT DISTINCT kind FROM t WHERE kind > 1; 3"
      })
  void aSmallQuestionCostsTheSameOnALargerTable(String query, int rows) {
    Function<String, Cost> cost =
        table ->
            Cost.warm(
                db,
                () ->
                    assertThat(db.sql(query, "dbtable=" + table, "batchRows=1000").collectAsList())
                        .hasSize(rows));
    Cost small = cost.apply("small");
    Cost large = cost.apply("large");
    assertThat(large.statements()).isEqualTo(small.statements()).isPositive();
    // The larger index has one more level, which each of a statement's few descents reads.
    assertThat(large.buffers()).isLessThanOrEqualTo(small.buffers() + 12 + 3 * small.statements());
  }

  @Test
  void showReadsOneShortBatch() {
    Cost cost = Cost.warm(db, () -> db.read("dbtable=large").show());
    assertThat(cost.fetches()).isEqualTo(1);
    assertThat(cost.fetchedRows()).isEqualTo(21);
    assertThat(cost.buffers()).isBetween(1L, 80L);
  }

  @Test
  void topNOnATimestampKeyReadsOneShortBatch() {
    Cost cost =
        Cost.warm(
            db,
            () ->
                assertThat(
                        numbers(
                            db.sql(
                                "SELECT id FROM t ORDER BY at DESC, id DESC LIMIT 2",
                                "dbtable=large",
                                "key=at, id")))
                    .containsExactly(200_000L, 199_999L));
    assertThat(cost.fetchedRows()).isEqualTo(2);
    assertThat(cost.buffers()).isLessThan(100);
  }

  /** Tenant 7 holds nine rows in ten. */
  @Property(tries = 6, seed = "7", shrinking = ShrinkingMode.OFF)
  void theLastBatchCostsWhatTheFirstDoes(
      @ForAll @IntRange(min = 2000, max = 9000) int batchRows, @ForAll boolean analysed)
      throws SQLException {
    try (Schema own = new Schema()) {
      own.run(
          """
          CREATE TABLE t AS SELECT CASE WHEN g <= 54000 THEN 7 ELSE g END AS tenant,
            CASE WHEN g > 9000 THEN -g / 3 END AS score, g AS id FROM generate_series(1, 60000) g;
          ALTER TABLE t ADD PRIMARY KEY (id); CREATE INDEX ON t (tenant, id);
          CREATE INDEX ON t (tenant, score DESC, id)""",
          analysed ? "VACUUM ANALYZE t" : "VACUUM t");
      for (String key :
          List.of("id", "tenant, id", "tenant DESC, id DESC", "tenant, score DESC, id")) {
        List<Long> steps = new ArrayList<>();
        List<Long> reads = new ArrayList<>();
        Iterator<Batch> batches =
            own.table("key=" + key, "batchRows=" + batchRows).batches().iterator();
        List<Batch> found = new ArrayList<>();
        while (batches.hasNext()) {
          steps.add(Cost.of(own, () -> found.add(batches.next())).buffers());
        }
        try (Connection connection = own.connect()) {
          Schema.column(connection, "BEGIN");
          Schema.column(
              connection,
              ResolvedTable.load(Connections.options(own.options())).batchSettings().statement());

          for (Batch batch : found) {
            String plan =
                String.join(
                    "\n", Schema.column(connection, "EXPLAIN (ANALYZE, BUFFERS) " + batch.sql()));
            Matcher buffers =
                Pattern.compile("shared(?: hit=(\\d+))?(?: read=(\\d+))?").matcher(plan);
            assertThat(buffers.find()).isTrue();
            reads.add(
                Stream.of(buffers.group(1), buffers.group(2))
                    .filter(Objects::nonNull)
                    .mapToLong(Long::parseLong)
                    .sum());
          }
        }
        // An index page holds over 200 of these rows, and a heap page over 180.
        assertThat(steps)
            .as("the walk by " + key)
            .allSatisfy(step -> assertThat(step).isBetween(1L, batchRows / 200L + 25));
        assertThat(reads)
            .as("the batches by " + key)
            .allSatisfy(read -> assertThat(read).isBetween(1L, batchRows / 90L + 30));
      }
    }
  }

  @Test
  void aFilterWithAnIndexOfItsOwnIsNotReadAgainForEachBatch() {
    Cost all =
        Cost.warm(
            db, () -> db.read("dbtable=large", "batchRows=5000").select("email").collectAsList());
    Cost filtered =
        Cost.warm(
            db,
            () ->
                assertThat(
                        db.read("dbtable=large", "batchRows=5000", "where=kind = 3")
                            .where("email > 'a'")
                            .select("email")
                            .collectAsList())
                    .hasSize(40_000));
    assertThat(filtered.fetchedRows()).isEqualTo(40_000);
    assertThat(filtered.buffers()).isLessThan(all.buffers() * 11 / 10);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      value = {
        "SELECT max(tenant) FROM t; 200000",
        "SELECT min(tenant), max(tenant) FROM t WHERE hashed < 9; 7 | 7",
        "SELECT max(kind) FROM t WHERE hashed > 199999; 0"
      })
  void anExtremeIsNotSoughtInItsOwnIndexForEachBatch(String query, String answer) {
    Cost all =
        Cost.warm(
            db, () -> db.read("dbtable=large", "batchRows=5000").select("email").collectAsList());
    Cost extreme =
        Cost.warm(
            db,
            () ->
                assertThat(lines(db.sql(query, "dbtable=large", "batchRows=5000")))
                    .containsExactly(answer));
    assertThat(extreme.buffers()).isLessThan(all.buffers() * 12 / 10);
  }

  @Test
  void distinctKeysCostsByTheValue() {
    Cost cost =
        Cost.warm(
            db,
            () ->
                assertThat(
                        db.read("dbtable=large", "key=kind", "distinctKeys=true").collectAsList())
                    .hasSize(5));
    assertThat(cost.buffers()).isBetween(5L, 200L);
  }

  @Test
  void explainWalksNothing() {
    Cost cost =
        Cost.of(
            db,
            () ->
                assertThat(explain(db.read("dbtable=large").where("kind = 3 AND id > 5")))
                    .contains("key: (id)", "strategy: index", "kind = 3", "id > 5"));
    assertThat(cost.statements()).isZero();
  }

  @Test
  void countingTakesOneStatementForEachBatch() {
    EachBatch table = db.table("dbtable=small", "batchRows=1000", "where=kind = 3");
    Cost cost = Cost.of(db, () -> assertThat(table.count().run().count()).isEqualTo(4000));
    assertThat(cost.statements()).isEqualTo(20);
  }

  @Test
  void aggregatesSendOneRowForEachGroupOfABatch() {
    Cost cost =
        Cost.of(
            db,
            () ->
                assertThat(
                        lines(
                            db.sql(
                                "SELECT early, count(*), sum(id), avg(kind), max(email) FROM t GROUP BY early",
                                "dbtable=small",
                                "batchRows=1000")))
                    .containsExactlyInAnyOrder(
                        "true | 3000 | 4501500 | 2.0 | u999",
                        "false | 17000 | 195508500 | 2.0 | u9999"));
    assertThat(cost.fetchedRows()).isEqualTo(20);
  }
}
