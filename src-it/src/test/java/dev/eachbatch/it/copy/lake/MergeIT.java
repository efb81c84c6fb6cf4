package dev.eachbatch.it.copy.lake;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.Report;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Schema;
import java.io.File;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.function.IntSupplier;
import java.util.stream.IntStream;
import org.apache.commons.io.FileUtils;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests which rows a sync moves. That is the same in both formats, and Iceberg is quicker. */
class MergeIT extends InLake {
  private final Lake lake = Lake.ICEBERG;

  private List<String> details(Database database) {
    return Lake.details(database.sync(lake.namespace(db)));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      value = {"g; 1", "md5(g::text)::uuid; 1", "chr(233) || g; 1", "g % 3; g / 3"})
  void fetchesEachKeyOnceToFindADeleteThatAnInsertHides(String first, String second) {
    String rows =
        "SELECT %s AS a, %s AS b, g FROM generate_series(%%s) g"
            .formatted(first.replace("%", "%%"), second);
    db.run(
        "CREATE TABLE t AS " + rows.formatted("1, 20000"),
        "ALTER TABLE t ADD PRIMARY KEY (a, b)",
        "ANALYZE t");
    lake.sync(db, "batchRows=1000");
    db.run(
        "DELETE FROM t WHERE g IN (77, 15000)", "INSERT INTO t " + rows.formatted("20001, 20002"));
    Cost cost =
        Cost.of(
            db,
            () ->
                assertThat(lake.sync(db, "batchRows=1000")).containsExactly("t MERGED 20000 2 2"));
    assertThat(cost.fetchedRows()).isBetween(19_998L, 20_100L);
    assertThat(numbers(lake.sql(db, "SELECT g FROM #.t WHERE g IN (77, 15000) OR g > 19999")))
        .containsExactlyInAnyOrder(20000L, 20001L, 20002L);
  }

  @Test
  void scansOnceAndFetchesNoKeyWhenNothingWasDeleted() {
    db.numbers(100_000);
    lake.sync(db);
    db.run("UPDATE t SET v = 1 WHERE n % 5000 = 0");
    Cost cost =
        Cost.of(db, () -> assertThat(lake.sync(db)).containsExactly("t MERGED 100000 20 0"));
    assertThat(cost.fetchedRows()).isEqualTo(21);
    assertThat(cost.buffers()).isLessThan(db.number("SELECT pg_relation_size('t') / 8192") * 3 / 2);
    db.run("UPDATE t SET v = 2 WHERE n % 8 = 0");
    assertThat(details(Lake.of(db)))
        .containsExactly(
            "t RELOADED It was loaded again, since so much has changed that a merge would be slower.");
  }

