package dev.eachbatch.it.write;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import dev.eachbatch.it.fixture.CommitCutter;
import dev.eachbatch.it.fixture.Database;
import dev.eachbatch.it.fixture.Logs;
import dev.eachbatch.it.fixture.Schema;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The answer to a COMMIT is lost, and the server then lets nobody in to ask. */
class UnknownOutcomeIT extends InWrite {
  @ParameterizedTest
  @CsvSource({
    "t, operation=insert, FROM STDIN",
    "t, operation=upsert, pg_current_xact_id",
    "t, atomic=true, LOCK TABLE",
    "fresh, atomic=false, RENAME TO"
  })
  void itIsReportedAsUnknown(String table, String option, String marker) throws IOException {
    try (CommitCutter cutter = cutAfter(marker)) {
      String url = "url=" + url(cutter);
      String[] message = new String[1];
      String log =
          Logs.during(
              () ->
                  message[0] =
                      failure(
                          () -> save("append", "SELECT 1 AS n", url, option, "dbtable=" + table)));
      assertThat(message[0]).contains("It is not known whether");
      assertThat(message[0] + log).doesNotContain("Nothing was written", "is unchanged");
      String question = message[0].replaceFirst("(?s).*run: (.*?);.*", "$1");
      Schema.await(
          "the server says that it was committed",
          () -> db.column(question).equals(List.of("committed")));
      assertThat(rows(table)).containsExactly("(1)");
    }
  }

  @Test
  void aRangedDeleteSaysSoToo() throws IOException {
    assumeFalse(spark().version().startsWith("3."), "the catalog needs Spark 4");
    try (CommitCutter cutter = cutAfter("DELETE FROM")) {
      db.run("INSERT INTO t VALUES (1), (2)");
      assertThat(failure(() -> inCatalog(url(cutter), "DELETE FROM $ WHERE n = 1")))
          .contains("It is not known whether the last batch", "Run the DELETE again");
    }
  }

  /**
   * Makes the table t, and a proxy that cuts the COMMIT after that text and then locks the role
   * out.
   */
  private CommitCutter cutAfter(String marker) throws IOException {
    String role = db.name() + "_reader";
    db.role("pw");
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY); GRANT ALL ON t TO %1$s; GRANT CREATE ON SCHEMA %2$s TO %1$s"
            .formatted(role, db.name()));
    Runnable lockOut =
        () ->
            db.run(
                "ALTER ROLE " + role + " NOLOGIN",
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state = 'idle' AND usename = '"
                    + role
                    + "'");
    return new CommitCutter(db, marker, 1, lockOut);
  }

  private String url(CommitCutter cutter) {
    return Database.with(cutter.url(), "user=" + db.name() + "_reader&password=pw");
  }
}
