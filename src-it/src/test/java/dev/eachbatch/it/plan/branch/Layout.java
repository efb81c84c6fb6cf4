package dev.eachbatch.it.plan.branch;

import dev.eachbatch.it.fixture.Schema;
import java.util.List;

/** One way to cut a table of the columns a, b and s into partitions that take every row. */
enum Layout {
  RANGE(
      "RANGE (a)",
      "FROM (MINVALUE) TO (-5)",
      "FROM (-5) TO (0)",
      "FROM (3) TO (4)",
      "FROM (4) TO (9)",
      ""),
  TWO_COLUMNS(
      "RANGE (a, b)",
      "FROM (-5, MINVALUE) TO (0, 2)",
      "FROM (0, 2) TO (0, MAXVALUE)",
      "FROM (2, 1) TO (MAXVALUE, MAXVALUE)",
      ""),
  COLLATED("RANGE (s COLLATE \"und-x-icu\")", "FROM ('a') TO ('B,')", "FROM ('B,') TO ('d')", ""),
  EXPRESSION("RANGE ((a + b))", "FROM (-3) TO (1)", "FROM (1) TO (6)", ""),
  LIST("LIST (s)", "IN ('a''', 'B,')", "IN (NULL, 'c)')", "IN ('NULL')", ""),
  ONLY_NULL("LIST (b)", "IN (NULL)", "IN (0, 3)", "IN (1)", ""),
  HASH(
      "HASH (a)",
      "WITH (MODULUS 2, REMAINDER 0)",
      "WITH (MODULUS 4, REMAINDER 1)",
      "WITH (MODULUS 4, REMAINDER 3)");

  static final int ROWS = 600;
  private static final String FILL =
      """
      INSERT INTO t SELECT g, nullif(g %% 23 - 10, 7), nullif(g %% 5, 4), (ARRAY['a''', 'B,', 'c)', 'NULL', 'b', 'z'])[g %% 7]
      FROM generate_series(1, %d) g""";

  private final String by;
  private final String bounds;

  /** An empty bound stands for the default partition. */
  Layout(String by, String... bounds) {
    this.by = by;
    this.bounds = String.join("\n", bounds);
  }

  /** Makes the table t with these layouts, each below the one before, and that many indexes. */
  static void create(Schema db, List<Layout> levels, int indexes) {
    db.run(
        "CREATE TABLE t (n int NOT NULL, a int, b int, s text) PARTITION BY " + levels.get(0).by);
    cut(db, "t", levels);
    db.run("CREATE INDEX ON t (n);".repeat(indexes), FILL.formatted(ROWS), "ANALYZE t");
  }

  private static void cut(Schema db, String table, List<Layout> levels) {
    String[] bounds = levels.get(0).bounds.split("\n", -1);
    for (int i = 0; i < bounds.length; i++) {
      boolean deeper = levels.size() > 1 && i != 1;
      db.run(
          "CREATE TABLE %1$s_%2$d PARTITION OF %1$s %3$s %4$s"
              .formatted(
                  table,
                  i,
                  bounds[i].isEmpty() ? "DEFAULT" : "FOR VALUES " + bounds[i],
                  deeper ? "PARTITION BY " + levels.get(1).by : ""));
      if (deeper) {
        cut(db, table + "_" + i, levels.subList(1, levels.size()));
      }
    }
  }
}
