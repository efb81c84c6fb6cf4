package dev.eachbatch.it.copy.parquet;

import static dev.eachbatch.it.copy.Exports.assertCopied;
import static dev.eachbatch.it.copy.Exports.assertTidy;
import static dev.eachbatch.it.copy.Exports.bare;
import static dev.eachbatch.it.copy.Exports.copy;
import static dev.eachbatch.it.copy.Exports.files;
import static dev.eachbatch.it.copy.Exports.manifest;
import static dev.eachbatch.it.copy.Exports.rows;
import static dev.eachbatch.it.copy.Exports.summary;
import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Progress;
import dev.eachbatch.Report;
import dev.eachbatch.Report.State;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Logs;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Sparks;
import dev.eachbatch.it.fixture.StallingProxy;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import java.util.stream.Stream;
import java.util.zip.CRC32C;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests what an export's files hold, and how it treats the server. */
class ExportIT extends InSchema {
  @TempDir Path dir;

  @Test
  void theFilesHoldWhatSparksOwnWriterWould(@TempDir Path sparks) {
    db.extension("hstore");
    db.run(
        """
        CREATE TYPE mood AS ENUM ('sad', 'ok');
        CREATE TYPE place AS (zip int, tags text[]);
        CREATE TABLE t (n int PRIMARY KEY, small int2, tiny int2, big int8, flag bool, ratio real, score float8, price numeric(8,2), total numeric(18,4),
          wide numeric(30,5), bare numeric, huge numeric(65,30), note text, code char(5), id uuid, doc jsonb, raw bytea, bits bit(4), day date, wall timestamp,
          at timestamptz, clock time, span interval, mood mood, cells int[], grid text[][], prices numeric(20,2)[], home place, homes place[], pairs extensions.hstore, "A b.c" int);
        INSERT INTO t VALUES
          (1, -32768, -128, -9223372036854775808, true, 'NaN', '-0', -999999.99, 12345678901234.5678, -1234567890123456789012345.12345, 0.1, 0.0825, 'é😀', 'ab', gen_random_uuid(),
           '{"a": 1}', '\\x00ff', '0110', '1500-03-01', '2024-03-31 02:30', '1500-03-01 10:00+00', '23:59:59.999999', '1 mon', 'ok', '{1,NULL,3}', '{{a,NULL},{"",d}}', '{-1.5,NULL}',
           '(7,"{x,NULL}")', ARRAY[(1, '{}')::place, NULL, (NULL, NULL)::place], 'a=>1, b=>NULL', 5),
          (2, 0, 0, 0, false, '-Infinity', 1e308, 0, 0, 0, 0, 0, '', '', NULL, 'null', '', '0000', 'infinity', '-infinity', 'infinity', '00:00', '0', 'sad', '{}', '{}', '{}', '(,)', '{}', '', 0);
        INSERT INTO t (n) VALUES (3);
        INSERT INTO t (n, note, cells, wide) SELECT g, md5(g::text), array_fill(g, ARRAY[g % 5]), g FROM generate_series(4, 30000) g""");
    String[] options = {
      "customSchema=tiny TINYINT, home STRUCT<zip: INT, tags: ARRAY<STRING>>, homes ARRAY<STRUCT<zip: INT, tags: ARRAY<STRING>>>, pairs MAP<STRING,STRING>"
    };
    assertThat(summary(Exports.of(db, options).export(dir.toString())))
        .containsExactly("t WRITTEN 30000 30000");
    SparkSession corrected = spark().newSession();
    Stream.of("datetime", "int96")
        .forEach(
            kind ->
                corrected
                    .conf()
                    .set("spark.sql.parquet." + kind + "RebaseModeInWrite", "CORRECTED"));
    corrected
        .read()
        .format("eachbatch")
        .options(db.options(options[0], "preferTimestampNTZ=true", "wideNumeric=scale"))
        .load()
        .write()
        .mode("overwrite")
        .parquet(sparks.toString());
    Dataset<Row> expected = spark().read().parquet(sparks.toString());
    assertThat(copy(db, dir, "t").schema()).isEqualTo(expected.schema());
    assertThat(lines(copy(db, dir, "t").orderBy("n"))).isEqualTo(lines(expected.orderBy("n")));
    assertThat(numbers(copy(db, dir, "t").where("wide < 0 OR note = md5('29999')")))
        .containsExactlyInAnyOrder(1L, 29999L);
    assertThat(summary(Exports.of(db).verify(dir.toString()))).containsExactly("t EQUAL 30000 0");
  }

