package dev.eachbatch.it.postgres.connection;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Logs;
import dev.eachbatch.it.fixture.StallingProxy;
import java.io.IOException;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;

/** What a small table costs, and which connections are used again. */
class ReuseIT extends InSchema {
  private static final String WHO =
      "query=SELECT concat_ws(' ', current_user, current_setting('app.tenant', true))";

  @Test
  void aLoopOverSmallTablesLogsInSeldomAndSaysLittle() throws IOException {
    int tables = 10;
    for (int i = 0; i < tables; i++) {
      db.run(
          "CREATE TABLE t%d (n int PRIMARY KEY, s text); INSERT INTO t%1$d SELECT generate_series(1, 50)"
              .formatted(i));
    }
    assertEachOnce(db.read("dbtable=t0"), 50);
    try (StallingProxy proxy = new StallingProxy(db.url())) {
      Cost.reset(db);
      for (int i = 0; i < tables; i++) {
        assertEachOnce(db.read(proxy.option(), "dbtable=t" + i), 50);
      }
      assertThat(Cost.calls(db, "")).isLessThanOrEqualTo(30L * tables);
      assertThat(proxy.logins()).isLessThan(tables);
      await("no connection is left", () -> db.backends("true") == 0);
    }
  }

  @Test
  void neitherALoginNorItsStateGoesToAnotherRead() {
    String role = db.role("pw");
    String owner = db.column("SELECT current_user").get(0);
    assertThat(
            lines(db.read(WHO, "sessionInitStatement=SELECT set_config('app.tenant', '7', false)")))
        .containsExactly(owner + " 7");
    assertThat(lines(db.read(WHO))).containsExactly(owner);
    assertThat(lines(db.read(WHO, role))).containsExactly(db.name() + "_reader");
    assertThat(lines(db.read(WHO))).containsExactly(owner);
  }

  @Test
  void anIdleConnectionThatWasEndedCostsNoRetry() {
    db.numbers(10);
    Dataset<Row> rows = db.read();
    db.run(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name LIKE 'eachbatch%'");
    assertThat(Logs.during(() -> assertEachOnce(rows, 10))).doesNotContain("Trying again");
  }

  @Test
  void tasksLeaveTheSnapshotItsConnection() {
    db.numbers(1000);
    String role = db.role("pw");
    db.run(
        "GRANT SELECT ON t TO %1$s_reader; ALTER ROLE %1$s_reader CONNECTION LIMIT 1"
            .formatted(db.name()));
    assertEachOnce(db.read(role, "batchRows=100"), 1000);
    assertThat(failure(() -> db.read(role, "batchRows=100", "snapshot=true").count()))
        .contains("CONNECTION LIMIT of the role or the database is 1");
    db.run("ALTER ROLE %s_reader CONNECTION LIMIT 2".formatted(db.name()));
    assertEachOnce(db.read(role, "batchRows=100", "snapshot=true"), 1000);
  }

  @Test
  void whatAFunctionLeavesGoesToNoOtherRead() {
    String owner = db.column("SELECT current_user").get(0);
    lines(db.read("query=SELECT set_config('app.tenant', '7', false), pg_advisory_lock(7)::text"));
    assertThat(db.number("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")).isZero();
    assertThat(lines(db.read(WHO)).get(0).strip()).isEqualTo(owner);
  }

  @Test
  void idleConnectionsDoNotUseUpAConnectionLimit() {
    db.numbers(10);
    String role = db.role("pw");
    db.run(
        "GRANT SELECT ON t TO %1$s_reader; ALTER ROLE %1$s_reader CONNECTION LIMIT 1"
            .formatted(db.name()));
    for (int tenant = 0; tenant < 3; tenant++) {
      assertEachOnce(db.read(role, "sessionInitStatement=SET app.tenant = " + tenant), 10);
    }
  }
}