  @Test
  void scansOnceForChangesAndKeysWhenTheStatisticsShowADelete() throws SQLException {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, v int) WITH (fillfactor = 10); INSERT INTO t SELECT g, 0 FROM generate_series(-10000, 9999) g",
        "VACUUM ANALYZE t");
    lake.sync(db);
    try (Connection application = db.connect()) {
      Schema.column(
          application,
          "UPDATE t SET v = 1 WHERE n % 5000 = 0; DELETE FROM t WHERE n % 5000 = -1; INSERT INTO t SELECT generate_series(10000, 10009)");
    }
    Schema.await(
        "the deletes are counted",
        () -> db.number("SELECT pg_stat_get_tuples_deleted('t'::regclass)") == 2);
    Cost cost = Cost.of(db, () -> assertThat(lake.sync(db)).containsExactly("t MERGED 20008 14 2"));
    assertThat(cost.buffers()).isLessThan(db.number("SELECT pg_relation_size('t') / 8192") * 3 / 2);
    lake.assertCopied(db, "t");
  }

  @Test
  void writesNoDataFileForRowsThatOnlyLookChanged() throws Exception {
    db.numbers(10);
    try (Connection old = db.connect()) {
      Schema.column(old, "BEGIN; SELECT pg_current_xact_id()");
      db.run(
          "UPDATE t SET v = 1 WHERE n = 1",
          "CREATE TABLE log AS SELECT 1 AS n",
          "CREATE VIEW shown AS TABLE t");
      details(Lake.of(db).include(db.name() + ".shown"));
    }
    List<String> files = lake.dataFiles(db);
    db.run("VACUUM FULL t");
    assertThat(details(Lake.of(db).include(db.name() + ".shown")))
        .containsExactly(
            "log UNCHANGED",
            "shown UNCHANGED Each run reads all of it, since it is not read by pages.",
            "t UNCHANGED");
    assertThat(lake.dataFiles(db)).isEqualTo(files);
  }

  @Test
  void saysWhyItLoadsATableAgain() {
    db.run(
        "CREATE TYPE mood AS ENUM ('a')",
        "CREATE TYPE grows AS ENUM ('a')",
        "CREATE TABLE log AS SELECT 1 AS n");
    for (String table :
        List.of("defaulted", "emptied", "labelled", "readded", "swapped", "twin", "untouched")) {
      db.run(
          "CREATE TABLE %1$s (n int PRIMARY KEY, v varchar(5) DEFAULT 'v', m %2$s DEFAULT 'a'); INSERT INTO %1$s VALUES (1), (2)"
              .formatted(table, table.equals("labelled") ? "mood" : "grows"));
    }
    db.run("UPDATE twin SET v = 'twin'");
    Lake.of(db).exclude("*.twin").sync(lake.namespace(db));
    db.run(
        """
        ALTER TABLE defaulted ADD more int DEFAULT 7; ALTER TABLE defaulted ALTER more DROP DEFAULT;
        TRUNCATE emptied;
        ALTER TYPE mood RENAME VALUE 'a' TO 'b';
        UPDATE log SET n = 2;

        ALTER TABLE readded DROP m, ADD m text;
        DROP TABLE swapped; ALTER TABLE twin RENAME TO swapped;
        ALTER TYPE grows ADD VALUE 'z'; ALTER TABLE untouched ALTER v TYPE text""",
        "VACUUM FULL defaulted");
    assertThat(details(Lake.of(db, "replaceChoices=true")))
        .map(line -> line.replace("RELOADED It was loaded again, since ", ""))
        .containsExactly(
            "defaulted column \"more\" was added.",
            "emptied none of its earlier rows is left as it was.",
            "labelled column \"m\" was replaced, or its type or an enum's label has changed.",
            "log it has changed, and has no primary key.",
            "readded column \"m\" was replaced, or its type or an enum's label has changed.",
            "swapped another table has taken its name.",
            "untouched UNCHANGED");
    lake.assertCopied(db, "defaulted", "emptied", "labelled", "log", "readded", "swapped");
  }

  @Test
  void followsRowsInAndOutOfAWhereAndPartitions() {
    db.run(
        """
        CREATE TABLE t (n int PRIMARY KEY, v int, secret text) PARTITION BY RANGE (n);
        CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE b PARTITION OF t FOR VALUES FROM (10) TO (20);
        CREATE TABLE cold PARTITION OF t DEFAULT;
        CREATE TABLE cold_c (LIKE t INCLUDING ALL);
        INSERT INTO t SELECT n, n % 2, 'x' FROM generate_series(0, 19) n;
        INSERT INTO cold_c VALUES (21, 1, 'x')""");
    Database odd =
        Lake.bare(db, "replaceChoices=true")
            .include("t")
            .exclude("cold")
            .where("t", "v = 1")
            .mask("t.secret", "length(secret)");
    details(odd);
    db.run(
        "UPDATE t SET v = 1 - v WHERE n < 2",
        "UPDATE t SET n = 99 WHERE n = 3",
        "ALTER TABLE t DETACH PARTITION b",
        "ALTER TABLE t ATTACH PARTITION cold_c FOR VALUES FROM (20) TO (30)");
    assertThat(details(odd))
        .containsExactly("t MERGED Partition " + db.name() + ".cold_c was attached.");
    assertThat(lines(lake.sql(db, "SELECT n, secret FROM #.t ORDER BY n")))
        .containsExactly("0 | 1", "5 | 1", "7 | 1", "9 | 1", "21 | 1");
    assertThat(details(odd.where("t", "n > 5")).get(0)).contains("since its where, its masks");
  }

  /** With a delete beside each collision, the counts alone would show nothing wrong. */
  @Test
  void isNotMisledByKeysThatSparkCannotTellApart() {
    db.run(
        """
        CREATE TABLE days (k date PRIMARY KEY, v int); INSERT INTO days VALUES ('infinity', 1), ('2026-01-01', 2);
        CREATE TABLE rounded (k numeric PRIMARY KEY, v int); INSERT INTO rounded VALUES (1, 1), (2, 2)""");
    lake.sync(db);
    db.run(
        "INSERT INTO days VALUES ('9999-12-31', 3); DELETE FROM days WHERE v = 2",
        "INSERT INTO rounded VALUES (1 + 1e-20, 3); DELETE FROM rounded WHERE v = 2");
    lake.sync(db);
    assertThat(numbers(lake.sql(db, "SELECT v FROM #.days UNION ALL SELECT v FROM #.rounded")))
        .containsExactlyInAnyOrder(1L, 3L, 1L, 3L);
  }

  @Test
  void dropsDuplicatesFromBeforeThePrimaryKey() {
    db.run(
        "CREATE TABLE kept (n, v) AS VALUES (1, 1), (1, 2), (2, 3); CREATE TABLE lost AS TABLE kept");
    lake.sync(db);
    db.run(
        "DELETE FROM kept WHERE v = 2; UPDATE kept SET v = 9 WHERE v = 1; DELETE FROM lost WHERE n = 1",
        "ALTER TABLE kept ADD PRIMARY KEY (n); ALTER TABLE lost ADD PRIMARY KEY (n)");
    lake.sync(db);
    lake.assertCopied(db, "kept", "lost");
  }

  @Test
  void aStandbyServesAndAPromotionLoadsAllAgain(@TempDir Path data) throws Exception {
    try (Cluster primary = new Cluster(data.resolve("primary"));
        Cluster standby = primary.standby(data.resolve("standby"));
        Schema own = new Schema(primary.url());
        Connection replica = DriverManager.getConnection(standby.url())) {
      String there = "url=" + standby.url();
      own.numbers(10);
      lake.sync(own);

      own.run("UPDATE t SET v = 1 WHERE n = 1");
      primary.awaitReplay(standby);
      assertThat(lake.sync(own, there)).containsExactly("t MERGED 10 1 0");
      Schema.column(replica, "SELECT pg_wal_replay_pause()");
      Schema.await(
          "replay has paused",
          () ->
              Schema.column(replica, "SELECT pg_get_wal_replay_pause_state()").contains("paused"));
      own.run("UPDATE t SET v = 1 WHERE n = 2");
      lake.sync(own);
      assertThat(failure(() -> lake.sync(own, there))).contains("is ahead of this standby");
      Schema.column(replica, "SELECT pg_promote()");
      own.run("UPDATE t SET v = 1 WHERE n = 3");
      lake.sync(own);
      Schema.column(
          replica,
          "DO $$ BEGIN FOR i IN 1..20 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$");
      assertThat(Lake.details(Lake.of(own, there).sync(lake.namespace(own))).get(0))
          .contains("RELOADED", "has failed over");
      assertThat(numbers(lake.sql(own, "SELECT v FROM #.t WHERE n = 3"))).containsExactly(0L);
      db.numbers(1);
      assertThat(failure(() -> Lake.of(db).sync(lake.namespace(own))))
          .contains("is the copy of another source");
    }
  }

  @Test
  void transactionIdsMayWrapAround(@TempDir Path data) throws Exception {
    try (Cluster cluster = Cluster.beforeWraparound(data, 50);
        Schema own = new Schema(cluster.url())) {
      own.numbers(10);
      lake.sync(own);
      String token;
      try (Snapshot snapshot = EachBatch.snapshot(Lake.spark(), Exports.options(own))) {
        token = snapshot.token();
      }
      own.run(
          "UPDATE t SET v = 1 WHERE n = 1",
          "DO $$ BEGIN FOR i IN 1..100 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$",
          "UPDATE t SET v = 1 WHERE n = 2");
      assertThat(own.number("SELECT pg_current_xact_id()")).isGreaterThan(1L << 32);
      assertThat(numbers(own.read("changedSince=" + token))).containsExactlyInAnyOrder(1L, 2L);
      String ancient =
          new String(Base64.getUrlDecoder().decode(token), UTF_8)
              .replaceFirst("\"snapshot\":\"[^\"]*", "\"snapshot\":\"800:800:");
      assertThatThrownBy(
              () ->
                  own.read(
                      "changedSince="
                          + Base64.getUrlEncoder().encodeToString(ancient.getBytes(UTF_8))))
          .isInstanceOfSatisfying(
              EachBatchException.class,
              error -> assertThat(error.kind()).isEqualTo(EachBatchException.Kind.CHANGED))
          .hasMessageContaining("over a billion transactions have passed");
      assertThat(lake.sync(own)).containsExactly("t MERGED 10 2 0");
      own.run("UPDATE t SET v = 1 WHERE n = 3");
      assertThat(lake.sync(own)).containsExactly("t MERGED 10 1 0");
      lake.assertCopied(own, "t");
    }
  }

  /** A key of arrays takes the same way as one with too many values for a bitmap. */
  @Test
  void mergesByAJoinWhereTheKeysAreTooManyToHold() {
    db.run(
        "CREATE TABLE t AS SELECT ARRAY[g] AS k, g FROM generate_series(1, 100) g; ALTER TABLE t ADD PRIMARY KEY (k)");
    lake.sync(db);
    db.run(
        "UPDATE t SET g = 0 WHERE g < 3; DELETE FROM t WHERE g > 97; INSERT INTO t VALUES ('{}', 7)");
    assertThat(lake.sync(db)).containsExactly("t MERGED 98 3 3");
    assertThat(lake.verify(db)).containsExactly("t EQUAL");
  }

  @Test
  void appendsToATableWithNoKeyAndCompactsItsSmallFiles() {
    db.run("CREATE TABLE t (n int); INSERT INTO t VALUES (0)");
    long first = Lake.of(db).sync(lake.namespace(db)).tables().get(0).version();
    Report.Table last = null;
    for (int run = 1; run <= 9; run++) {
      db.run("INSERT INTO t VALUES (0)");
      last = Lake.of(db).sync(lake.namespace(db)).tables().get(0);
      assertThat(last.state() + " " + last.movedRows() + " " + last.detail())
          .isEqualTo("MERGED 1 " + (run == 9 ? "Its files were compacted." : ""));
    }
    assertThat(
            numbers(
                lake.sql(
                    db,
                    "SELECT count(*) FROM #.t.files UNION ALL SELECT count(*) FROM #.t.snapshots")))
        .containsExactly(1L, 11L);
    assertThat(lake.changes(db, first, last.version())).hasSize(9).containsOnly("0 | insert");
    assertThat(lake.sync(db)).containsExactly("t UNCHANGED 10 0 0");
  }

  /** The other tests' lake is behind a file system that can crash, which is no local disk. */
  @Test
  void mergesOnALocalDisk(@TempDir Path folder) {
    Map.of(
            "",
            "org.apache.iceberg.spark.SparkCatalog",
            ".type",
            "hadoop",
            ".warehouse",
            folder.toString())
        .forEach((key, value) -> Lake.spark().conf().set("spark.sql.catalog.disk" + key, value));
    db.numbers(100);
    Lake.of(db).sync("disk.copy");
    for (int run = 1; run <= 2; run++) {
      db.run("UPDATE t SET v = 1000 WHERE n = " + run, "DELETE FROM t WHERE n = 50 + " + run);
      assertThat(Lake.summary(Lake.of(db).sync("disk.copy")))
          .containsExactly("t MERGED %d 1 1".formatted(100 - run));
    }
    assertThat(Exports.rows(Lake.spark().table("disk.copy.t")))
        .containsExactlyInAnyOrderElementsOf(db.column(Exports.rowsOf("t")));
    // Hadoop starts two processes for each file that has a checksum, as only the catalog's have.
    assertThat(FileUtils.listFiles(folder.resolve("copy/t").toFile(), new String[] {"crc"}, true))
        .isNotEmpty()
        .map(File::getName)
        .allMatch(name -> name.matches("\\.(v\\d+\\.metadata\\.json|version-hint\\.text)\\.crc"));
  }

  @Test
  void smallTablesShareTheirSparkJobs() {
    IntStream.range(0, 12)
        .forEach(
            i ->
                db.run(
                    "CREATE TABLE t%d (n int PRIMARY KEY, v int); INSERT INTO t%1$d VALUES (1), (2)"
                        .formatted(i)));
    assertThat(jobs(() -> lake.sync(db))).isLessThan(4);
    IntStream.range(0, 12).forEach(i -> db.run("UPDATE t%d SET v = 1 WHERE n = 1".formatted(i)));
    assertThat(jobs(() -> lake.sync(db))).isLessThan(4);
    db.run("DELETE FROM t0 WHERE n = 1; INSERT INTO t0 VALUES (3); UPDATE t1 SET v = 2");
    lake.sync(db);
    lake.assertCopied(db, "t0", "t1", "t2");
  }

  @Test
  void aFewSmallTablesAreScannedWithNoSparkJob() {
    db.numbers(100);
    lake.sync(db);
    assertThat(jobs(() -> assertThat(lake.sync(db)).containsExactly("t UNCHANGED 100 0 0")))
        .isZero();
    assertThat(jobs(() -> lake.sync(db, "maxRowsPerSecond=100000"))).isOne();
    db.run("UPDATE t SET v = 1 WHERE n = 1");
    assertThat(jobs(() -> assertThat(lake.sync(db)).containsExactly("t MERGED 100 1 0"))).isOne();
  }

  private static int jobs(Runnable work) {
    JavaSparkContext context = JavaSparkContext.fromSparkContext(Lake.spark().sparkContext());
    IntSupplier next = () -> context.parallelize(List.of(1), 1).countAsync().jobIds().get(0);
    int before = next.getAsInt();
    work.run();
    return next.getAsInt() - before - 1;
  }

  @Test
  void noticesThatAViewsColumnsHaveSwappedTheirNames() {
    db.run("CREATE VIEW place (lat, lon) AS VALUES (1, 2)");
    Database view = Lake.bare(db).include("place");
    details(view);
    db.run("DROP VIEW place; CREATE VIEW place (lon, lat) AS VALUES (1, 2)");
    details(view);
    assertThat(numbers(lake.sql(db, "SELECT lat FROM #.place"))).containsExactly(2L);
  }

  @Test
  void findsAWiderTypeWhileItComparesACopyThatOthersHaveTouched() {
    db.run("CREATE TABLE t (n int PRIMARY KEY, v numeric); INSERT INTO t VALUES (1, 1), (2, 2)");
    long first = Lake.of(db).sync(lake.namespace(db)).tables().get(0).version();
    lake.sql(db, "DELETE FROM #.t WHERE n = 2");
    db.run("INSERT INTO t VALUES (3, 'NaN')");
    assertThat(lake.sync(db).get(0)).startsWith("t RELOADED 3 3");
    db.run("DELETE FROM t WHERE n > 1; ALTER TABLE t RENAME n TO id");
    long last = Lake.of(db).sync(lake.namespace(db)).tables().get(0).version();
    assertThat(lake.changes(db, first, last)).anyMatch(row -> row.matches("2 .* delete"));
  }

  @Test
  void theChangesShowANumberThatANarrowerTypeHasRounded() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, v numeric(6, 2)); INSERT INTO t VALUES (1, 1.25), (2, 2)");
    long first = Lake.of(db).sync(lake.namespace(db)).tables().get(0).version();
    db.run("ALTER TABLE t ALTER v TYPE numeric(6, 1)");
    long second = Lake.of(db).sync(lake.namespace(db)).tables().get(0).version();
    db.run("ALTER TABLE t RENAME n TO id");
    lake.sync(db);
    assertThat(lake.changes(db, first, second))
        .containsExactly("1 | 1.3 | update_postimage", "1 | 1.3 | update_preimage");
  }
}
