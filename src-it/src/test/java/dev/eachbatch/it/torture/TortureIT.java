package dev.eachbatch.it.torture;

import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Database;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Seeds;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import java.util.regex.Pattern;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Reads in every way, on a primary and on a standby, while other connections change the rows and
 * the catalog. Each outcome is the right answer, or an error that names a change that really was
 * made. A seed fixes the tables, the reads and the changes, but not how they interleave.
 */
class TortureIT {
  private static final String CAUSES =
      String.join(
          "|",
          "while the snapshot was in use",
          "type has changed since the read was planned",
          "was dropped or has changed its type",
          "key column \"\\w+\" has changed",
          "now needs a snapshot",
          "No index of \\S+ serves",
          "has been dropped, so each batch would scan",
          "changed while it was being described",
          "as the job began",
          "is a standby, and has no snapshot that is safe");

  private static final List<Bank.Shape> SHAPES = List.of(Bank.Shape.values());

  @TempDir Path directory;

  private final Map<String, Integer> outcomes = new TreeMap<>();
  private final Set<Migrations.Kind> changes = new TreeSet<>();
  private Cluster primary;
  private Cluster standby;

  @Test
  void everyAnswerIsRightOrNamesItsCause() throws Exception {
    String numbers = directory.resolve("numbers").toString();
    spark()
        .sql(
            "SELECT int(id) AS number, int(id <= %d) AS wanted FROM range(1, 500)"
                .formatted(Bank.FRONT))
        .write()
        .parquet(numbers);
    Dataset<Row> front = spark().read().parquet(numbers).where("wanted = 1").hint("broadcast");
    try (Cluster first = Cluster.logical(directory.resolve("primary"));
        Cluster second = first.standby(directory.resolve("standby"))) {
      primary = first;
      standby = second;
      configure(primary, "deadlock_timeout = '50ms'");
      configure(
          standby,
          "deadlock_timeout = '50ms'",
          "hot_standby_feedback = on",
          "max_standby_streaming_delay = '20s'");
      for (long seed : Seeds.of(8, 9)) {
        runCase(seed, front);
      }
    }
    System.out.println("Torture: " + outcomes + ", after " + changes);
    if (!Seeds.replaying()) {
      assertThat(changes).containsExactly(Migrations.Kind.values());
      for (Readings.Way way : Readings.Way.values()) {
        assertThat(outcomes).containsKey(way + " right");
      }
      for (String server : List.of("primary", "standby")) {
        assertThat(outcomes.get("right on the " + server))
            .isGreaterThan(outcomes.get("refused") / 2);
      }
      assertThat(outcomes.get("runtime filters")).isPositive();
      assertThat(outcomes.get("right despite a change")).isGreaterThan(outcomes.get("refused"));
    }
  }

  private void runCase(long seed, Dataset<Row> front) throws Exception {
    Random random = new Random(seed);
    try (Schema db = new Schema(primary.url())) {
      Bank bank = new Bank(db, SHAPES.get(Math.floorMod(seed, SHAPES.size())));
      bank.create();
      Migrations migrations = new Migrations(bank, new Random(random.nextLong()));
      Readings readings =
          new Readings(db, new Random(random.nextLong()), directory.resolve(db.name()), front);
      List<Readings.Way> ways = new ArrayList<>(List.of(Readings.Way.values()));
      ways.add(Readings.Way.STREAM);
      ways.add(Readings.Way.EXPORT);
      ways.removeIf(way -> !bank.shape().findsIds() && way == Readings.Way.LOOKUP);
      ways.removeIf(way -> bank.shape() == Bank.Shape.NO_INDEX && way == Readings.Way.COUNT);
      Collections.shuffle(ways, random);
      for (Readings.Way way : ways) {
        Optional<Migrations.Change> change =
            Optional.of(way == Readings.Way.STREAM ? migrations.ofLog() : migrations.next())
                .filter(unused -> random.nextInt(5) > 0);
        Round round =
            new Round(
                db, way, random.nextBoolean(), change, random.nextInt(4) == 0, random.nextLong());
        try {
          round.run(readings);
        } catch (AssertionError | Exception e) {
          throw new AssertionError(
              "%s of %s on the %s, with %s. Replay with -Dit.test=TortureIT -Dseed=%d"
                  .formatted(way, bank.shape(), round.server(), change, seed),
              e);
        }
      }
      // Most changes rightly outdate a snapshot, and how often that happens depends on timing.
      for (Readings.Way way : List.of(Readings.Way.SHARED_SNAPSHOT, Readings.Way.EXPORT)) {
        if (!outcomes.containsKey(way + " right")) {
          new Round(db, way, false, Optional.empty(), false, seed).run(readings);
        }
      }
      outcomes.merge("runtime filters", readings.runtimeFilters(), Integer::sum);
    }
  }

