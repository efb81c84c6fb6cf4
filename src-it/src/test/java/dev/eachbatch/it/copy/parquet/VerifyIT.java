package dev.eachbatch.it.copy.parquet;

import static dev.eachbatch.it.copy.Exports.assertCopied;
import static dev.eachbatch.it.copy.Exports.files;
import static dev.eachbatch.it.copy.Exports.summary;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Database;
import dev.eachbatch.Report;
import dev.eachbatch.Report.State;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.InSchema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Verify tells an equal, a changed and a damaged export apart, and an export repairs damage. */
class VerifyIT extends InSchema {
  @TempDir Path dir;
  private Database database;

  @BeforeEach
  void export() {
    db.run(
        """
        CREATE TABLE t (day date, n int, v text, PRIMARY KEY (n, day)) WITH (fillfactor = 80);
        INSERT INTO t SELECT '2020-01-02', generate_series(1, 6000), 'a';
        ANALYZE t""");
    database = Exports.of(db, "batchRows=200");
    assertThat(database.export(dir.toString()).tables().get(0).parts()).isGreaterThan(2);
  }

  private Report.Table verified() {
    return database.verify(dir.toString()).tables().get(0);
  }

  private Path firstFile() throws IOException {
    return dir.resolve(files(dir).get(1));
  }

  @Test
  void aChangeIsNoDamageAndNamesItsKeys() throws IOException {
    db.run("UPDATE t SET v = 'b' WHERE n = 7; DELETE FROM t WHERE n = 9; CREATE TABLE u (n int)");
    Report report = database.verify(dir.toString());
    assertThat(report.ok()).isTrue();
    assertThat(summary(report)).containsExactly("t CHANGED 6000 0", "u CHANGED 0 0");
    assertThat(report.tables().get(0).detail())
        .isEqualTo(
            firstFile().getFileName()
                + ": its rows have changed; see (n, day) = (7, 2020-01-02), (9, 2020-01-02).");
    db.run("DROP TABLE t");
    assertThat(verified().toString()).endsWith("CHANGED It is gone, or no longer chosen.");
  }

  @Test
  void rowsThatOnlyMovedAreEqual() {
    db.run("UPDATE t SET v = v WHERE n < 3000");
    assertThat(verified().state()).isEqualTo(State.EQUAL);
    db.run("VACUUM FULL t");
    assertThat(verified().state()).isEqualTo(State.EQUAL);
    db.run("UPDATE t SET v = NULL WHERE n = 1");
    assertThat(verified().state()).isEqualTo(State.CHANGED);
  }

  @ParameterizedTest
  @CsvSource({"flip, checksum", "cut, checksum", "swap, checksum", "delete, missing"})
  void aDamagedFileIsNamedAndRepaired(String how, String message) throws IOException {
    Path file = firstFile();
    byte[] bytes = Files.readAllBytes(file);
    bytes[bytes.length / 3] ^= 1;
    switch (how) {
      case "flip" -> Files.write(file, bytes);
      case "cut" -> Files.write(file, Arrays.copyOf(bytes, 100));
      case "swap" -> Files.write(file, Files.readAllBytes(dir.resolve(files(dir).get(2))));
      default -> Files.delete(file);
    }
    assertThat(database.verify(dir.toString()).ok()).isFalse();
    assertThat(verified().toString())
        .contains("DAMAGED", file.getFileName().toString(), message, "see (n, day) = (");
    // The export finds a wrong checksum by itself, without verify's list.
    Files.delete(dir.resolve("_eachbatch/damaged.json"));
    assertThat(database.export(dir.toString()).tables().get(0).movedParts()).isEqualTo(1);
    assertThat(verified().state()).isEqualTo(State.EQUAL);
  }

  /** The values change with no new xmin, as they can when a server's disk is restored. */
  @Test
  void wrongRowsUnderARightChecksumAreDamage() {
    db.run("ALTER TABLE t ADD w int DEFAULT 1");
    database.export(dir.toString());
    db.run(
        "CREATE TABLE donor (); ALTER TABLE donor ADD w int DEFAULT 2",
        "UPDATE pg_attribute SET attmissingval = (SELECT attmissingval FROM pg_attribute WHERE attrelid = 'donor'::regclass AND attnum = 1) WHERE attrelid = 't'::regclass AND attname = 'w'",
        "DROP TABLE donor");
    assertThat(verified().toString())
        .contains("DAMAGED", "shows no change since the export", "(1, 2020-01-02)");
    database.export(dir.toString());
    assertCopied(db, dir, "t");
    assertThat(database.export(dir.toString()).tables().get(0).state()).isEqualTo(State.UNCHANGED);
  }
}
