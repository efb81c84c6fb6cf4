package dev.eachbatch.it.torture;

import dev.eachbatch.it.fixture.Schema;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Random;

/**
 * The tables of one torture case, and the invariants that every transaction keeps.
 *
 * <p>In the table t, the rows 1 to {@link #ROWS} keep their id, and {@link #MOVERS} more move among
 * higher ids. A row's tag is 7 times its first id, its mirror is the negated tag, and the balances
 * add up to 0. The view v shows the same rows indirectly. The table log only grows.
 */
record Bank(Schema db, Shape shape) {
  static final int ROWS = 2000;
  static final int MOVERS = 20;

  /** The first rows have a place from 1 to this number, and all others have a higher one. */
  static final int FRONT = 60;

  static final String COLUMNS =
      "id int NOT NULL, tag int, mirror int, balance int, place int NOT NULL, shifted int";

  enum Shape {
    PLAIN,
    PARTITIONED,
    INHERITED,
    NO_INDEX,
    ONLY_A_MOVING_KEY,
    /** This shape has more indexes than one statement may lock, so it is read by partition. */
    CROWDED;

    boolean partitioned() {
      return this == PARTITIONED || this == CROWDED;
    }

    boolean hasLeaves() {
      return partitioned() || this == INHERITED;
    }

    boolean findsIds() {
      return hasLeaves() || this == PLAIN;
    }
  }

  void create() {
    db.run(
        "CREATE TABLE t ("
            + COLUMNS
            + ")"
            + (shape.partitioned() ? " PARTITION BY RANGE (id)" : ""));
    for (int leaf = 0; shape.hasLeaves() && leaf < 3; leaf++) {
      db.run(
          "CREATE TABLE t%d (%s, PRIMARY KEY (id)); CREATE INDEX ON t%1$d (place)"
              .formatted(leaf, COLUMNS),
          "CREATE TABLE spare%d (LIKE t%1$d INCLUDING ALL)".formatted(leaf),
          attach("t" + leaf, leaf));
    }
    String rows =
        "SELECT g, 7 * g, -7 * g, 0, g, 7 * g FROM generate_series(1, %d) g"
            .formatted(ROWS + MOVERS);
    if (shape == Shape.INHERITED) {
      for (int leaf = 0; leaf < 3; leaf++) {
        db.run("INSERT INTO t%d %s WHERE least(g / 700, 2) = %1$d".formatted(leaf, rows));
      }
    } else {
      db.run("INSERT INTO t " + rows);
    }
    if (shape == Shape.PLAIN || shape.partitioned()) {
      db.run("ALTER TABLE t ADD PRIMARY KEY (id)");
    }
    if (shape != Shape.NO_INDEX && shape != Shape.INHERITED) {
      db.run("CREATE INDEX ON t (place)");
    }
    if (shape == Shape.CROWDED) {
      db.run("CREATE INDEX ON t (mirror) WHERE id < 0;".repeat(85));
    }
    db.run(
        view(0),
        """
        CREATE TABLE log (id serial PRIMARY KEY, at timestamptz(2) NOT NULL DEFAULT now()) PARTITION BY HASH (id);
        CREATE TABLE log0 PARTITION OF log FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE log1 PARTITION OF log FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE INDEX ON log (at, id);
        INSERT INTO log SELECT FROM generate_series(1, 500);
        ANALYZE t, log""");
  }

  /** Defines the view, which is right as long as shifted equals tag plus the shift. */
  static String view(int shift) {
    return "CREATE OR REPLACE VIEW v AS SELECT id, shifted - %d AS tag, balance FROM t"
        .formatted(shift);
  }

  String attach(String table, int leaf) {
    return shape.partitioned()
        ? "ALTER TABLE t ATTACH PARTITION %s FOR VALUES FROM (%d) TO (%s)"
            .formatted(table, leaf * 700, leaf == 2 ? "MAXVALUE" : leaf * 700 + 700)
        : "ALTER TABLE " + table + " INHERIT t";
  }

  String detach(String table) {
    return shape.partitioned()
        ? "ALTER TABLE t DETACH PARTITION " + table
        : "ALTER TABLE " + table + " NO INHERIT t";
  }

  /** Returns a random application transaction on the table t. */
  static String traffic(Random random) {
    return switch (random.nextInt(4)) {
      case 0 ->
          "UPDATE t SET id = %d WHERE tag = %d"
              .formatted(
                  ROWS + MOVERS + 1 + random.nextInt(1_000_000),
                  7 * (ROWS + 1 + random.nextInt(MOVERS)));
      case 1 ->
          "UPDATE t SET place = CASE WHEN id <= %1$d THEN 1 + (place + %2$d) %% %1$d ELSE %1$d + 1 + (place + %2$d) %% 5000 END WHERE id %% 40 = %3$d"
              .formatted(FRONT, random.nextInt(5000), random.nextInt(40));
      default -> transfer(random);
    };
  }

  /** Returns a transfer between two rows, which keeps the sum of the balances. */
  static String transfer(Random random) {
    int from = 1 + random.nextInt(ROWS / 2);
    return """
          BEGIN; SAVEPOINT a; UPDATE t SET balance = balance - 50 WHERE id = %1$d;
          SAVEPOINT b; DELETE FROM t WHERE id = %2$d; ROLLBACK TO b;
          SELECT pg_sleep(0.00%3$d); UPDATE t SET balance = balance + 50 WHERE id = %2$d; %4$s"""
        .formatted(
            from,
            from + ROWS / 2,
            random.nextInt(10),
            random.nextInt(8) == 0 ? "ROLLBACK" : "COMMIT");
  }

  /** Returns a transaction that appends to the log, and may commit after a later one. */
  static String entry(Random random) {
    return "BEGIN; INSERT INTO log DEFAULT VALUES; SELECT pg_sleep(0.0%d); COMMIT"
        .formatted(random.nextInt(3));
  }

  /** Runs a transaction, which may lose a deadlock or draw an id that is taken. */
  static boolean attempt(Connection connection, String sql) {
    try {
      Schema.column(connection, sql);
      return true;
    } catch (IllegalStateException e) {
      if (!((SQLException) e.getCause()).getSQLState().matches("40P01|23505")) {
        throw e;
      }
      Schema.column(connection, "ROLLBACK");
      return false;
    }
  }
}
