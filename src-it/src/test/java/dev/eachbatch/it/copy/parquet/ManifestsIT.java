package dev.eachbatch.it.copy.parquet;

import static dev.eachbatch.it.copy.Exports.assertTidy;
import static dev.eachbatch.it.copy.Exports.bare;
import static dev.eachbatch.it.copy.Exports.copy;
import static dev.eachbatch.it.copy.Exports.files;
import static dev.eachbatch.it.copy.Exports.summary;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.eachbatch.Database;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.InSchema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** An export goes on from the folder that each release has written. */
class ManifestsIT extends InSchema {
  @TempDir Path dir;

  /** Copies a sample to the test's folder, changing only what names the server and the schema. */
  private void open(String name) throws IOException {
    Path sample = Path.of("src/test/resources", name);
    Path folder = Files.createDirectory(dir.resolve(db.name() + ".t"));
    for (String file : files(sample.resolve("sample.t"))) {
      Files.copy(sample.resolve("sample.t").resolve(file), folder.resolve(file));
    }
    Files.writeString(
        dir.resolve("_manifest.json"),
        Files.readString(sample.resolve("_manifest.json"))
            .replace("sample.", db.name() + ".")
            .replaceFirst(
                "(?<=\"system\" : \")\\d+",
                db.column("SELECT system_identifier FROM pg_control_system()").get(0)));
  }

  private Database masked() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, email text, third numeric); INSERT INTO t VALUES (1, 'a@b', 1 / 3.0)");
    return Exports.of(db).mask(db.name() + ".t.email", "md5(email || 'pepper')");
  }

  @Test
  void versionOneKeepsItsWhere() throws IOException {
    db.run(
        "CREATE TABLE t AS SELECT 1 AS n, 'a' AS note UNION ALL SELECT 2, 'b'; ALTER TABLE t ADD PRIMARY KEY (n)");
    open("export-1");
    assertThat(summary(bare(db).verify(dir.toString()))).containsExactly("t EQUAL 1 0");
    assertThat(failure(() -> Exports.of(db).export(dir.toString())))
        .contains("had the where (n = 1)");
    assertThat(summary(Exports.of(db).where("t", "n = 1").export(dir.toString())))
        .containsExactly("t WRITTEN 1 1");
    assertTidy(dir);
  }

  @Test
  void versionOneLosesItsSaltAndItsRounding() throws IOException {
    Database database = masked();
    open("export-1-masked");
    assertThat(Exports.bytes(dir)).contains("pepper");
    assertThat(database.verify(dir.toString()).tables().get(0).toString())
        .contains("DAMAGED", "may have rounded it");
    assertThat(failure(() -> Exports.of(db).export(dir.toString())))
        .contains("was masked, and would be shown");
    db.run("ALTER TABLE t RENAME email TO old; ALTER TABLE t ADD email text");
    assertThat(failure(() -> database.export(dir.toString())))
        .contains("Column \"old\"", "may hold what was hidden");
    db.run("ALTER TABLE t DROP email; ALTER TABLE t RENAME old TO email");

    assertThat(database.export(dir.toString()).notes())
        .singleElement()
        .asString()
        .endsWith("changes from decimal(38,18) to decimal(38,20).");
    assertThat(lines(copy(db, dir, "t").select("third"))).containsExactly("0.33333333333333333333");
    assertThat(Exports.bytes(dir)).doesNotContain("pepper");
    assertThat(database.verify(dir.toString()).equal()).isTrue();
  }

  @Test
  void versionTwoKeepsItsMaskAndItsTypes() throws IOException {
    Database database = masked();
    open("export-2");
    assertThat(database.verify(dir.toString()).equal()).isTrue();
    assertThat(failure(() -> Exports.of(db).export(dir.toString())))
        .contains("was masked, and would be shown");
    db.run("UPDATE t SET third = 1");
    assertThat(database.export(dir.toString()).notes()).isEmpty();
    assertThat(lines(copy(db, dir, "t").select("third"))).containsExactly("1.00000000000000000000");
  }

  @Test
  void versionTwoMayHaveStamps() throws IOException {
    db.run("CREATE TABLE t AS SELECT 1 AS n");
    open("export-2-stamps");
    assertThat(Exports.of(db).verify(dir.toString()).equal()).isTrue();
    db.run("UPDATE t SET n = 2");
    assertThat(summary(Exports.of(db).export(dir.toString()))).containsExactly("t WRITTEN 1 1");
    assertTidy(dir);
  }

  /** The samples are of tables that are gone, so this takes a real export back to version 1. */
  @Test
  void versionOneKeepsTheFilesWhoseRowsAreTheSame() throws IOException {
    db.numbers(10);
    db.run("CREATE TABLE u AS TABLE t");
    Exports.of(db).export(dir.toString());
    ObjectNode old = ((ObjectNode) Exports.manifest(dir)).put("version", 1).without("memory");
    old.get("tables")
        .forEach(table -> ((ObjectNode) table).remove(List.of("fingerprint", "adapted")));
    Files.writeString(dir.resolve("_manifest.json"), old.toString());
    db.run("UPDATE u SET v = 1 WHERE n = 1");
    assertThat(summary(Exports.of(db).export(dir.toString())))
        .containsExactly("t UNCHANGED 10 0", "u WRITTEN 10 10");
  }
}
