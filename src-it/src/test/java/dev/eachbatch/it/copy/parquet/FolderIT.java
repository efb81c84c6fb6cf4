package dev.eachbatch.it.copy.parquet;

import static dev.eachbatch.it.copy.Exports.assertCopied;
import static dev.eachbatch.it.copy.Exports.assertTidy;
import static dev.eachbatch.it.copy.Exports.copy;
import static dev.eachbatch.it.copy.Exports.files;
import static dev.eachbatch.it.copy.Exports.manifest;
import static dev.eachbatch.it.copy.Exports.summary;
import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.Report;
import dev.eachbatch.Report.State;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.CrashingFileSystem;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;
import java.time.Instant;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests which folders an export accepts, and what a crash or a second run does to one. */
class FolderIT extends InSchema {
  @TempDir Path dir;

  @Test
  void aCrashAfterAnyChangeToTheFilesIsMadeGood() throws IOException {
    db.run("CREATE TABLE t AS SELECT 0 AS v; CREATE TABLE still AS SELECT 0 AS v");
    String path = CrashingFileSystem.at(dir);
    Database database = Exports.of(db);
    int readable = 0;
    database.export(path);
    boolean survived = false;
    for (int changes = 0; !survived; changes++) {
      List<String> before = files(dir);
      db.run(
          "UPDATE t SET v = v + 1; DROP TABLE IF EXISTS n%d; CREATE TABLE n%d AS SELECT 0 AS v"
              .formatted(changes, changes + 1));
      survived = CrashingFileSystem.survives(changes, () -> database.export(path));
      if (files(dir).contains("_manifest.json")
          && manifest(dir).get("complete").asBoolean()
          && manifest(dir).toString().contains(".n" + changes + "\"")) {
        assertThat(files(dir).stream().filter(file -> !file.startsWith("_eachbatch")))
            .isEqualTo(before);
        readable++;
      }
      assertThat(summary(database.export(path))).contains("still UNCHANGED 1 0");
      assertThat(database.verify(path).tables())
          .hasSize(3)
          .allMatch(table -> table.state() == State.EQUAL);
      assertTidy(dir);
    }
    assertThat(readable).isGreaterThan(6);
    assertCopied(db, dir, "t");
  }

  @Test
  void aReaderOfARefreshThatWasCutShortGetsTheOldRowsTheNewOrAnError() throws IOException {
    db.run(
        "CREATE TABLE t (n int, v int) PARTITION BY LIST (n); CREATE TABLE a PARTITION OF t FOR VALUES IN (1); CREATE TABLE b PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 0), (2, 0)");
    String path = CrashingFileSystem.at(dir);
    Database database = Exports.of(db);
    Set<String> seen = new HashSet<>();
    boolean survived = false;
    for (int changes = 12; !survived; changes += 2) {
      database.export(path);
      assertTidy(dir);
      long old = db.number("UPDATE t SET v = v + 1 RETURNING v - 1");
      survived = CrashingFileSystem.survives(changes, () -> database.export(path));
      try {
        seen.add(lines(copy(db, dir, "t").selectExpr("n", "v - " + old).orderBy("n")).toString());
      } catch (Exception e) {
        assertThat(e).hasStackTraceContaining("refresh-not-finished");
        seen.add("an error");
      }
    }
    assertThat(seen).containsExactlyInAnyOrder("[1 | 0, 2 | 0]", "an error", "[1 | 1, 2 | 1]");
  }

  @Test
  void aManifestIsNotCompleteWhileASecondRunFinishesTheSwitch() throws IOException {
    db.numbers(1);
    String path = CrashingFileSystem.at(dir);
    Database database = Exports.of(db);
    Path next = dir.resolve("_eachbatch/manifest.json");
    for (int changes = 0; !Files.exists(next) || Files.size(next) < 2; changes++) {
      database.export(path);
      db.run("UPDATE t SET v = v + 1");
      assertThat(CrashingFileSystem.survives(changes, () -> database.export(path))).isFalse();
    }
    boolean survived = false;
    for (int changes = 0; !survived; changes++) {
      survived = CrashingFileSystem.survives(changes, () -> database.export(path));
      if (Files.exists(dir.resolve("_manifest.json"))
          && manifest(dir).get("complete").asBoolean()) {
        assertThat(files(dir.resolve(db.name() + ".t")))
            .isEqualTo(manifest(dir).findValuesAsText("file"));
      }
    }
    assertTidy(dir);
  }

  @Test
  void anInterruptionStopsItWhileItChecksALockedTable() throws Exception {
    db.numbers(1);
    Database database = Exports.of(db, "lockTimeout=10min");
    FutureTask<Report> export = new FutureTask<>(() -> database.export(dir.toString()));
    Thread thread = new Thread(export);
    try (Connection other = DriverManager.getConnection(db.url());
        Statement statement = other.createStatement()) {
      statement.execute("BEGIN; LOCK TABLE t");
      thread.start();
      await("it waits for the lock", () -> db.backends("wait_event_type = 'Lock'") > 0);
      thread.interrupt();
      assertThat(catchThrowable(() -> export.get(10, TimeUnit.SECONDS)))
          .hasCauseInstanceOf(EachBatchException.class);
    }
  }

