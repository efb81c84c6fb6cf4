package dev.eachbatch;

import dev.eachbatch.internal.archive.spark.ArchivePlan;
import dev.eachbatch.internal.copy.job.spark.CopyRequest;
import dev.eachbatch.internal.copy.lake.spark.ChangeFeed;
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
import dev.eachbatch.internal.spark.compat.Cancellation;
import dev.eachbatch.internal.spark.table.SessionDefaults;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/**
 * A PostgreSQL table to plan, walk, count, backfill or join with. It holds no connection, and each
 * operation sees the table as it is at that time. To read or write a DataFrame, use {@code
 * format("eachbatch")} instead.
 */
public final class EachBatch {
  private final SparkSession spark;
  private final ResolvedTable target;

  private EachBatch(SparkSession spark, ResolvedTable target) {
    this.spark = spark;
    this.target = target;
  }

  /**
   * Returns the table that the options name. They are the options of {@code format("eachbatch")}.
   *
   * @throws EachBatchException if an option is wrong, or the table cannot be read
   */
  public static EachBatch table(SparkSession spark, Map<String, ?> options) {
    return new EachBatch(spark, ResolvedTable.load(SessionDefaults.options(spark, options)));
  }

  /**
   * Returns a whole database to export, sync or verify. Give the options of a read without a table,
   * and optionally {@code maxConnections}. Here {@code wideNumeric} defaults to {@code scale}.
   */
  public static Database database(SparkSession spark, Map<String, ?> options) {
    return new Database(CopyRequest.of(spark, SessionDefaults.options(spark, options)));
  }

  /**
   * Returns the rows that differ between two versions of a table that {@link Database#sync} keeps.
   * The column {@code _change_type} is insert, delete, update_preimage or update_postimage.
   *
   * @param table the name of the copy, such as {@code lake.shop.orders}
   * @param from the {@link Report.Table#version} of an earlier sync
   * @param to that of a later one
   */
  public static Dataset<Row> changes(SparkSession spark, String table, long from, long to) {
    return ChangeFeed.between(spark, table, from, to);
  }

  /**
   * Opens a snapshot that several tables or actions can share. The snapshot holds back vacuum until
   * you close it or it reaches {@code snapshotMaxAge}.
   */
  public static Snapshot snapshot(SparkSession spark, Map<String, ?> options) {
    Options given = SessionDefaults.options(spark, options);
    return new Snapshot(HeldSnapshot.require(given, spark.sparkContext().applicationId()), given);
  }

  /** Plans a read of every row without running it, and explains the plan. */
  public Plan plan() {
    ReadRequest request = ReadRequest.all(target.reload());
    try (Cancellation cancelled = Cancellation.of(spark.sparkContext(), "plan");
        Session session = sessions().open("plan", cancelled)) {
      Planner planner = new Planner(session, request, spark.sparkContext().defaultParallelism());
      ReadPlan plan = planner.plan();
      return new Plan(request.path(), plan, planner.typical(plan));
    }
  }

  /**
   * Returns the table's batches in key order, each found when the loop reaches it. An empty table
   * has none. You can nest loops or leave them early, since an idle iterator closes its connection.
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

  /** Returns a count that can stop and resume. Start it with {@link Count#run()}. */
  public Count count() {
    return new Count(spark.sparkContext(), sessions());
  }

  /** Returns the backfill of this name, to define and run it or to watch and control it. */
  public Backfill backfill(String name) {
    return Backfill.named(spark, target, name);
  }

  /**
   * Returns a backfill that moves rows into Parquet files in a folder. Choose them with {@link
   * Backfill#where}. No row is deleted before a file with that very version of it has been stored
   * and read back.
   */
  public Backfill archive(String name, String dir) {
    return backfill(name).doing(ArchivePlan.of(spark, dir));
  }

  /** Starts a join of these rows with the table, which fetches only the keys that the rows have. */
  public Lookup lookup(Dataset<?> rows) {
    return new Lookup(
        new LookupPlan(target.options(), rows.toDF(), List.of(), Optional.empty(), ""));
  }

  private Sessions sessions() {
    return Sessions.of(target.options(), spark.sparkContext().applicationId()).underGivenSnapshot();
  }
}
