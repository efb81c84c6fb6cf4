package dev.eachbatch.it.plan.branch;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Locks;
import dev.eachbatch.it.fixture.Schema;
import java.sql.Connection;
import java.sql.SQLException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A statement leaves out the partitions that it does not need, and no others. */
class PruningIT extends InSchema {
  private void threeDays() {
    db.run(
        """
        CREATE TABLE t (n int, date date, v int, PRIMARY KEY (n, date)) PARTITION BY LIST (date);
        CREATE TABLE t1 PARTITION OF t FOR VALUES IN ('2020-01-01');
        CREATE TABLE t2 PARTITION OF t FOR VALUES IN ('2020-01-02');
        CREATE TABLE t3 PARTITION OF t FOR VALUES IN ('2020-01-03');
        INSERT INTO t SELECT g, date '2020-01-01' + (g - 1) / 10 FROM generate_series(1, 30) g""");
  }

  @Test
  void aSubquerysConditionsAreItsOwn() {
    threeDays();
    db.run("CREATE TABLE holds AS SELECT 30 AS n, date '2020-01-01' AS date");
    String where = "(SELECT count(*) = 0 FROM holds h WHERE h.n = t.n AND date = '2020-01-01')";
    assertEachOnce(db.read("where=" + where), 29);
    assertThat(db.table("where=" + where).count().run().count()).isEqualTo(29);
    assertThat(db.table().backfill("set").set("v = 1").where(where).run().rows()).isEqualTo(29);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "date < '2020-01-03'",
        "n BETWEEN 0 AND 99 AND date BETWEEN '2020-01-01' AND '2020-01-02' AND v IS NULL",
        "date < date '2020-01-01' + interval '2 days'"
      })
  void aLockedLeafThatIsPrunedBlocksNothing(String where) throws SQLException {
    threeDays();
    try (Connection ddl = db.connect()) {
      Schema.column(ddl, "BEGIN; LOCK t3");
      assertEachOnce(db.read("where=" + where), 20);
    }
  }

  @Test
  void aHashOfADomain() {
    db.run(
        """
        CREATE DOMAIN id AS int CHECK (VALUE > 0);
        CREATE TABLE t (n id PRIMARY KEY) PARTITION BY HASH (n);
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO t SELECT generate_series(1, 30)""");
    assertThat(numbers(db.read().where("n IN (-1, 7)"))).containsExactly(7L);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void fewLocksByYearAndMonth(boolean twoLevels) throws Exception {
    db.run(
        "CREATE TABLE t (n int, y int, m int, v int, PRIMARY KEY (n, y, m)) PARTITION BY RANGE "
            + (twoLevels ? "(y)" : "(y, m)"));
    for (int y = 0; y < 40; y++) {
      db.run(
          (twoLevels
                  ? """
                  CREATE TABLE y%1$d PARTITION OF t FOR VALUES FROM (%1$d) TO (%1$d + 1) PARTITION BY LIST (m);
                  CREATE TABLE a%1$d PARTITION OF y%1$d FOR VALUES IN (1);
                  CREATE TABLE b%1$d PARTITION OF y%1$d FOR VALUES IN (2)"""
                  : """
                  CREATE TABLE a%1$d PARTITION OF t FOR VALUES FROM (%1$d, 1) TO (%1$d, 2);
                  CREATE TABLE b%1$d PARTITION OF t FOR VALUES FROM (%1$d, 2) TO (%1$d, 3)""")
              .formatted(y));
    }
    db.run(
        "CREATE INDEX ON t (y); CREATE INDEX ON t (m)",
        "INSERT INTO t SELECT g, g % 40, 1 + g / 500 % 2 FROM generate_series(1, 1000) g");
    Runnable work =
        () -> {
          assertEachOnce(db.read(), 1000);
          assertThat(db.table().backfill("set").set("v = 1").run().rows()).isEqualTo(1000);
        };
    assertThat(Locks.mostDuring(db, work)).isBetween(1L, 300L);
  }
}
