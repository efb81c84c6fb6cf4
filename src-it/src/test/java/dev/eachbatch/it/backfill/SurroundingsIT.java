package dev.eachbatch.it.backfill;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Backfill;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Logs;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

/** Tests what a backfill does beyond its table, and what it takes from where it runs. */
class SurroundingsIT extends InSchema {
  @Test
  void theDryRunAndTheLogNameTheTablesThatADeleteReaches() {
    db.numbers(10);
    db.run(
        """
        CREATE TABLE child (id int PRIMARY KEY, n int REFERENCES t ON DELETE CASCADE) PARTITION BY HASH (id);
        CREATE TABLE piece PARTITION OF child FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE grandchild (id int PRIMARY KEY REFERENCES child ON DELETE CASCADE, up int REFERENCES grandchild ON DELETE CASCADE);
        CREATE TABLE nulled (n int UNIQUE REFERENCES t ON DELETE SET NULL, id int UNIQUE);
        CREATE TABLE follower (n int REFERENCES nulled (n) ON UPDATE CASCADE);
        CREATE TABLE spared (id int REFERENCES nulled (id) ON UPDATE CASCADE ON DELETE CASCADE, n int REFERENCES t)""");
    String[] expected = {
      "deletes rows of $.child, $.grandchild".replace("$", db.name()),
      "updates rows of $.follower, $.nulled,".replace("$", db.name())
    };
    Backfill named = db.table().backfill("purge");
    assertThat(named.delete().dryRun().toString())
        .contains(expected)
        .doesNotContain("spared", "piece");
    assertThat(named.set("v = 1").dryRun().advice()).isEmpty();
    assertThat(Logs.during(named.statement("DELETE FROM t USING batch b WHERE b.n = t.n")::run))
        .contains(expected);
  }

  /** The zone decides which rows match, and so which partitions are passed over. */
  @Test
  void itBeginsInTheRolesZoneAndKeepsIt() {
    db.run(
        """
        CREATE TABLE t (at timestamptz PRIMARY KEY, v text) PARTITION BY RANGE (at);
        CREATE TABLE early PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('2024-01-01 00:00+00');
        CREATE TABLE late PARTITION OF t DEFAULT;
        INSERT INTO t SELECT timestamptz '2023-12-31 20:00+00' + g * interval '1 hour' FROM generate_series(0, 19) g;
        GRANT ALL ON t TO PUBLIC""",
        "GRANT CREATE ON SCHEMA " + db.name() + " TO PUBLIC");
    String role = db.role("pw");
    Backfill stamp =
        db.table(role, "batchRows=2", "numPartitions=1")
            .backfill("stamp")
            .set("v = to_char(at, 'OF')")
            .where("at < '2024-01-01'");
    assertThat(db.table(role).backfill("stamp").set("v = at::text").dryRun().advice().toString())
        .contains("runs in the time zone UTC");
    db.run("ALTER ROLE " + db.name() + "_reader SET timezone = 'America/New_York'");
    stamp.maxBatches(1).run();
    db.run("ALTER ROLE " + db.name() + "_reader SET timezone = 'Asia/Tokyo'");
    assertThat(Logs.during(stamp::run)).contains("keeps the time zone America/New_York");
    assertThat(db.column("SELECT v || ' x ' || count(*) FROM t WHERE v IS NOT NULL GROUP BY v"))
        .containsExactly("-05 x 9");
  }

  @Test
  void aCommitThatGetsNoAnswerIsReportedAsUnknown() throws Exception {
    db.numbers(10);
    String role = db.role("pw");
    db.run("GRANT ALL ON t TO PUBLIC", "GRANT CREATE ON SCHEMA " + db.name() + " TO PUBLIC");
    Backfill raise = db.table(role).backfill("raise").set("v = v + 1");
    try (Gate gate = new Gate(db)) {
      db.run(
          "CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM gate(); RETURN NULL; END'",
          "CREATE CONSTRAINT TRIGGER late AFTER UPDATE ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION late()");
      CompletableFuture<String> run = CompletableFuture.supplyAsync(() -> failure(raise::run));
      gate.awaitArrival();
      db.run(
          "ALTER ROLE " + db.name() + "_reader NOLOGIN",
          "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '"
              + db.name()
              + "_reader'");
      assertThat(run.get()).contains("may or may not have taken effect", "status()");
    }
    db.run("ALTER ROLE " + db.name() + "_reader LOGIN");
    assertThat(raise.run().status().rows()).isEqualTo(10);
  }
}