  /** One read, and what other connections do meanwhile. */
  private final class Round {
    private final Schema db;
    private final Readings.Way way;
    private final boolean onStandby;
    private final Optional<Migrations.Change> change;
    private final boolean early;
    private final Random random;
    private final CountDownLatch ready = new CountDownLatch(1);
    private volatile boolean over;

    /** An early change races with the planning, and any other change with the tasks. */
    Round(
        Schema db,
        Readings.Way way,
        boolean onStandby,
        Optional<Migrations.Change> change,
        boolean early,
        long seed) {
      this.db = db;
      this.way = way;
      this.onStandby = onStandby;
      this.change = change;
      this.early = early;
      this.random = new Random(seed);
    }

    String server() {
      return onStandby ? "standby" : "primary";
    }

    void run(Readings readings) throws Exception {
      primary.awaitReplay(standby);
      FutureTask<Boolean> migrated = new FutureTask<>(this::migrate);
      new Thread(migrated).start();
      Throwable thrown;
      // A stream on a standby is safe only within its settleTime, which a slow machine would
      // exceed.
      Function<Random, String> work =
          way == Readings.Way.STREAM && !onStandby ? Bank::entry : Bank::traffic;
      try (Background one = writer(work);
          Background two = writer(work)) {
        thrown = catchThrowable(() -> readings.run(way, url(), onStandby, ready::countDown));
        over = true;
        ready.countDown();
        assertThat(one.rounds() + two.rounds()).isPositive();
      }
      boolean changed = migrated.get();
      if (changed) {
        changes.add(change.orElseThrow().kind());
        db.run(change.orElseThrow().afterward());
      }
      judge(thrown, changed);
    }

    private void judge(Throwable thrown, boolean changed) {
      if (thrown == null) {
        outcomes.merge(way + " right", 1, Integer::sum);
        outcomes.merge("right on the " + server(), 1, Integer::sum);
        outcomes.merge(
            changed ? "right despite a change" : "right with no change", 1, Integer::sum);
        return;
      }
      EachBatchException error = ExceptionUtils.throwableOfType(thrown, EachBatchException.class);
      if (error == null
          || !Pattern.compile(CAUSES).matcher(error.getMessage()).find()
          || !(changed || error.getMessage().contains("is a standby"))) {
        throw new AssertionError(thrown);
      }
      outcomes.merge("refused", 1, Integer::sum);
    }

    private Background writer(Function<Random, String> work) {
      Random own = new Random(random.nextLong());
      return new Background(
          db,
          (connection, unused) -> {
            Bank.attempt(connection, work.apply(own));
            LockSupport.parkNanos(Duration.ofMillis(10).toNanos());
          });
    }

    /** Runs the migration, and keeps its locks until the read waits for one: the riskiest time. */
    private boolean migrate() throws Exception {
      if (change.isEmpty()) {
        return false;
      }
      try (Connection migrator = db.connect();
          Connection watcher = DriverManager.getConnection(url())) {
        ready.await();
        watch(watcher, early ? "true" : "application_name ~ ' (p\\d+ |count|lookup)'", 10_000);
        if (!Bank.attempt(migrator, "BEGIN; " + change.get().sql())) {
          return false;
        }
        watch(watcher, "wait_event = 'relation'", 50);
        return Bank.attempt(migrator, "COMMIT");
      }
    }

    private void watch(Connection watcher, String condition, int looks) {
      String query =
          "SELECT pid FROM pg_stat_activity WHERE application_name LIKE 'eachbatch%' AND "
              + condition;
      for (int look = 0; look < looks && !over && Schema.column(watcher, query).isEmpty(); look++) {
        LockSupport.parkNanos(Duration.ofMillis(2).toNanos());
      }
    }

    private String url() {
      return Database.with((onStandby ? standby : primary).url(), "currentSchema=" + db.name());
    }
  }

  private static void configure(Cluster server, String... settings) throws SQLException {
    try (Connection connection = DriverManager.getConnection(server.url())) {
      for (String setting : settings) {
        Schema.column(connection, "ALTER SYSTEM SET " + setting);
      }
      Schema.column(connection, "SELECT pg_reload_conf()");
    }
  }
}
