package dev.eachbatch.it.backfill;

import static org.apache.spark.sql.functions.expr;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.EachBatch;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.KeyShape;
import dev.eachbatch.it.fixture.Schema;
import java.time.Duration;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/**
 * A computed backfill of a {@link KeyShape}'s table, and an application that edits its rows. An
 * edit keeps a right result right and a wrong one wrong, so no stale result can be covered up.
 */
public final class EditedRows {
  private EditedRows() {}

  /** The function gives result. The column times counts how often the row is set. */
  public static Backfill backfill(EachBatch table, Function<Dataset<Row>, Dataset<Row>> function) {
    return table
        .backfill("fill")
        .where("result IS DISTINCT FROM -1")
        .select("body", "times")
        .into("result", "times")
        .compute(rows -> function.apply(rows).withColumn("times", expr("times + 1")));
  }

  /** The application also sets some results to -1 itself, and marks those rows in other. */
  public static Background edits(Schema db, int rows, boolean moves) {
    return new Background(
        db,
        (connection, random) -> {
          String change =
              switch (random.nextInt(moves ? 12 : 10)) {
                case 0 -> "result = -1, other = -1";
                case 1, 2 -> "other = coalesce(other, 1)";
                case 10, 11 -> "day = (day + 3) % " + KeyShape.DAYS;
                default ->
                    "body = body + 1, result = CASE result WHEN -1 THEN -1 ELSE result + 7 END";
              };
          Schema.column(
              connection,
              "UPDATE t SET %s WHERE n = %d".formatted(change, 1 + random.nextInt(rows)));
          LockSupport.parkNanos(Duration.ofMillis(1).toNanos());
        });
  }

  public static void assertRight(Schema db, Backfill backfill) {
    assertThat(backfill.status().state())
        .isIn(BackfillStatus.State.DONE, BackfillStatus.State.DONE_WITH_FAILURES);
    assertThat(db.column("SELECT t FROM t WHERE other = -1 AND result <> -1"))
        .as("overwritten edits")
        .isEmpty();
    assertThat(db.column("SELECT t FROM t WHERE result NOT IN (-1, 7 * body)"))
        .as("stale results")
        .isEmpty();
    assertThat(db.column("SELECT t FROM t WHERE times > 1"))
        .as("rows that were set twice")
        .isEmpty();
    assertThat(db.number("SELECT sum(times) FROM t")).isEqualTo(backfill.status().rows());
    assertThat(backfill.failures().stream().flatMap(failure -> failure.key().stream()).toList())
        .as("the keys that are set aside")
        .hasSizeLessThan(200)
        .containsAll(db.column("SELECT n FROM t WHERE result IS NULL"));
  }
}
