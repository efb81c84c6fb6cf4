package dev.eachbatch.it.read;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.linesAround;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.stream.StreamIT;
import dev.eachbatch.loader.Loaders;
import java.nio.file.Path;
import java.sql.Connection;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests reads that hold no snapshot, while their table is reloaded or altered. */
class ReloadIT extends InSchema {
  private static final int ROWS = 2000;

  @TempDir Path directory;

  @BeforeEach
  void fill() {
    db.run(
        """
        CREATE TABLE t (n int PRIMARY KEY) PARTITION BY RANGE (n);
        CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (1) TO (1001);
        CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1001) TO (2001);
        INSERT INTO t SELECT generate_series(1, 2000);
        CREATE VIEW v AS TABLE t;
        CREATE TABLE plain (n int PRIMARY KEY);
        INSERT INTO plain TABLE t;
        ANALYZE t, plain""");
  }

  /** The first action makes the plan, so that the second meets the lock inside a batch. */
  @ParameterizedTest
  @ValueSource(
      strings = {
        "batchRows=1000",
        "dbtable=v",
        "dbtable=plain&where=n IN (SELECT n FROM t)",
        "dbtable=plain&batchQuery=SELECT t.n FROM batch JOIN t USING (n)"
      })
  void aBatchThatWaitedForAReloadHasEveryRow(String options) throws Exception {
    Dataset<Row> rows = db.read(options.split("&", -1));
    assertEachOnce(rows, ROWS);
    assertEachOnce(duringReload("t1", () -> numbers(rows)), ROWS);
  }

  @ParameterizedTest
  @CsvSource({"t, t1", "plain, plain"})
  void aLookupThatWaitedForAReloadHasEveryRow(String table, String reloaded) throws Exception {
    Dataset<Row> found =
        db.table("dbtable=" + table).lookup(spark().range(1, ROWS + 1)).on("id", "n").inner();
    assertEachOnce(duringReload(reloaded, () -> numbers(found)), ROWS);
  }

  @ParameterizedTest
  @CsvSource({"t, t1", "plain, plain"})
  void aLoaderThatWaitedForAReloadHasEveryRow(String table, String reloaded) throws Exception {
    try (Loaders loaders = Loaders.open(Map.of("url", db.url()))) {
      assertThat(loaders.table(table).find(1).get()).isPresent();
      assertThat(duringReload(reloaded, () -> loaders.table(table).find(1500).get())).isPresent();
    }
  }

  @Test
  void aRuntimeFilterThatWaitedForAReloadHasEveryRow() throws Exception {
    String small = directory.resolve("small").toString();
    spark().sql("SELECT int(id) AS n, id % 100 AS tag FROM range(1, 2001)").write().parquet(small);
    Dataset<Row> joined = db.read().join(spark().read().parquet(small).where("tag = 7"), "n");
    assertThat(Cost.of(db, joined::collectAsList).fetchedRows()).isEqualTo(20);
    assertThat(duringReload("t1", joined::collectAsList)).hasSize(20);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aStreamAndAnAggregateThatWaitedForAReloadHaveEveryRow(boolean stream) throws Exception {
    String[] options = {Gate.at(1), "batchRows=250", "numPartitions=1"};
    try (Gate gate = new Gate(db)) {
      FutureTask<Long> count =
          start(
              () -> (stream ? StreamIT.export(db, directory, options) : db.read(options)).count());
      gate.awaitArrival();
      duringReload(
          "t1",
          () -> {
            gate.open();
            return count.get();
          });
      assertThat(count.get()).isEqualTo(ROWS);
    }
  }

  /** Boundaries that were found in one sort order would lose and repeat rows in another. */
  @ParameterizedTest
  @ValueSource(
      strings = {
        "ALTER TABLE k ALTER id TYPE text COLLATE \"en-x-icu\"",
        "ALTER TABLE k RENAME id TO x; ALTER TABLE k RENAME other TO id",
        "ALTER TABLE k ALTER id DROP NOT NULL; INSERT INTO k VALUES (0)"
      })
  void aKeyThatChangesItsOrderIsAnError(String change) {
    db.run(
        """
        CREATE TABLE k (n int, id text COLLATE "C" NOT NULL UNIQUE, other text COLLATE "C" DEFAULT '' NOT NULL);
        INSERT INTO k SELECT n, chr(65 + n % 2 * 32 + n % 13) || n, md5(n::text) FROM t""");
    Dataset<Row> rows = db.read("dbtable=k", "batchRows=300").select("n");
    assertThat(failure(() -> linesAround(rows, () -> db.run(change))))
        .contains("key column \"id\" has changed", "Load the table again");
  }

  @Test
  void aTableSwappedForItsCopyIsReadOn() {
    db.run("CREATE TABLE copy (first int, n int PRIMARY KEY); INSERT INTO copy SELECT 0, n FROM t");
    assertThat(
            linesAround(
                db.read("dbtable=plain", "batchRows=300"),
                () -> db.run("DROP TABLE plain; ALTER TABLE copy RENAME TO plain")))
        .containsExactlyInAnyOrderElementsOf(db.column("TABLE t"));
  }

  @Test
  void aLookupFindsALabelThatItsEnumHasGained() {
    db.run(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE moods (mood mood PRIMARY KEY, n int)",
        "INSERT INTO moods VALUES ('sad', 1)");
    Dataset<Row> found =
        db.table("dbtable=moods")
            .lookup(spark().sql("SELECT explode(array('sad', 'glad', 'mad')) AS m"))
            .on("m", "mood")
            .inner();
    db.run("ALTER TYPE mood ADD VALUE 'glad'", "INSERT INTO moods VALUES ('glad', 2)");
    assertThat(lines(found)).containsExactlyInAnyOrder("sad | 1", "glad | 2");
  }

  /** Reloads the table with the same rows, and commits once the work is waiting for its lock. */
  private <T> T duringReload(String table, Callable<T> work) throws Exception {
    try (Connection loader = db.connect()) {
      Schema.column(
          loader,
          "BEGIN; CREATE TEMP TABLE kept AS TABLE %1$s; TRUNCATE %1$s; INSERT INTO %1$s TABLE kept"
              .formatted(table));
      FutureTask<T> result = start(work);
      await("a batch waits for the lock", () -> db.backends("wait_event = 'relation'") > 0);
      Schema.column(loader, "COMMIT");
      return result.get();
    }
  }

  private static <T> FutureTask<T> start(Callable<T> work) {
    FutureTask<T> task = new FutureTask<>(work);
    new Thread(task).start();
    return task;
  }
}