  @Test
  void aFirstExportResumesAndEndsAtTheLaterMoment() throws IOException {
    db.numbers(20000);
    Database database = Exports.of(db, "batchRows=200", "numPartitions=1");
    String path = CrashingFileSystem.at(dir);
    assertThat(
            failure(
                () ->
                    Exports.of(db, "batchRows=200", "batchPause=20ms")
                        .onProgress(
                            progress -> {
                              if (progress.share() > 0.6) {
                                throw new EachBatchException("enough");
                              }
                            })
                        .export(path)))
        .isEqualTo("enough");
    assertThat(database.verify(path).ok()).isFalse();
    assertThat(database.verify(path).toString()).contains("is not complete");
    db.run("UPDATE t SET v = 1 WHERE n = 1");
    assertThat(database.export(path).tables().get(0).movedRows()).isBetween(1L, 16000L);
    assertCopied(db, dir, "t");
  }

  @Test
  void aSecondRunIsRefusedWhileTheEarlierExportStaysReadable() throws Exception {
    db.numbers(100);
    Exports.of(db).export(dir.toString());
    db.run("UPDATE t SET v = 1");
    CompletableFuture<Report> first;
    try (Gate gate = new Gate(db)) {
      first =
          CompletableFuture.supplyAsync(
              () -> Exports.of(db, Gate.at(50), "replaceChoices=true").export(dir.toString()));
      gate.awaitArrival();
      assertThat(failure(() -> Exports.of(db).export(dir + "/.")))
          .contains("Another export to", "is running");
      assertThat(lines(copy(db, dir, "t").selectExpr("count(*)", "sum(v)")))
          .containsExactly("100 | 0");
    }
    assertThat(summary(first.get())).containsExactly("t WRITTEN 100 100");
    assertTidy(dir);
  }

  @Test
  void theLockOfARunOnAnotherServerHoldsUntilItIsStale() throws IOException {
    db.numbers(1);
    Path lock =
        Files.createFile(
            Files.createDirectory(dir.resolve("_eachbatch"))
                .resolve("run_1_3-4-1_" + UUID.randomUUID() + ".lock"));
    assertThat(failure(() -> Exports.of(db).export(dir.toString())))
        .contains("try again in a minute");
    Files.setLastModifiedTime(lock, FileTime.from(Instant.now().minusSeconds(70)));
    Exports.of(db).export(dir.toString());
    assertTidy(dir);
  }

  @Test
  void aMigrationMeanwhileFailsItAndLosesNothing() throws Exception {
    db.numbers(1000);
    db.run("CREATE TABLE u AS SELECT 1 AS n");
    Exports.of(db).export(dir.toString());
    CompletableFuture<Throwable> refresh;
    try (Gate gate = new Gate(db)) {
      refresh =
          CompletableFuture.supplyAsync(
              () ->
                  catchThrowable(
                      () ->
                          Exports.of(db, "numPartitions=1", Gate.at(50), "replaceChoices=true")
                              .export(dir.toString())));
      gate.awaitArrival();
      db.run("TRUNCATE u");
    }
    assertThat(((EachBatchException) refresh.get()).kind()).isEqualTo(Kind.CHANGED);
    assertEachOnce(copy(db, dir, "u"), 1);
    assertThat(summary(Exports.of(db).export(dir.toString())))
        .containsExactly("t UNCHANGED 1000 0", "u WRITTEN 0 0");
    assertTidy(dir);
  }

  @Test
  void itDeletesOnlyItsOwnFiles() throws IOException {
    db.numbers(1);
    Path notes = Files.writeString(dir.resolve("notes.txt"), "mine");
    assertThat(failure(() -> Exports.of(db).export(dir.toString())))
        .contains("is not an export's folder: it has notes.txt");
    assertThat(failure(() -> Exports.of(db).export(notes.toString()))).contains("is a file");
    assertThat(failure(() -> Exports.of(db).dryRun(notes + "/sub")))
        .contains("notes.txt is a file");
    assertThat(failure(() -> Exports.of(db).export("nowhere://x")))
        .contains("Cannot use the folder");
    Path inner = dir.resolve("inner");
    assertThat(failure(() -> Exports.of(db).verify(inner.toString())))
        .contains("There is no export");
    Exports.of(db).export(inner.toString());
    Path mine = Files.writeString(inner.resolve(db.name() + ".t/mine.parquet"), "mine");
    assertThat(Exports.of(db).export(inner.toString()).notes())
        .singleElement()
        .asString()
        .contains("has mine.parquet", "move it away");
    assertThat(Exports.of(db).verify(inner.toString()).ok()).isFalse();
    db.run("ALTER TABLE t RENAME TO u");
    Path inTheWay = Files.createFile(inner.resolve(db.name() + ".u"));
    assertThat(failure(() -> Exports.of(db).export(inner.toString())))
        .contains("where a table's folder must be");
    Files.delete(inTheWay);
    Exports.of(db).export(inner.toString());
    assertThat(files(mine.getParent())).containsExactly("mine.parquet");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      quoteCharacter = '~',
      value = {
        "\"version\" : 2; \"version\" : 3; has format version 3",
        "\"version\" : 2; \"version\" : 2,,; is damaged",
        "\"memory\"; \"other\"; is damaged",
        "\"tables\"; \"other\"; is damaged",
        "\"obsolete\" : [ ]; \"obsolete\" : [\"../part-00000-0000000000000000.parquet\"]; is damaged"
      })
  void aManifestThatCannotBeTrustedIsRefused(String from, String to, String message)
      throws IOException {
    db.numbers(1);
    Exports.of(db).export(dir.toString());
    Path manifest = dir.resolve("_manifest.json");
    Files.writeString(manifest, Files.readString(manifest).replace(from, to));
    List<String> before = files(dir);
    assertThat(failure(() -> Exports.of(db).export(dir.toString()))).contains(message);
    assertThat(files(dir)).isEqualTo(before);
  }
}
