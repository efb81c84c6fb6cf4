package dev.eachbatch.it.torture;

import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Seeds;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.time.Duration;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Changes rows in every way, while other connections move money and change the catalog. A change
 * adds {@link #MARK} to balances, so each row shows how often it was changed, and their sum whether
 * a transfer was overwritten.
 */
class ChangeTortureIT {
  private static final int MARK = 1_000_000;
  private static final String MARKS = "round(balance / %d.0)".formatted(MARK);

  private enum Way {
    BACKFILL,
    UPDATE,
    MERGE,
    DELETE,
    ATOMIC_INSERT,
    COMPUTE,
    ARCHIVE;

    boolean backfills() {
      return this == BACKFILL || this == COMPUTE || this == ARCHIVE;
    }

    boolean deletes() {
      return this == DELETE || this == ARCHIVE;
    }
  }

  @TempDir Path directory;

  private final Set<Way> succeeded = EnumSet.noneOf(Way.class);

  @Test
  void everyChangeHappensOnceOrNamesItsCause() throws Exception {
    try {
      for (long seed : Seeds.of(6, 2)) {
        try (Schema db = new Schema()) {
          runCase(db, seed);
        }
      }
    } finally {
      SparkSession.setActiveSession(spark());
    }
    assertThat(succeeded)
        .containsAll(Stream.of(Way.values()).filter(ChangeTortureIT::supported).toList());
  }

  /** The ways that need the catalog do not work on Spark 3. */
  private static boolean supported(Way way) {
    return way.backfills() || way == Way.ATOMIC_INSERT || !spark().version().startsWith("3.");
  }

  private void runCase(Schema db, long seed) throws Exception {
    Random random = new Random(seed);
    List<Bank.Shape> shapes = List.of(Bank.Shape.values());
    Bank bank = new Bank(db, shapes.get(Math.floorMod(seed, shapes.size())));
    bank.create();
    Migrations migrations = new Migrations(bank, new Random(random.nextLong()));
    SparkSession session = spark().newSession();
    SparkSession.setActiveSession(session);
    session.conf().set("spark.sql.catalog.pg", "dev.eachbatch.spark.EachBatchCatalog");
    session.conf().set("spark.sql.catalog.pg.url", db.url());
    for (int round = 0; round < 2 * Way.values().length; round++) {
      Way way = Way.values()[round % Way.values().length];
      boolean refused = way != Way.BACKFILL && bank.shape() == Bank.Shape.INHERITED;
      if (!supported(way) || (way.backfills() && (refused || !bank.shape().findsIds()))) {
        continue;
      }
      Migrations.Change change = way == Way.ATOMIC_INSERT ? migrations.ofLog() : migrations.next();
      // No transfer touches the rows that are deleted, so the balances still add up.
      String chosen =
          way.deletes()
              ? "id > %d AND id %% 2 = 1".formatted(Bank.ROWS)
              : "id <= %d AND id %% %d = 1".formatted(Bank.ROWS, way.backfills() ? 2 : 200);
      String dir = directory.resolve(db.name() + round).toString();
      long delay = random.nextInt(500);
      long logged = db.number("SELECT count(*) FROM log");
      // Each way has no migration until it has worked once, so a way that always fails cannot blame
      // one.
      boolean quiet = round < Way.values().length && !succeeded.contains(way);
      Throwable thrown;
      boolean changed;
      try (Connection migrator = db.connect();
          Background unused =
              new Background(
                  db,
                  (connection, own) -> {
                    Bank.attempt(connection, Bank.transfer(own));
                    LockSupport.parkNanos(Duration.ofMillis(10).toNanos());
                  })) {
        CompletableFuture<Boolean> migrated =
            CompletableFuture.supplyAsync(
                () -> !quiet && Bank.attempt(migrator, "BEGIN; " + change.sql() + "; COMMIT"),
                CompletableFuture.delayedExecutor(delay, TimeUnit.MILLISECONDS));
        thrown = catchThrowable(() -> run(db, session, way, chosen, dir));
        changed = migrated.get();
      }
      String story =
          "%s of %s, with %s. Replay with -Dit.test=ChangeTortureIT -Dseed=%d"
              .formatted(way, bank.shape(), change, seed);
      if (changed) {
        db.run(change.afterward());
      }
      if (way == Way.ARCHIVE) {
        judgeArchive(db, chosen, dir, story);
      }
      if (way.deletes()) {
        judgeDelete(db, way, chosen, thrown, story);
      } else {
        judge(db, way, chosen, thrown, story);
      }
      assertThat(db.number("SELECT count(*) FROM log") - logged)
          .as(story)
          .isEqualTo(way == Way.ATOMIC_INSERT ? 500 : 0);
      db.run("UPDATE t SET balance = balance - %d * %s".formatted(MARK, MARKS));
    }
  }

  private static void run(Schema db, SparkSession session, Way way, String chosen, String dir) {
    String table = "pg." + db.name() + ".t";
    switch (way) {
      case BACKFILL ->
          db.table("key=id", "batchRows=100", "batchPause=40ms")
              .backfill("mark")
              .restart()
              .set("balance = balance + " + MARK)
              .where(chosen)
              .run();
      case COMPUTE ->
          db.table("key=id", "batchRows=100", "batchPause=40ms")
              .backfill("mark")
              .restart()
              .select("balance")
              .into("balance")
              .compute(rows -> rows.selectExpr("id", "balance + %d AS balance".formatted(MARK)))
              .where(chosen)
              .run();
      case ARCHIVE ->
          db.table("key=id", "batchRows=2", "batchPause=40ms", "numPartitions=1")
              .archive("move", dir)
              .restart()
              .indexWhere("id > " + Bank.ROWS)
              .where(chosen)
              .run();
      case UPDATE ->
          session.sql(
              "UPDATE %s SET balance = balance + %d WHERE %s".formatted(table, MARK, chosen));
      case MERGE ->
          session.sql(
              "MERGE INTO %s t USING (SELECT * FROM range(9999) WHERE %s) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET balance = balance + %d"
                  .formatted(table, chosen, MARK));
      case DELETE -> session.sql("DELETE FROM %s WHERE %s".formatted(table, chosen));
      case ATOMIC_INSERT ->
          session
              .range(500)
              .selectExpr("now() AS at")
              .write()
              .format("eachbatch")
              .options(db.options("dbtable=log", "atomic=true", "batchRows=50", "batchPause=40ms"))
              .mode("append")
              .save();
    }
  }

  private void judge(Schema db, Way way, String chosen, Throwable thrown, String story) {
    assertThat(db.number("SELECT sum(balance) % " + MARK + " FROM t")).as(story).isZero();
    assertThat(
            db.number(
                "SELECT count(*) FROM t WHERE %s NOT IN (0, (%s)::int)".formatted(MARKS, chosen)))
        .as(story)
        .isZero();
    long marked = db.number("SELECT sum(%s) FROM t".formatted(MARKS));
    if (thrown == null) {
      succeeded.add(way);
      assertThat(marked)
          .as(story)
          .isEqualTo(
              way == Way.ATOMIC_INSERT ? 0 : db.number("SELECT count(*) FROM t WHERE " + chosen));
      return;
    }
    assertNamesAChange(thrown, story);
    assertThat(marked)
        .as(story)
        .isEqualTo(way.backfills() ? db.table().backfill("mark").status().rows() : 0);
  }

  /** However the archive has ended, each chosen row is in the table or in the folder. */
  private static void judgeArchive(Schema db, String chosen, String dir, String story) {
    List<String> found =
        new ArrayList<>(db.column("SELECT concat(id, ' | ', tag) FROM t WHERE " + chosen));
    if (Files.exists(Path.of(dir))) {
      found.addAll(lines(spark().read().parquet(dir).select("id", "tag")));
    }
    assertThat(found)
        .as(story)
        .containsExactlyInAnyOrderElementsOf(
            db.column(
                "SELECT concat(id, ' | ', 7 * id) FROM generate_series(1, %d) id WHERE %s"
                    .formatted(Bank.ROWS + Bank.MOVERS, chosen)));
  }

  /** Checks a DELETE or an archive, and puts its rows back for the next round. */
  private void judgeDelete(Schema db, Way way, String chosen, Throwable thrown, String story) {
    assertThat(db.number("SELECT count(*) FROM t WHERE NOT (" + chosen + ")"))
        .as(story)
        .isEqualTo(Bank.ROWS + Bank.MOVERS / 2);
    assertThat(db.number("SELECT sum(balance) FROM t")).as(story).isZero();
    if (thrown == null) {
      succeeded.add(way);
      assertThat(db.number("SELECT count(*) FROM t WHERE " + chosen)).as(story).isZero();
    } else {
      assertNamesAChange(thrown, story);
    }
    db.run(
        "INSERT INTO t (id, tag, mirror, balance, place, shifted) SELECT id, 7 * id, -7 * id, 0, id, 7 * id FROM generate_series(1, %d) id WHERE %s AND id NOT IN (SELECT t.id FROM t)"
            .formatted(Bank.ROWS + Bank.MOVERS, chosen));
  }

  private static void assertNamesAChange(Throwable thrown, String story) {
    EachBatchException error = ExceptionUtils.throwableOfType(thrown, EachBatchException.class);
    if (error == null
        || !(error.kind() == EachBatchException.Kind.CHANGED
            || error.getMessage().matches(".*(not the table that it began on|index).*"))) {
      throw new AssertionError(story, thrown);
    }
  }
}
