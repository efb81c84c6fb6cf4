package dev.eachbatch.it.write;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.Logs;
import dev.eachbatch.it.fixture.Schema;
import java.sql.Connection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import org.apache.commons.lang3.ArrayUtils;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Writes to tables with hundreds of partitions, each of which takes three locks. */
class ManyPartitionsIT extends InWrite {
  /** The trigger function note() records how many relations its transaction has locked. */
  private static final String NOTE_LOCKS =
      "CREATE TABLE seen (locks int); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN INSERT INTO seen SELECT count(DISTINCT relation) FROM pg_locks WHERE pid = pg_backend_pid(); RETURN NULL; END $$";

  private static final String MOVE = "UPDATE t SET c0 = 0 WHERE n = 149 AND c0 = 149";
  private static final String RANGES = "format('FROM (%s) TO (%s)', i, i + 1)";

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      quoteCharacter = '~',
      value = {
        "RANGE (k) ; text COLLATE \"und-x-icu\" ; format('FROM (%L) TO (%L)', CASE i % 2 WHEN 0 THEN 'a' ELSE 'A' END || i + 100, CASE i % 2 WHEN 0 THEN 'A' ELSE 'a' END || i + 101) ; concat(if(id % 2 = 0, 'A', 'a'), id % 400 + 100, '!')",
        "HASH (k) ; int ; format('WITH (MODULUS 400, REMAINDER %s)', i) ; int(id)",
        "HASH (k, n) ; int ; format('WITH (MODULUS 400, REMAINDER %s)', i) ; int(id)"
      })
  void eachTransactionLocksAFew(String by, String type, String bounds, String key)
      throws Exception {
    db.run(
        "CREATE TABLE t (n int, k %s, v int, PRIMARY KEY (n, k)) PARTITION BY %s; CREATE INDEX ON t (v)"
            .formatted(type, by),
        "DO $$ BEGIN FOR i IN 0..399 LOOP EXECUTE 'CREATE TABLE t' || i || ' PARTITION OF t FOR VALUES ' || "
            + bounds
            + "; END LOOP; END $$",
        NOTE_LOCKS);
    String rows = "SELECT id AS n, " + key + " AS k, %d AS v FROM range(%d, %d)";
    Function<List<Integer>, String> some =
        numbers ->
            rows.replaceFirst(
                "%d AS v.*", "%d AS v FROM range(%d, %d)".formatted(numbers.toArray()));
    save("append", some.apply(List.of(0, 0, 1000)));
    db.run("CREATE TRIGGER noted AFTER INSERT OR UPDATE OR DELETE ON t EXECUTE FUNCTION note()");
    save("append", some.apply(List.of(1, 500, 1500)), "operation=upsert");
    save("append", some.apply(List.of(2, 0, 600)), "operation=update", "onMissingRow=fail");
    save("append", some.apply(List.of(0, 100, 550)), "operation=delete", "onMissingRow=fail");
    assertThat(db.column("SELECT v || ' x ' || count(*) FROM t GROUP BY v ORDER BY v"))
        .containsExactly("1 x 900", "2 x 150");
    if (!spark().version().startsWith("3.") && by.startsWith("RANGE")) {
      inCatalog(db.url(), "DELETE FROM $ WHERE v = 1");
      assertThat(db.number("SELECT count(*) FROM t")).isEqualTo(150);
    }
    assertThat(db.number("SELECT max(locks) FROM seen")).isBetween(10L, 150L);
  }

  /** Makes 150 partitions by c0, a name that our own SQL might use too. Row n is in partition n. */
  private void partitioned(String by, String bounds) {
    db.run(
        "CREATE TABLE t (n int, c0 int, v int, PRIMARY KEY (n, c0)) PARTITION BY %s (c0); CREATE INDEX ON t (v)"
            .formatted(by),
        "DO $$ BEGIN FOR i IN 0..149 LOOP EXECUTE 'CREATE TABLE t' || i || ' PARTITION OF t FOR VALUES ' || "
            + bounds
            + "; END LOOP; END $$",
        "INSERT INTO t SELECT g, g, 0 FROM generate_series(0, 149) g",
        NOTE_LOCKS,
        "CREATE TRIGGER noted AFTER UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note()");
  }

  private String changeByN(String operation, String rows, String... options) {
    return Logs.during(
        () ->
            save(
                "append",
                rows,
                ArrayUtils.addAll(
                    options, "operation=" + operation, "matchKey=n", "numPartitions=1")));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      quoteCharacter = '~',
      value = {"RANGE ; " + RANGES, "HASH ; format('WITH (MODULUS 150, REMAINDER %s)', i)"})
  void aKeyWithoutThePartitionColumnsLocksAFewToo(String by, String bounds) {
    partitioned(by, bounds);
    db.run("INSERT INTO t SELECT 500, g, 0 FROM generate_series(0, 149) g");
    assertThat(changeByN("update", "SELECT id AS n, int(id >= 10) AS v FROM range(160)"))
        .contains("given 160 rows: 140 changed, 20 skipped")
        .doesNotContain("lock table");
    assertThat(failure(() -> changeByN("delete", "SELECT 160 AS n", "onMissingRow=fail")))
        .contains("no row has the key 160");
    changeByN(
        "delete", "SELECT id AS n FROM range(5, 100) UNION ALL SELECT 500", "onMissingRow=fail");
    assertThat(db.column("SELECT v || ' x ' || count(*) FROM t GROUP BY v ORDER BY v"))
        .containsExactly("0 x 5", "1 x 50");
    assertThat(db.number("SELECT max(locks) FROM seen")).isBetween(3L, 150L);
    if (!spark().version().startsWith("3.")) {
      // An UPDATE is one transaction. It locks the partitions of its rows, but all those of a hash.
      String log =
          Logs.during(() -> inCatalog(db.url(), "UPDATE $ SET v = 2 WHERE n = 1 AND c0 = 1"));
      assertThat(log.contains("is one transaction, which locks about 450"))
          .as(log)
          .isEqualTo(by.equals("HASH"));
      assertThat(db.number("SELECT max(locks) FROM seen") > 150).isEqualTo(by.equals("HASH"));
    }
  }

  @Test
  void anUpdateThatMovesItsRowsWritesEachOnce() {
    partitioned("RANGE", RANGES);
    assertThat(changeByN("update", "SELECT id AS n, id * 7 % 150 AS c0, 1 AS v FROM range(150)"))
        .contains("150 changed, 0 skipped");
    assertThat(db.number("SELECT count(*) FROM t WHERE c0 = n * 7 % 150")).isEqualTo(150);
    assertThat(db.number("SELECT max(locks) FROM seen")).isBetween(3L, 200L);
  }

  /**
   * The write waits for the application: to change its row in the first partition, or to search the
   * last. Meanwhile its other row leaves the last partition for the first, or is loaded again into
   * that partition or into one that replaces it.
   */
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "update | SELECT FROM t0 FOR UPDATE | " + MOVE,
        "delete | SELECT FROM t0 FOR UPDATE | " + MOVE,
        "update | LOCK t149 | " + MOVE,
        "update | LOCK ONLY t | DROP TABLE t149; CREATE TABLE swapped PARTITION OF t FOR VALUES FROM (149) TO (150); INSERT INTO t VALUES (149, 149, 0)",
        "delete | TRUNCATE t149 | INSERT INTO t VALUES (149, 149, 0)"
      })
  void aRowThatTheApplicationMovesIsNotMissed(String operation, String lock, String move)
      throws Exception {
    partitioned("RANGE", RANGES);
    try (Connection application = db.connect()) {
      // The task is held back until the lock is taken, so that it is not the planning that waits.
      db.run("CREATE TABLE busy AS SELECT true AS busy");
      CompletableFuture<String> log =
          CompletableFuture.supplyAsync(
              () ->
                  changeByN(
                      operation,
                      "SELECT id * 149 AS n, 7 AS v FROM range(2)",
                      "lockTimeout=0",
                      "onMissingRow=fail",
                      "throttleQuery=TABLE busy"));
      String task = "application_name LIKE '% write " + db.name() + "%'";
      Schema.await("the task has begun", () -> db.backends(task) > 0);
      Schema.column(application, "BEGIN; " + lock);
      db.run("UPDATE busy SET busy = false");
      Schema.await(
          "the write waits", () -> db.backends(task + " AND wait_event_type = 'Lock'") > 0);
      Schema.column(application, move + "; COMMIT");
      assertThat(log.get()).contains("given 2 rows: 2 changed, 0 skipped");
    }
    assertThat(db.column("SELECT v FROM t WHERE n IN (0, 149)"))
        .isEqualTo(operation.equals("update") ? List.of("7", "7") : List.of());
  }

  @Test
  void anAtomicWriteLocksThePartitionsOfItsRowsOrWarns() {
    partitioned("RANGE", RANGES);
    String rows = "SELECT id AS n, id AS c0, 1 AS v FROM range(60, 63)";
    assertThat(Logs.during(() -> save("append", rows, "operation=upsert", "atomic=true")))
        .contains("3 changed")
        .doesNotContain("lock table");
    assertThat(db.number("SELECT max(locks) FROM seen")).isBetween(3L, 150L);
    assertThat(changeByN("delete", rows, "atomic=true"))
        .contains("3 changed", "Add the partition columns to matchKey");
    assertThat(
            Logs.during(
                () ->
                    save(
                        "append",
                        rows.replace("60, 63", "150"),
                        "operation=update",
                        "atomic=true")))
        .contains("147 changed", "lock table");
  }
}
