package dev.eachbatch.it.plan.branch;

import static dev.eachbatch.it.fixture.Sparks.numbers;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.Schema;
import java.sql.SQLException;
import java.util.List;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.ShrinkingMode;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Whatever the partitions' bounds, going by them gives the rows that PostgreSQL gives. */
class LayoutsIT {
  private static final List<String> FILTERS =
      List.of(
          "true",
          "a = 3",
          "a IN (0, 1, -9)",
          "a < 0 AND b = 2",
          "a >= 0",
          "a IS NULL",
          "b IS NULL OR b = 1",
          "s = 'B,'",
          "s IS NULL",
          "s IN ('NULL', 'z')",
          "n < 200");

  /** Many indexes make a table of a dozen leaves too large to lock at once. */
  @Property(tries = 8, seed = "14", shrinking = ShrinkingMode.OFF)
  void everyRowOnce(
      @ForAll Layout top, @ForAll Layout below, @ForAll boolean granted, @ForAll Random random)
      throws SQLException {
    try (Schema db = new Schema()) {
      Layout.create(db, List.of(top, below), random.nextInt(4) == 0 ? 1 : 30);
      String role = db.role("pw");
      db.run(
          "GRANT SELECT ON %s TO %s_reader"
              .formatted(granted ? "ALL TABLES IN SCHEMA " + db.name() : "t", db.name()));
      for (int round = 0; round < 4; round++) {
        String filter = round == 0 ? "true" : FILTERS.get(random.nextInt(FILTERS.size()));
        List<Long> expected =
            db.column("SELECT n FROM t WHERE " + filter + " ORDER BY n").stream()
                .map(Long::valueOf)
                .toList();
        String size = "batchRows=" + (20 + random.nextInt(200));
        String way =
            List.of("strategy=index", "strategy=pages", "snapshot=true").get(random.nextInt(3));
        Dataset<Row> rows =
            random.nextBoolean()
                ? db.read(role, size, way, "numPartitions=2").where(filter)
                : db.read(role, size, way, "numPartitions=2", "where=" + filter);
        assertThat(numbers(rows).stream().sorted().toList())
            .as("%s, %s", way, filter)
            .isEqualTo(expected);
        assertThat(db.table(role, size, "where=" + filter).count().run().count())
            .as(filter)
            .isEqualTo(expected.size());
      }
    }
  }
}
