package dev.eachbatch.it.copy;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.assertj.core.api.Assertions.catchThrowableOfType;
import static org.assertj.core.api.Assertions.tuple;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.Report;
import dev.eachbatch.it.archive.ArchivedRows;
import dev.eachbatch.it.copy.lake.Lake;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.KeyShape;
import dev.eachbatch.it.fixture.Minio;
import dev.eachbatch.it.fixture.S3Proxy;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Exports and syncs to a real S3 server, through a proxy that counts the requests. */
class S3IT extends InSchema {

  private static Minio minio;
  private static S3Proxy proxy;

  @BeforeAll
  static void start(@TempDir Path directory) throws IOException {
    assumeTrue(Lake.available(), "runs with the tests of sync");
    minio = new Minio(directory);
    proxy = new S3Proxy(minio.port());
    Map.of(
            "endpoint",
            proxy.endpoint(),
            "endpoint.region",
            Minio.REGION,
            "access.key",
            Minio.KEY,
            "secret.key",
            Minio.SECRET,
            "path.style.access",
            "true",
            "aws.credentials.provider",
            "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider")
        .forEach(
            (name, value) ->
                spark().sparkContext().hadoopConfiguration().set("fs.s3a." + name, value));
  }

  @AfterAll
  static void stop() throws IOException {
    if (minio != null) {
      proxy.close();
      minio.close();
    }
  }

  private String dir() {
    return "s3a://lake/" + db.name();
  }

  private Dataset<Row> copy() {
    return spark().read().parquet(dir() + "/" + db.name() + ".t");
  }

  private void assertCopied() {
    assertThat(Exports.rows(copy()))
        .isEqualTo(db.column(Exports.rowsOf("t")).stream().sorted().toList());
  }

  /** Makes t with that many partitions, each of which is one part. */
  private void partitioned(int parts) {
    db.run("CREATE TABLE t (n int PRIMARY KEY, v int) PARTITION BY RANGE (n)");
    for (int part = 0; part < parts; part++) {
      db.run(
          "CREATE TABLE t%1$d PARTITION OF t FOR VALUES FROM (%1$d0) TO (%2$d0); INSERT INTO t VALUES (%1$d1, 0), (%1$d2, 0)"
              .formatted(part, part + 1));
    }
  }

  @Test
  void aRefreshUploadsEachNewByteOnceAndAsksLittleForEachPart() {
    partitioned(40);
    Database database = Exports.of(db);
    database.export(dir());
    List<S3Proxy.Request> idle =
        proxy.during(
            () ->
                assertThat(Exports.summary(database.export(dir())))
                    .containsExactly("t UNCHANGED 80 0"));
    assertThat(ofParts(idle)).hasSize(40).allMatch(request -> request.line().startsWith("HEAD"));
    assertThat(idle).hasSizeLessThan(40 + 70);

    db.run("UPDATE t SET v = 1 WHERE n < 200", "DELETE FROM t WHERE n = 11");
    List<Report.Table> refreshed = new ArrayList<>();
    List<S3Proxy.Request> requests =
        proxy.during(() -> refreshed.addAll(database.export(dir()).tables()));
    assertThat(refreshed)
        .extracting(Report.Table::movedParts, Report.Table::deletedRows)
        .containsExactly(tuple(20L, 1L));
    assertThat(requests).noneMatch(S3Proxy.Request::copies);
    assertThat(
            ofParts(requests).stream()
                .filter(request -> request.line().startsWith("PUT"))
                .mapToLong(S3Proxy.Request::bytes)
                .sum())
        .isEqualTo(refreshed.get(0).movedBytes());
    assertThat(requests).hasSizeLessThan(idle.size() + 20 * 14);
    assertCopied();
    assertThat(database.verify(dir()).equal()).isTrue();
  }

  private static List<S3Proxy.Request> ofParts(List<S3Proxy.Request> requests) {
    return requests.stream().filter(request -> request.line().contains("/part-")).toList();
  }

  @Test
  void aLargePartGoesUpInChunks() {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, (SELECT string_agg(sha512(int8send(g * 20 + i)), '') FROM generate_series(1, 16) i) AS noise FROM generate_series(1, 20000::int8) g");
    assertThat(ofParts(proxy.during(() -> Exports.of(db).export(dir()))))
        .filteredOn(request -> request.line().startsWith("PUT"))
        .hasSize(2)
        .anyMatch(request -> request.bytes() == 16 << 20);
    assertThat(Exports.of(db).verify(dir()).equal()).isTrue();
  }

  @Test
  void afterAKillAtAnyChangeAReaderGetsTheOldRowsTheNewOrAnError() {
    partitioned(2);
    Database database = Exports.of(db);
    Set<String> seen = new HashSet<>();
    boolean survived = false;
    for (int changes = 1; !survived; changes += 2) {
      database.export(dir());
      assertCopied();
      long old = db.number("UPDATE t SET v = v + 1 RETURNING v - 1");
      AtomicInteger left = new AtomicInteger(changes);
      survived =
          proxy.survives(
              request ->
                  request.line().matches("(PUT|POST|DELETE) .*") && left.getAndDecrement() == 0,
              () -> database.export(dir()));
      try {
        seen.add(lines(copy().selectExpr("count(*)", "sum(v - %d)".formatted(old))).get(0));
      } catch (Exception e) {
        assertThat(e).hasStackTraceContaining("refresh-not-finished");
        seen.add("an error");
      }
    }
    assertThat(seen).containsExactlyInAnyOrder("4 | 0", "an error", "4 | 4");
    assertThat(database.verify(dir()).equal()).isTrue();
  }

