package dev.eachbatch.it.plan;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.InSchema;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** indexWhere, where and batchQuery, and the advice on them. */
class BatchSqlIT extends InSchema {
  @BeforeEach
  void fill() {
    db.run(
        """
        CREATE TABLE t AS SELECT g AS n, CASE WHEN g % 100 = 0 THEN 'open' ELSE 'done' END AS state,
          jsonb_build_object('k' || g % 2, 1) AS doc FROM generate_series(1, 20000) g;
        ALTER TABLE t ADD PRIMARY KEY (n);
        CREATE TABLE notes AS SELECT g / 2 AS owner, 'note ' || g AS body FROM generate_series(2, 40001) g""",
        "VACUUM ANALYZE t, notes");
  }

  @ParameterizedTest
  @ValueSource(strings = {"(n, state)", "(state)", "(doc)"})
  void aPoorIndexForIndexWhereGetsAdviceThatWorks(String poor) {
    db.run("CREATE INDEX ON t " + poor);
    String[] options = {"indexWhere=state = 'open'", "batchRows=50"};
    String advice = String.join("\n", db.table(options).plan().advice());
    assertThat(advice).contains(".t (state, n);", ".t (n) WHERE state = 'open';");
    assertThat(db.read(options).count()).isEqualTo(200);
    db.run(advice.substring(advice.indexOf("CREATE INDEX"), advice.indexOf(" or: ")));
    assertThat(db.table(options).plan().advice()).isEmpty();
    assertThat(db.table(options).plan().partitions()).hasSize(4);
  }

  @Test
  void aPartialIndexServesAKeyOnlyWithItsCondition() {
    db.run("CREATE INDEX ON t ((doc ->> 'k0'), n) WHERE state = 'open'");
    String key = "key=doc->>'k0', n";
    assertThat(db.table(key, "indexWhere=state = 'open'").plan().advice()).isEmpty();
    assertThat(db.read(key, "indexWhere=state = 'open'", "batchRows=30").distinct().count())
        .isEqualTo(200);
    assertThat(failure(() -> db.read(key))).contains("No index");
    assertThat(failure(() -> db.read(key, "indexWhere=state = 'done'"))).contains("No index");
  }

  @Test
  void sqlSurvivesAsWritten() {
    assertThat(db.read("where=doc ? 'k1' AND state <> ';' -- odd\n;", "batchRows=3000").count())
        .isEqualTo(10_000);
    String query =
        "batchQuery=WITH few AS (SELECT n FROM batch WHERE n % 5000 = 0) SELECT n + 1 AS n, $$);$$ AS s FROM few; -- done";
    assertThat(lines(db.read(query, "batchRows=3000").where("n > 15000")))
        .containsExactly("15001 | );", "20001 | );");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "batchQuery=SELECT b.n, k.body FROM batch b JOIN notes k ON k.owner = b.n",
        "batchQuery=SELECT body FROM notes WHERE owner IN (SELECT n FROM batch)",
        "where=EXISTS (SELECT FROM notes WHERE notes.owner = t.n)"
      })
  void aJoinGoesByIndexOrNamesTheOneItNeeds(String option) {
    long rows = option.startsWith("where") ? 20_000 : 40_000;
    String advice = String.join("\n", db.table(option).plan().advice());
    assertThat(advice)
        .contains("Each batch reads all of " + db.name() + ".notes", ".notes (owner);");
    assertThat(db.read(option, "batchRows=5000").count()).isEqualTo(rows);
    db.run(advice.substring(advice.indexOf("CREATE INDEX")));
    assertThat(db.table(option).plan().advice()).isEmpty();
    db.run("SELECT pg_stat_reset_single_table_counters('notes'::regclass)");
    assertThat(db.read(option, "batchRows=5000").count()).isEqualTo(rows);
    await(
        "the lookups are counted",
        () ->
            db.number("SELECT idx_scan FROM pg_stat_user_tables WHERE relid = 'notes'::regclass")
                >= 20_000);
  }

  @Test
  void aLimitLooksPastEmptyBatches() {
    assertThat(numbers(db.read("where=n > 19990", "batchRows=500").limit(3)))
        .containsExactly(19_991L, 19_992L, 19_993L);
  }
}
