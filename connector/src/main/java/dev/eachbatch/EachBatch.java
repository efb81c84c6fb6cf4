package dev.eachbatch;

import dev.eachbatch.internal.copy.job.spark.DatabaseJob;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.lookup.spark.LookupPlan;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.read.Planner;
import dev.eachbatch.internal.read.ReadPlan;
import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import dev.eachbatch.internal.snapshot.SnapshotErrors;
import dev.eachbatch.internal.spark.compat.Cancellation;
import dev.eachbatch.internal.spark.table.SessionDefaults;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.SparkSession;

/**
 * A PostgreSQL table, to plan, walk, count, backfill or look rows up in. It holds no connection:
 * each operation looks at the table as it is then.
 */
public final class EachBatch {
  private final SparkSession spark;
  private final ResolvedTable target;

  private EachBatch(SparkSession spark, ResolvedTable target) {
    this.spark = spark;
    this.target = target;
  }

  /**
   * Checks the options, which are those of {@code format("eachbatch")}, against the database.
   *
   * @throws EachBatchException if an option is wrong, or the table cannot be read
   */
  public static EachBatch table(SparkSession spark, Map<String, ?> options) {
    return new EachBatch(spark, ResolvedTable.load(SessionDefaults.options(spark, options)));
  }

  /**
   * A whole database, to export, sync or verify. The options are those of a read, without a table,
   * and {@code maxConnections}. By default, {@code wideNumeric} is {@code scale}.
   */
  public static Database database(SparkSession spark, Map<String, ?> options) {
    return new Database(
        spark,
        DatabaseJob.withDefaults(SessionDefaults.options(spark, options)),
        Choices.ALL,
        progress -> {});
  }

  /**
   * Opens a snapshot for several tables or actions to share, by its id. It holds back vacuum until
   * it is closed or reaches {@code snapshotMaxAge}.
   */
  public static Snapshot snapshot(SparkSession spark, Map<String, ?> options) {
    Options given = SessionDefaults.options(spark, options);
    return new Snapshot(
        HeldSnapshot.open(given, spark.sparkContext().applicationId(), true)
            .orElseThrow(() -> SnapshotErrors.noneSafe(given)),
        given);
  }

  /** Plans a read of every row, and says how it would go. */
  public Plan plan() {
    ReadRequest request = ReadRequest.all(target.reload());
    try (Cancellation cancelled = Cancellation.of(spark.sparkContext(), "plan");
        Session session = sessions().open("plan", cancelled)) {
      Planner planner = new Planner(session, request, spark.sparkContext().defaultParallelism());
      ReadPlan planned = planner.plan();
      return new Plan(request.path(), planned, planner.typical(planned));
    }
  }

  /**
   * The table's batches in key order, each found when it is asked for; none if it has no rows.
   * Loops may nest or be left early: an idle iterator lets go of its connection.
   */
  public Iterable<Batch> batches() {
    target.requireKey("batches()");
    return () -> {
      ResolvedTable now = target.reload();
      return new Batch(WalkSpec.of(now, "batches()"), sessions(), Range.Keys.ALL)
          .batches(now.batchRows())
          .iterator();
    };
  }

  /** A count that can stop and resume. Call {@link Count#run()} on it. */
  public Count count() {
    return new Count(spark.sparkContext(), sessions());
  }

  /** The backfill of this name: one to define and run, or to watch and control. */
  public Backfill backfill(String name) {
    return Backfill.named(spark, target, name);
  }

  /** A join of these rows with the table, which fetches only the keys that they have. */
  public Lookup lookup(Dataset<?> rows) {
    return new Lookup(
        new LookupPlan(
            spark, target.options(), rows.toDF(), List.of(), List.of(), Optional.empty(), ""));
  }

  private Sessions sessions() {
    return Sessions.of(target.options(), spark.sparkContext().applicationId()).underGivenSnapshot();
  }
}
