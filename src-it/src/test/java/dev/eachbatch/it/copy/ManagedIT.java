package dev.eachbatch.it.copy;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Backfill;
import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Report;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.copy.lake.Lake;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.stream.StreamIT;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Every job, as a plain role that may not run the pg_control_* functions or ask for a WAL position.
 */
class ManagedIT {
  private static final String FUNCTIONS =
      "SELECT string_agg(oid::regprocedure::text, ', ') FROM pg_proc WHERE proname ~ '^pg_(control_|current_wal|last_wal|walfile|stat_get_backend_wal)'";

  @TempDir Path directory;

  @Test
  void everyJobTakesTheSafeWayAndSaysSo() throws Exception {
    try (Cluster primary = new Cluster(directory.resolve("primary"));
        Cluster standby = primary.standby(directory.resolve("standby"));
        Schema db = new Schema(primary.url())) {
      String role = db.role("pw");
      db.numbers(100);
      db.run("GRANT ALL ON t TO PUBLIC", "GRANT CREATE ON SCHEMA " + db.name() + " TO PUBLIC");
      String dir = directory.resolve("copy").toString();
      Database database = Exports.bare(db, role).include("t");
      assertThat(database.export(dir).notes()).isEmpty();
      db.run("REVOKE EXECUTE ON FUNCTION " + db.column(FUNCTIONS).get(0) + " FROM PUBLIC");

      assertEachOnce(db.read(role, "snapshot=true"), 100);
      assertThat(db.table(role).count().run().count()).isEqualTo(100);
      assertEachOnce(StreamIT.export(db, directory.resolve("stream"), role), 100);
      String token;
      try (Snapshot snapshot = EachBatch.snapshot(spark(), Exports.options(db, role))) {
        token = snapshot.token();
      }
      spark()
          .range(101, 103)
          .selectExpr("int(id) AS n")
          .write()
          .format("eachbatch")
          .options(db.options(role, "atomic=true", "gentle=true"))
          .mode("append")
          .save();
      assertThat(numbers(db.read(role, "changedSince=" + token)))
          .containsExactlyInAnyOrder(101L, 102L);

      Backfill backfill =
          db.table(role, "gentle=true", "batchRows=10").backfill("raise").set("v = v + 1");
      assertThat(backfill.dryRun().advice())
          .anyMatch(line -> line.contains("rests after each batch"));
      assertThat(backfill.where("n > 50").run().done()).isTrue();
      db.run("CREATE TABLE rests (waiting text)", "GRANT INSERT ON rests TO PUBLIC");
      assertThat(
              db.table(role, "gentle=true", "batchRows=10")
                  .backfill("watch")
                  .statement(
                      "INSERT INTO rests SELECT waiting FROM eachbatch_backfills_partitions WHERE EXISTS (TABLE batch)")
                  .run()
                  .done())
          .isTrue();
      assertThat(db.column("SELECT waiting FROM rests WHERE waiting IS NOT NULL"))
          .anyMatch(reason -> reason.contains("rests after each batch"));

      db.run(
          "CREATE TABLE u AS TABLE t",
          "ALTER TABLE u ADD PRIMARY KEY (n)",
          "GRANT ALL ON u TO PUBLIC");
      EachBatch moving = db.table(role, "dbtable=u", "gentle=true");
      moving.backfill("mark").into("v").compute(rows -> rows.selectExpr("n", "-1 AS v")).run();
      assertThat(moving.archive("move", dir + "-archive").where("v = -1").run().rows())
          .isEqualTo(102);
      assertEachOnce(spark().read().parquet(dir + "-archive"), 102);

      Report refreshed = database.export(dir);
      assertThat(refreshed.notes())
          .singleElement()
          .asString()
          .contains("cannot run the pg_control_* functions");
      assertThat(Exports.summary(refreshed)).containsExactly("t WRITTEN 102 102");
      assertThat(database.verify(dir).equal()).isTrue();
      if (Lake.available()) {
        Database synced = Lake.bare(db, role).include("t");
        synced.sync(Lake.ICEBERG.namespace(db));
        db.run("DELETE FROM t WHERE n = 1");
        assertThat(synced.sync(Lake.ICEBERG.namespace(db)).tables())
            .extracting(Report.Table::state)
            .containsExactly(Report.State.MERGED);
      }

      // Another server has a database of the same name and oid.
      try (Cluster other = new Cluster(directory.resolve("other"));
          Schema twin = new Schema(other.url())) {
        String same = db.name() + ".t";
        twin.run(
            "CREATE SCHEMA %1$s; GRANT USAGE ON SCHEMA %1$s TO PUBLIC; CREATE TABLE %1$s.t (n int)"
                .formatted(db.name()));
        String plain = twin.role("pw");
        twin.run(
            "GRANT SELECT ON " + same + " TO PUBLIC",
            "REVOKE EXECUTE ON FUNCTION " + db.column(FUNCTIONS).get(0) + " FROM PUBLIC");
        assertThat(failure(() -> Exports.bare(twin, plain).include(same).export(dir)))
            .contains("is ahead of this server");
      }

      // Without a timeline, nothing shows that the standby has the primary's history.
      db.run("CREATE UNLOGGED TABLE scratch (n int)", "GRANT SELECT ON scratch TO PUBLIC");
      primary.awaitReplay(standby);
      String onStandby = role.replace(":" + primary.port(), ":" + standby.port());
      assertThat(db.read(onStandby, "changedSince=" + token).count())
          .isEqualTo(db.number("SELECT count(*) FROM t"));
      assertThat(failure(() -> Exports.bare(db, onStandby).include("scratch").dryRun(dir + "2")))
          .contains(".scratch is unlogged");
    }
  }
}