  @ParameterizedTest
  @CsvSource({"false, false, 0", "false, true, 4", "true, false, 0", "true, true, 4"})
  void aLaterRunTakesPendingUploadsOverUnlessTheyHaveExpired(
      boolean switching, boolean expired, int moved) throws IOException {
    partitioned(2);
    Database database = Exports.of(db);
    database.export(dir());
    db.run("UPDATE t SET v = 1");
    assertThat(
            proxy.survives(
                switching
                    ? S3IT::completes
                    : request -> request.line().matches("PUT .*/_manifest.json"),
                () -> database.export(dir())))
        .isFalse();
    if (expired) {
      minio.expireUploads();
    }
    if (switching && expired) {
      assertThat(
              proxy.survives(
                  request -> request.line().endsWith("?uploads"), () -> database.export(dir())))
          .isFalse();
      assertThatThrownBy(() -> copy().count()).hasStackTraceContaining("refresh-not-finished");
    }
    assertThat(database.export(dir()).tables().get(0).movedRows()).isEqualTo(moved);
    assertCopied();
  }

  @Test
  void noKillLosesOrRepeatsAnArchivedRow() throws Exception {
    int kills = Integer.getInteger("s3.kills", 5);
    KeyShape.PLAIN.create(db, 300 * kills);
    new ArchivedRows(db, 300 * kills)
        .archiveWithKills(
            db.table("batchRows=25", "numPartitions=2")
                .archive("old", dir())
                .where(ArchivedRows.WHERE),
            dir(),
            kills,
            (changes, run) -> {
              AtomicInteger left = new AtomicInteger(changes);
              return proxy.survives(
                  request ->
                      request.line().matches("(PUT|POST|DELETE) .*") && left.getAndDecrement() == 0,
                  run);
            });
  }

  @Test
  void ofTwoRunsAtOnceOneIsRefused() throws Exception {
    db.numbers(100);
    List<CompletableFuture<Throwable>> runs;
    try (Gate gate = new Gate(db)) {
      runs =
          Stream.generate(
                  () ->
                      CompletableFuture.supplyAsync(
                          () -> catchThrowable(() -> Exports.of(db, Gate.at(50)).export(dir())),
                          task -> new Thread(task).start()))
              .limit(2)
              .toList();
      assertThat((Throwable) CompletableFuture.anyOf(runs.get(0), runs.get(1)).get())
          .hasMessageContaining("Another export");
    }
    runs.forEach(CompletableFuture::join);
    Exports.of(db, Gate.at(50)).export(dir());
    assertCopied();
  }

  @Test
  void aMissingBucketAndAWrongKeyHaveTheirKinds() {
    db.numbers(1);
    spark().sparkContext().hadoopConfiguration().set("fs.s3a.bucket.other.secret.key", "wrong");
    assertThat(
            Stream.of("s3a://none/shop", "s3a://other/shop")
                .map(
                    dir ->
                        catchThrowableOfType(
                                EachBatchException.class, () -> Exports.of(db).export(dir))
                            .kind()))
        .containsExactly(EachBatchException.Kind.CONFIGURATION, EachBatchException.Kind.PERMISSION);
  }

  @ParameterizedTest
  @EnumSource
  void aSyncOutlastsAKillAndKeepsASecondRunOut(Lake lake) throws Exception {
    db.numbers(100);
    SparkSession spark = Lake.spark();
    String namespace = (lake == Lake.ICEBERG ? "s3." : "") + db.name();
    if (lake == Lake.ICEBERG) {
      spark.conf().set("spark.sql.catalog.s3", "org.apache.iceberg.spark.SparkCatalog");
      spark.conf().set("spark.sql.catalog.s3.type", "hadoop");
      spark.conf().set("spark.sql.catalog.s3.warehouse", "s3a://lake/iceberg");
    } else {
      spark.sql("CREATE NAMESPACE %s LOCATION '%s'".formatted(namespace, dir()));
    }
    Database database = Lake.of(db);
    List<String> second = new ArrayList<>();
    database
        .onProgress(
            progress -> {
              if (second.isEmpty()) {
                second.add(failure(() -> database.sync(namespace)));
              }
            })
        .sync(namespace);
    assertThat(second).singleElement().asString().contains("Another sync is writing");

    db.run("UPDATE t SET v = 1 WHERE n < 4", "DELETE FROM t WHERE n = 50");
    assertThat(
            proxy.survives(
                request -> request.line().matches("PUT .*\\.json"), () -> database.sync(namespace)))
        .isFalse();
    assertThat(lines(spark.sql("SELECT count(*), sum(v) FROM %s.t".formatted(namespace))))
        .containsExactly("100 | 0");
    assertThat(Exports.summary(database.sync(namespace))).containsExactly("t MERGED 99 3");
    assertThat(database.verify(namespace).equal()).isTrue();
  }

  private static boolean completes(S3Proxy.Request request) {
    return request.line().matches("POST .*uploadId=.*");
  }
}