  /**
   * One task reads both views, and the table's many parts ahead, with the buffers of what it read
   * before.
   */
  @Test
  void aTasksSlicesDoNotMix() throws IOException {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, md5(g::text) AS note FROM generate_series(1, 20000) g",
        "ANALYZE t",
        "CREATE VIEW v AS SELECT 1 AS n",
        "CREATE VIEW w AS SELECT 'four' AS note");
    Exports.bare(db, "numPartitions=1", "batchRows=100")
        .include("t", "v", "w")
        .export(dir.toString());
    Stream.of("t", "v", "w").forEach(table -> assertCopied(db, dir, table));
    assertThat(Exports.files(dir)).hasSizeGreaterThan(5);
  }

  @Test
  void theSessionChoosesTheCompression() {
    db.run("CREATE TABLE t AS SELECT repeat('a', 5000000) AS note");
    SparkSession session = spark().newSession();
    Database database = EachBatch.database(session, Exports.options(db)).include("t");
    session.conf().set("spark.sql.parquet.compression.codec", "brotli");
    assertThat(failure(() -> database.export(dir.toString()))).contains("which this Spark lacks");
    for (String codec : List.of("none", "zstd", "snappy")) {
      session.conf().set("spark.sql.parquet.compression.codec", codec);
      assertThat(database.export(dir + "/" + codec).tables().get(0).bytes() > 5000000)
          .isEqualTo(codec.equals("none"));
      assertCopied(db, dir.resolve(codec), "t");
    }
  }

  @Test
  void anEmptyTableHasItsSchema() throws IOException {
    db.run(
        "CREATE TABLE t (n int, note text); CREATE TABLE p (day date) PARTITION BY RANGE (day); CREATE TABLE nothing ()");
    assertThat(summary(Exports.of(db).export(dir.toString())))
        .containsExactly("p WRITTEN 0 0", "t WRITTEN 0 0");
    assertThat(copy(db, dir, "t").schema().catalogString()).isEqualTo("struct<n:int,note:string>");
    assertThat(copy(db, dir, "p").schema().catalogString()).isEqualTo("struct<day:date>");
    assertThat(summary(Exports.of(db).verify(dir.toString())))
        .containsExactly("p EQUAL 0 0", "t EQUAL 0 0");
    assertThat(summary(Exports.of(db).export(dir.toString())))
        .containsExactly("p UNCHANGED 0 0", "t UNCHANGED 0 0");
    assertTidy(dir);
  }

  @Test
  void allTablesAreOfOneMoment() throws Exception {
    db.numbers(3000);
    db.run("CREATE TABLE u (LIKE t); INSERT INTO u TABLE t");
    try (Background unused =
        new Background(
            db,
            (connection, random) ->
                Schema.column(
                    connection,
                    "UPDATE t SET v = v - 1 WHERE n = %1$d; UPDATE u SET v = v + 1 WHERE n = %1$d"
                        .formatted(1 + random.nextInt(3000))))) {
      for (int run = 0; run < 2; run++) {
        Exports.of(db, "batchRows=100").export(dir.toString());
        assertThat(
                lines(
                    copy(db, dir, "t")
                        .union(copy(db, dir, "u"))
                        .selectExpr("count(*)", "sum(v)", "max(v) > 0")))
            .containsExactly("6000 | 0 | true");
      }
    }
  }

  @Test
  void theManifestSaysWhatItHoldsAndHasNoPassword() throws IOException {
    db.numbers(100);
    String role = db.role("hunter2");
    db.run("GRANT SELECT ON t TO " + db.name() + "_reader");
    Exports.of(db, role, "sessionInitStatement=SET app.key = 'hunter2'")
        .where("t", "n <= 40")
        .export(dir.toString());
    JsonNode manifest = manifest(dir);
    assertThat(manifest.toString()).doesNotContain("hunter2");
    assertThat(manifest.at("/version").asInt()).isEqualTo(2);
    assertThat(manifest.at("/choices/where/t").asText()).isEqualTo("n <= 40");
    assertThat(manifest.at("/moment/snapshot").asText()).matches("\\d+:\\d+:.*");
    JsonNode table = manifest.at("/tables/0");
    assertThat(table.get("key") + " " + table.get("rows") + " " + table.at("/columns/0"))
        .isEqualTo("[\"n\"] 40 {\"name\":\"n\",\"type\":\"integer\",\"sparkType\":\"int\"}");
    CRC32C sum = new CRC32C();
    sum.update(
        Files.readAllBytes(
            dir.resolve(table.get("folder").asText()).resolve(table.at("/parts/0/file").asText())));
    assertThat(table.at("/parts/0/crc32c").asText()).isEqualTo("%08x".formatted(sum.getValue()));
  }

  @Test
  void anyNameStaysInsideTheFolder() throws IOException {
    List<String> names =
        List.of(
            "../x",
            "a/b",
            "a.b",
            "Users",
            "users",
            "Solo",
            "50% *?[x]{y}:=",
            "é".repeat(31),
            "é".repeat(30) + "e",
            "\"");
    for (int i = 0; i < names.size(); i++) {
      db.run(
          "CREATE TABLE \"%s\" AS SELECT %d AS n"
              .formatted(names.get(i).replace("\"", "\"\""), i + 1));
    }
    Path inner = dir.resolve("a b%20");
    Exports.of(db).export(inner.toString());
    List<String> folders = manifest(inner).get("tables").findValuesAsText("folder");
    assertThat(folders.stream().map(folder -> folder.replace(db.name(), "s")))
        .contains("s.%2E%2E%2Fx", "s.a%2Eb", "s.%55sers", "s.users", "s.Solo");
    assertThat(files(dir))
        .allMatch(path -> path.matches("a b%20/(_manifest.json|[^/]+/part[^/]+)"));
    assertEachOnce(
        spark()
            .read()
            .parquet(
                folders.stream()
                    .map(folder -> inner.resolve(folder).toString())
                    .toArray(String[]::new)),
        names.size());
    assertThat(Exports.of(db).verify(inner.toString()).tables())
        .hasSize(names.size())
        .allMatch(table -> table.state() == State.EQUAL);
  }

  @Test
  void aDryRunGivesSizesAndWritesNothing() {
    db.numbers(5000);
    db.run("CREATE VIEW v AS SELECT count(*) FROM t");
    Report report = Exports.of(db).include("v").dryRun(dir.resolve("new").toString());
    assertThat(report.toString())
        .containsPattern("\\.t +planned +5,000 +\\d+ KiB +1 +pages")
        .containsPattern("\\.v +planned .* single");
    assertThat(dir).isEmptyDirectory();
  }

  @Test
  void manyTablesShareFewConnections() throws Exception {
    db.numbers(5000);
    db.run(
        "DO $$ BEGIN FOR i IN 1..40 LOOP EXECUTE format('CREATE TABLE s%s AS SELECT %1$s AS n', i); END LOOP; END $$");
    String role = db.role("pw");
    db.run(
        "GRANT pg_read_all_data TO %1$s_reader; ALTER ROLE %1$s_reader CONNECTION LIMIT 3"
            .formatted(db.name()));
    AtomicLong most = new AtomicLong();
    List<Progress> told = new ArrayList<>();
    try (StallingProxy proxy = new StallingProxy(role.substring("url=".length()));
        Background unused =
            new Background(
                db,
                (connection, random) ->
                    most.accumulateAndGet(
                        Long.parseLong(
                            Schema.column(
                                    connection,
                                    "SELECT count(*) FROM pg_stat_activity, pg_sleep(0.005) WHERE usename = '"
                                        + db.name()
                                        + "_reader' AND state <> 'idle'")
                                .get(0)),
                        Math::max))) {
      assertThat(
              Exports.of(db, proxy.option(), "maxConnections=2", "batchRows=200")
                  .onProgress(told::add)
                  .export(dir.toString())
                  .tables())
          .hasSize(41);
      assertThat(proxy.logins()).isLessThanOrEqualTo(6);
    }
    assertThat(most.get()).isBetween(1L, 2L);
    assertThat(told.get(told.size() - 1)).isEqualTo(new Progress(5040, 1));
    await("no connection is left", () -> db.backends("true") == 0);
  }

  @Test
  void aRefreshRenewsWhatSparkHasCachedOfTheFolder() {
    db.numbers(10);
    db.run("CREATE TABLE u AS TABLE t", "CREATE TABLE gone AS TABLE t");
    Exports.of(db).export(dir.toString());
    Supplier<Dataset<Row>> both = () -> copy(db, dir, "t").union(copy(db, dir, "u"));
    try {
      Stream.of("t", "gone").forEach(table -> copy(db, dir, table).cache().count());
      both.get().cache().count();
      // Spark cannot plan this one again.
      copy(db, dir, "u").union(db.read("dbtable=gone")).cache().count();
      db.run(
          "UPDATE t SET v = -7 WHERE n = 1", "UPDATE u SET v = -7 WHERE n = 1", "DROP TABLE gone");
      Exports.of(db).export(dir.toString());
      assertCopied(db, dir, "t");
      assertThat(both.get().where("v = -7").count()).isEqualTo(2);
    } finally {
      Sparks.spark().catalog().clearCache();
    }
  }

  @Test
  void manyTablesShareTheirCatalogQueries() {
    db.run(
        "DO $$ BEGIN FOR i IN 1..30 LOOP EXECUTE format('CREATE TABLE s%s AS SELECT %1$s AS c%1$s, 0 AS v', i); END LOOP; END $$");
    Cost.reset(db);

    Exports.of(db).export(dir.toString());

    assertThat(Cost.calls(db, "AS distinct_share")).isEqualTo(2);
    assertThat(Cost.calls(db, "SELECT attrelid, attname FROM")).isEqualTo(2);
    assertThat(Cost.calls(db, "WITH RECURSIVE used (kind")).isZero();
    Stream.of("s1", "s27", "s9").forEach(table -> assertCopied(db, dir, table));
  }

  @Test
  void theLargestTableStartsFirst() throws Exception {
    db.numbers(5000);
    db.run("CREATE TABLE a AS SELECT 50 AS n; CREATE TABLE z AS TABLE a");
    CompletableFuture<Report> export;
    try (Gate gate = new Gate(db)) {
      export =
          CompletableFuture.supplyAsync(
              () -> Exports.of(db, "numPartitions=1", Gate.at(50)).export(dir.toString()));
      gate.awaitArrival();
      assertThat(
              db.column(
                  "SELECT query FROM pg_stat_activity WHERE application_name LIKE 'eachbatch%export' AND query LIKE 'SELECT eachbatch.%'"))
          .singleElement()
          .asString()
          .contains(db.name() + ".t ");
    }
    assertThat(export.get().tables()).hasSize(3);
  }

  @Test
  void aThrottleQueryHoldsItBack() throws Exception {
    db.numbers(10);
    db.run("CREATE TABLE busy AS SELECT true AS busy");
    CompletableFuture<Report> export = new CompletableFuture<>();
    String log =
        Logs.during(
            () -> {
              AtomicInteger ticks = new AtomicInteger();
              export.complete(
                  bare(db, "throttleQuery=SELECT busy FROM busy")
                      .include("t")
                      .onProgress(
                          progress -> {
                            if (ticks.incrementAndGet() == 5) {
                              assertThat(progress.share()).isZero();
                              db.run("UPDATE busy SET busy = false");
                            }
                          })
                      .export(dir.toString()));
              assertThat(ticks).hasValueGreaterThan(5);
            });
    assertThat(log).contains("The export is waiting: throttleQuery returns true");
    assertThat(summary(export.get())).containsExactly("t WRITTEN 10 10");
  }

  /** The throttle holds a refresh between its plan and its scan. */
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "ALTER note TYPE text | t UNCHANGED 1 0",
        "ALTER n TYPE bigint USING n + 1 | while the snapshot was in use",
        "DROP n, ADD n int DEFAULT 7 | while the snapshot was in use",
        "RENAME n TO m | while the snapshot was in use"
      })
  void aRefreshThatMeetsDdlKeepsItsMomentOrFails(String ddl, String expected) {
    db.run(
        "CREATE TABLE t AS SELECT 1 AS n, 'a'::varchar(5) AS note; CREATE TABLE busy AS SELECT false AS busy");
    Database database = bare(db, "throttleQuery=SELECT busy FROM busy").include("t");
    database.export(dir.toString());
    db.run("UPDATE busy SET busy = true");
    AtomicInteger ticks = new AtomicInteger();
    Database held =
        database.onProgress(
            progress -> {
              if (ticks.incrementAndGet() == 1) {
                db.run("ALTER TABLE t " + ddl, "UPDATE busy SET busy = false");
              }
            });
    if (expected.startsWith("t ")) {
      assertThat(summary(held.export(dir.toString()))).containsExactly(expected);
    } else {
      assertThat(failure(() -> held.export(dir.toString()))).contains(expected);
    }
    assertThat(rows(copy(db, dir, "t"))).containsExactly("n=1 note=a");
    database.export(dir.toString());
    assertCopied(db, dir, "t");
  }

  @Test
  void aRateIsThatOfAllTablesTogether() {
    db.numbers(1500);
    db.run("CREATE TABLE u AS TABLE t; ANALYZE u");
    long began = db.number("SELECT (1000 * extract(epoch FROM now()))::bigint");
    Exports.of(db, "maxRowsPerSecond=1500").export(dir.toString());
    // A slow machine only makes the time longer.
    assertThat(db.number("SELECT (1000 * extract(epoch FROM now()))::bigint") - began)
        .isGreaterThan(1700);
  }
}
