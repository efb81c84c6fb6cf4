package dev.eachbatch.it.write;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.SoftAssertions.assertSoftly;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.it.fixture.Database;
import dev.eachbatch.it.fixture.Forked;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Sparks;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.spark.ExceptionFailure;
import org.apache.spark.SparkException;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests what becomes of a write whose task fails. */
class WriteAttemptsIT extends InSchema {
  /** Writes the keys 1 to {@code last}, ten to a batch. */
  private static void write(Schema db, String operation, int last) {
    spark()
        .sql("SELECT id AS n, 1 AS v FROM range(1, %d + 1)".formatted(last))
        .write()
        .format("eachbatch")
        .options(
            db.options(
                "operation=" + operation, "onMissingRow=fail", "batchRows=10", "numPartitions=1"))
        .mode("append")
        .save();
  }

  @Test
  void theTaskFailsAndTheCallerGetsItsError() {
    db.numbers(1);
    AtomicInteger failed = new AtomicInteger();
    SparkListener listener =
        new SparkListener() {
          @Override
          public void onTaskEnd(SparkListenerTaskEnd end) {
            failed.addAndGet(end.reason() instanceof ExceptionFailure ? 1 : 0);
          }
        };
    spark().sparkContext().addSparkListener(listener);
    try {
      assertThatThrownBy(() -> write(db, "insert", 1))
          .isInstanceOf(
              spark().version().startsWith("3.") ? SparkException.class : EachBatchException.class)
          .hasMessageContaining("duplicate key");
      await("Spark has seen the task fail", () -> failed.get() == 1);
    } finally {
      spark().sparkContext().removeSparkListener(listener);
    }
  }

  @Test
  void aStreamsNextMicroBatchIsNoRetry(@TempDir Path directory) throws Exception {
    db.numbers(30);
    db.run("CREATE TABLE copy (v int, n int)");
    spark()
        .readStream()
        .format("eachbatch")
        .options(db.options("maxRowsPerTrigger=20"))
        .load()
        .writeStream()
        .format("eachbatch")
        .options(db.options("dbtable=copy", "numPartitions=1"))
        .trigger(Trigger.AvailableNow())
        .option("checkpointLocation", directory.toString())
        .start()
        .awaitTermination();
    Sparks.assertEachOnce(db.read("dbtable=copy").select("n"), 30);
  }

  @Test
  void sparkTriesAgainAndNothingIsInsertedTwice(@TempDir Path directory) throws Exception {
    Forked.finish(Forked.start(directory, Driver.class, "1g", Map.of(), Database.url()), directory);
  }

  /** Runs in a JVM of its own, since the shared Spark tries each task only once. */
  public static final class Driver {
    private static Schema db;

    public static void main(String[] arguments) throws Exception {
      try (SparkSession spark = Sparks.builder("local[2,3]").getOrCreate();
          Schema schema = new Schema(arguments[0])) {
        db = schema;
        db.run(
            """
            CREATE FUNCTION once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
              IF nextval('seen') = TG_ARGV[0]::int THEN RAISE 'not this time'; END IF;
              RETURN NULL;
            END $$""");
        assertSoftly(
            softly -> {
              softly.check(() -> succeeds("update", 30, 15, "30 30"));
              softly.check(() -> succeeds("upsert", 20, 15, "30 30"));
              softly.check(() -> succeeds("delete", 30, 15, "0"));
              softly.check(() -> succeeds("insert", 0, 5, "30 30"));
              softly.check(() -> fails("insert", 0, 15, "not this time", "10 10"));
              softly.check(Driver::stagesOnce);
              // A retry passes over the rows that it has deleted itself, and over no others.
              softly.check(() -> fails("delete", 25, 15, "no row has the key 26", "5 0"));
            });
        assertThat(spark.sparkContext().isStopped()).isFalse();
      }
    }

    /** The first attempt at each partition fails after it has staged some batches. */
    private static void stagesOnce() {
      prepare("insert", 3, 0);
      spark()
          .range(1, 61, 1, 2)
          .map(
              (MapFunction<Long, Long>)
                  n -> {
                    if (n % 30 == 25 && TaskContext.get().attemptNumber() == 0) {
                      throw new IllegalStateException("not this time");
                    }
                    return n;
                  },
              Encoders.LONG())
          .toDF("n")
          .write()
          .format("eachbatch")
          .options(db.options("batchRows=10"))
          .mode("overwrite")
          .save();
      assertLeft("60 0");
    }

    private static void succeeds(String operation, int rows, int failing, String left) {
      prepare(operation, rows, failing);
      assertThatCode(() -> write(db, operation, 30)).as(operation).doesNotThrowAnyException();
      assertLeft(left);
    }

    private static void fails(String operation, int rows, int failing, String error, String left) {
      prepare(operation, rows, failing);
      assertThat(failure(() -> write(db, operation, 30))).contains(error);
      assertLeft(left);
    }

    /**
     * Makes a table in which the change of one row fails, once. No index keeps an insert from
     * repeating itself.
     */
    private static void prepare(String operation, int rows, int failing) {
      db.run("DROP TABLE IF EXISTS t; DROP SEQUENCE IF EXISTS seen; CREATE SEQUENCE seen");
      db.numbers(rows);
      if (operation.equals("insert")) {
        db.run("ALTER TABLE t DROP CONSTRAINT t_pkey");
      }
      db.run(
          "CREATE TRIGGER once AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION once(%d)"
              .formatted(failing));
    }

    private static void assertLeft(String countAndSum) {
      assertThat(db.column("SELECT concat_ws(' ', count(*), sum(v)) FROM t"))
          .containsExactly(countAndSum);
    }
  }
}
