package dev.eachbatch.it.postgres.connection;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.Schema;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Servers that are not, for the moment, the one that was asked for. */
class FailoverIT {
  @TempDir Path directory;

  @Test
  void aWriteAndABackfillWaitOutADemotedPrimary() throws Exception {
    try (Cluster server = new Cluster(directory.resolve("data"));
        Schema db = new Schema(server.url())) {
      db.numbers(10);
      db.run("CREATE TABLE u (LIKE t INCLUDING ALL)");
      CompletableFuture<?> both;
      try (Gate gate = new Gate(db)) {
        db.run("ALTER TABLE u ADD CHECK (gate())");
        both =
            CompletableFuture.allOf(
                CompletableFuture.runAsync(
                    () ->
                        db.table("numPartitions=1", Gate.at(5))
                            .backfill("b")
                            .set("v = v + 1")
                            .run(),
                    task -> new Thread(task).start()),
                CompletableFuture.runAsync(
                    () ->
                        spark()
                            .range(10)
                            .toDF("n")
                            .write()
                            .format("eachbatch")
                            .options(db.options("dbtable=u", "numPartitions=1"))
                            .mode("append")
                            .save(),
                    task -> new Thread(task).start()));
        Schema.await("both are writing", () -> db.backends(Gate.WAITING) == 2);
        server.restart(data -> Files.createFile(data.resolve("standby.signal")));
        gate.open();
      }
      try (Connection admin = db.connect()) {

        long sessions = sessions(admin);
        Schema.await(
            "they have been turned away", () -> both.isDone() || sessions(admin) >= sessions + 3);
        Schema.column(admin, "SELECT pg_promote()");
        both.get();
        assertThat(Schema.column(admin, "SELECT (SELECT sum(v) FROM t) || ' ' || count(*) FROM u"))
            .containsExactly("10 10");
      }
    }
  }

  private static long sessions(Connection admin) {
    return Long.parseLong(
        Schema.column(admin, "SELECT sum(sessions) FROM pg_stat_database").get(0));
  }

  @Test
  void aLoginThatIsRefusedWithAnInternalErrorIsTriedAgain() throws Exception {
    try (Cluster server = new Cluster(directory.resolve("data"));
        Schema db = new Schema(server.url())) {
      assumeTrue(db.number("SHOW server_version_num") >= 170000, "needs a trigger on login");
      db.numbers(10);
      db.run(
          """
          CREATE SEQUENCE public.logins;
          CREATE FUNCTION crowded() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            IF current_setting('application_name') LIKE 'eachbatch%' AND nextval('public.logins') % 2 = 1 THEN
              RAISE 'Max client connections reached' USING ERRCODE = 'XX000';
            END IF;
          END $$;
          CREATE EVENT TRIGGER crowded ON login EXECUTE FUNCTION crowded()""");
      assertEachOnce(db.read(), 10);
      assertThat(db.number("SELECT last_value FROM public.logins")).isGreaterThan(1);

      db.run("DROP EVENT TRIGGER crowded");
      String reader = db.role("pw");
      db.run("ALTER ROLE " + db.name() + "_reader SET default_transaction_read_only = on");
      assertThat(failure(() -> db.read(reader + "&target_session_attrs=standby")))
          .contains("found a primary");
      db.run("GRANT SELECT ON t TO " + db.name() + "_reader");
      assertEachOnce(db.read(reader + "&target_session_attrs=primary"), 10);
    }
  }
}
