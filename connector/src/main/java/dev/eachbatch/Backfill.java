package dev.eachbatch;

import dev.eachbatch.internal.backfill.BackfillPreview;
import dev.eachbatch.internal.backfill.BackfillRunner;
import dev.eachbatch.internal.backfill.BackfillSpec;
import dev.eachbatch.internal.backfill.BackfillZone;
import dev.eachbatch.internal.backfill.Definition;
import dev.eachbatch.internal.backfill.Work;
import dev.eachbatch.internal.backfill.compute.spark.ComputePlan;
import dev.eachbatch.internal.backfill.ledger.Failure;
import dev.eachbatch.internal.backfill.ledger.Ledger;
import dev.eachbatch.internal.backfill.ledger.LedgerEntry;
import dev.eachbatch.internal.backfill.ledger.Ledgers;
import dev.eachbatch.internal.backfill.spark.WorkPlan;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Durations;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.options.Tuning;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.spark.compat.Cancellation;
import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.OutputStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.BiFunction;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import org.apache.commons.collections4.ListUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Changes a table in short parallel batches, each exactly once. A backfill's name identifies it in
 * a ledger in the database, so running it again resumes it. Each setter returns a new backfill with
 * that setting.
 */
public final class Backfill {
  private static final Logger LOG = LoggerFactory.getLogger(Backfill.class);
  private static final Duration FOR_EVER = Duration.ofDays(365_000);
  private static final int LONGEST_NAME = 200;

  private final SparkSession spark;

  /** The table's qualified name; empty for a query. */
  private final String table;

  private final String name;
  private Options options;
  private Optional<WorkPlan> work = Optional.empty();
  private boolean lockRows = true;
  private boolean recurring;
  private long maxBatches = Long.MAX_VALUE / 2;
  private Duration maxRunTime = FOR_EVER;

  private Backfill(SparkSession spark, String table, Options options, String name) {
    this.spark = spark;
    this.table = table;
    this.options = options;
    this.name = name;
  }

  static Backfill named(SparkSession spark, ResolvedTable target, String name) {
    if (name.isBlank() || name.length() > LONGEST_NAME || name.contains("\0")) {
      throw Errors.configuration("A backfill needs a name of 1 to %s characters.", LONGEST_NAME);
    }
    return new Backfill(
        spark,
        target.table().kind() == Table.Kind.QUERY ? "" : target.table().name(),
        target.options(),
        name.strip());
  }

  /** Finds a backfill in the ledgers by its name alone. Its table may be gone. */
  static Backfill found(SparkSession spark, Options options, String name) {
    try (Session session = Sessions.of(options).open("backfill " + name).firstContact()) {
      Ledger ledger = Ledgers.find(session, name).orElseThrow(() -> Ledgers.unknown(session, name));
      String table = ledger.require().table();
      Errors.refuse(
          !table.matches(SqlText.NAME + "\\." + SqlText.NAME),
          "Backfill \"%s\" is damaged in %s: its table_name is no name.",
          name,
          ledger.table());
      return new Backfill(
          spark,
          table,
          options.with(Option.DBTABLE, table).with(Option.LEDGER_TABLE, ledger.table()),
          name);
    }
  }

  /** Updates each row. The text is what follows SET: {@code email = lower(email), n = n + 1}. */
  public Backfill set(String assignments) {
    return doing(new Work.Update(sql("set", assignments), false));
  }

  /** Deletes each row. */
  public Backfill delete() {
    return doing(new Work.Delete());
  }

  /** Runs one statement for each batch, whose rows are the relation {@code batch}. */
  public Backfill statement(String sql) {
    return doing(new Work.Statement(sql("statement", sql), true));
  }

  /** Runs code for each batch, inside the batch's transaction. No row is locked for the code. */
  public Backfill forEach(BatchWork code) {
    try (ObjectOutputStream probe = new ObjectOutputStream(OutputStream.nullOutputStream())) {
      probe.writeObject(code);
    } catch (IOException e) {
      throw new EachBatchException(
          "The code of forEach runs in Spark's tasks, but refers to something that is not serializable: "
              + e.getMessage()
              + ".",
          e);
    }
    Options connection = options;
    return doing(
        new Work.Code(
            (open, walk, range, shown) ->
                code.run(open, new Batch(walk, Sessions.of(connection), range, shown))));
  }

  /** Names the columns that {@link #compute} is given, besides the key. */
  public Backfill select(String... columns) {
    return computing(
        plan ->
            new ComputePlan(
                ListUtils.union(plan.select(), List.of(columns)), plan.into(), plan.function()));
  }

  /** Names the columns that {@link #compute} returns, besides the key. No other column is set. */
  public Backfill into(String... columns) {
    return computing(
        plan ->
            new ComputePlan(
                plan.select(), ListUtils.union(plan.into(), List.of(columns)), plan.function()));
  }

  /**
   * Sets each row to what Spark computes for it. The function is called on the driver, once for
   * each round of rows, with their key and {@link #select}. It returns the key and {@link #into},
   * and may leave rows out. A row in which one of those columns has changed meanwhile is computed
   * again.
   */
  public Backfill compute(Function<Dataset<Row>, Dataset<Row>> function) {
    return computing(
        plan -> {
          Errors.refuse(
              plan.function().isPresent(),
              "Backfill \"%s\" has compute twice. It takes one function.",
              name);
          return new ComputePlan(plan.select(), plan.into(), Optional.of(function));
        });
  }

  /**
   * Sets whether {@link #statement} locks its rows FOR UPDATE, so that none is stale. True by
   * default.
   */
  public Backfill lockRows(boolean lock) {
    Backfill copy = copy();
    copy.lockRows = lock;
    return copy;
  }

  /** Adds a condition that rows must meet, which is checked in each batch. */
  public Backfill where(String condition) {
    return and(Option.WHERE, condition);
  }

  /** Adds a condition that an index answers, so that the walk passes over no other row. */
  public Backfill indexWhere(String condition) {
    return and(Option.INDEX_WHERE, condition);
  }

  /** Stops a run after this many batches, in all its partitions together. */
  public Backfill maxBatches(long batches) {
    if (batches < 0) {
      throw Errors.configuration("maxBatches is %s: give a number that is not negative.", batches);
    }
    Backfill copy = copy();
    copy.maxBatches = Math.min(batches, Long.MAX_VALUE / 2);
    return copy;
  }

  /**
   * Stops a run after this long. A run lets its running batches end, and always tries at least one.
   */
  public Backfill maxRunTime(Duration time) {
    if (time.isNegative()) {
      throw Errors.configuration("maxRunTime is %s: give a duration that is not negative.", time);
    }
    Backfill copy = copy();
    copy.maxRunTime = Collections.min(List.of(time, FOR_EVER));
    return copy;
  }

  /** Stops a run after a time that is written as in an option, such as {@code 2h}. */
  public Backfill maxRunTime(String time) {
    return maxRunTime(Durations.parse("maxRunTime", time));
  }

  /** Lets a run set this many failing rows aside and go on, as the option maxFailedRows does. */
  public Backfill maxFailedRows(long rows) {
    Backfill copy = copy();
    copy.options = options.with(Option.MAX_FAILED_ROWS, Long.toString(rows));
    return copy;
  }

  /** Sets whether a run starts a finished backfill over, with the SQL that the run has. */
  public Backfill recurring(boolean again) {
    Backfill copy = copy();
    copy.recurring = again;
    return copy;
  }

  /**
   * Starts or resumes the backfill, and returns when it has finished or has reached a limit. A
   * paused backfill is not started. A backfill that finished earlier does nothing, and logs a
   * warning.
   *
   * @throws EachBatchException if the backfill is refused, or a batch fails for good; progress is
   *     kept
   */
  public BackfillResult run() {
    try (Cancellation cancelled = Cancellation.of(spark.sparkContext(), "backfill " + name)) {
      return withJobs(
          cancelled,
          (runner, cluster) ->
              runner.run(limits(), spark.sparkContext().defaultParallelism(), cluster));
    }
  }

  /**
   * Does the work once more on the rows that are set aside, one at a time. Rows that fail again
   * stay set aside.
   */
  public BackfillResult retryFailures() {
    try (Cancellation cancelled = Cancellation.ofGroup(spark.sparkContext(), "backfill " + name)) {
      return withJobs(
          cancelled,
          (runner, cluster) ->
              runner.retryFailures(limits(), spark.sparkContext().defaultParallelism(), cluster));
    }
  }

  /**
   * Stores this SQL in the ledger now, and keeps the backfill's position. A runner of the old SQL
   * fails at its next batch.
   */
  public Backfill amend() {
    return withDefinition(
        Thread.currentThread()::isInterrupted,
        (session, definition) -> {
          new BackfillRunner(session, definition, name).amend();
          return this;
        });
  }

  /** Makes the checks of {@link #run} and says what a run would do, without writing anything. */
  public DryRun dryRun() {
    try (Session session = session()) {
      BackfillPreview preview =
          new BackfillRunner(session, define(session), name).preview(recurring);
      return new DryRun(
          String.join(";\n", preview.statements()),
          String.join("\n", preview.explain()),
          preview.rows(),
          preview.batches(),
          preview.advice());
    }
  }

  /**
   * Reads the backfill's progress from the ledger. Like pause, resume, tune and restart, this needs
   * only the name, and works from any process.
   */
  public BackfillStatus status() {
    return control(ledger -> {});
  }

  /** Returns the {@link #status}, for programs from the time when that had fewer fields. */
  public BackfillStatus details() {
    return status();
  }

  /** Returns the rows that are set aside, in the order in which each partition met them. */
  public List<BackfillFailure> failures() {
    List<Failure> failures = new ArrayList<>();
    control(ledger -> failures.addAll(ledger.failures()));
    return failures.stream()
        .map(
            each ->
                new BackfillFailure(
                    each.key().values(), each.error(), each.sqlState(), each.time()))
        .toList();
  }

  /**
   * Makes the backfill's runners wait until {@link #resume}, with no Spark task. When this returns,
   * no batch is running.
   */
  public BackfillStatus pause() {
    return control(ledger -> ledger.pause(true));
  }

  /** Lets waiting runners go on, but starts none. */
  public BackfillStatus resume() {
    return control(ledger -> ledger.pause(false));
  }

  /**
   * Changes the backfill's pace and throttles, for the present run and all later ones. The value
   * {@code off} turns an option off, and an empty one leaves it to the run again.
   */
  public BackfillStatus tune(Map<String, ?> tuned) {
    return control(ledger -> ledger.tune(Tuning.of(tuned)));
  }

  /**
   * Forgets the backfill's progress and definition now, so that the next run changes every row
   * again.
   */
  public Backfill restart() {
    control(Ledger::delete);
    return this;
  }

  private BackfillStatus control(Consumer<Ledger> action) {
    Errors.refuse(
        table.isEmpty(), "A backfill changes a table, not a query. Name the table in dbtable.");
    try (Session session = session()) {
      Ledger ledger = Ledgers.of(session, table, name);
      Optional<LedgerEntry> before = ledger.read();
      Optional<String> other = before.map(LedgerEntry::table).filter(owner -> !owner.equals(table));
      if (other.isPresent()) {
        throw Errors.configuration(
            "Backfill \"%s\" is of %s, not of %s. Use that table, or another name.",
            name, other.get(), table);
      }
      action.accept(ledger);
      if (before.isEmpty()) {
        ledger
            .suggestion()
            .ifPresent(
                nearest ->
                    LOG.warn(
                        "There is no backfill \"{}\" in {}.{}", name, ledger.table(), nearest));
      }
      return ledger
          .read()
          .map(entry -> BackfillStatus.of(name, entry))
          .orElse(BackfillStatus.notStarted(name, table));
    }
  }

  /**
   * A standby is refused at the start. A standby that is met later means a failover, which is
   * waited out.
   */
  private <T> T withDefinition(
      BooleanSupplier cancelled, BiFunction<Session, Definition, T> action) {
    Definition definition;
    try (Session session = sessions().open("backfill " + name, cancelled)) {
      definition = define(session);
    }
    definition.advice().forEach(LOG::warn);
    try (Session session = sessions().writable().open("backfill " + name, cancelled)) {
      return action.apply(session, definition);
    }
  }

  private BackfillResult withJobs(
      Cancellation cancelled,
      BiFunction<BackfillRunner, Consumer<BackfillSpec>, BackfillRunner.Outcome> action) {
    try (Session session = session()) {
      work.filter(unused -> !table.isEmpty()).ifPresent(plan -> plan.recover(session, table, name));
    }
    return result(
        withDefinition(
            cancelled,
            (session, definition) ->
                work.orElseThrow()
                    .run(
                        new WorkPlan.Run(spark, session, definition, name),
                        jobs ->
                            action.apply(
                                new BackfillRunner(session, definition, name),
                                spec -> {
                                  cancelled.close();
                                  jobs.accept(spec);
                                }))));
  }

  private BackfillRunner.Limits limits() {
    return new BackfillRunner.Limits(maxBatches, maxRunTime, recurring);
  }

  private BackfillResult result(BackfillRunner.Outcome outcome) {
    BackfillStatus after = BackfillStatus.of(name, outcome.after());
    return new BackfillResult(
        after.rows() - outcome.before().changed(),
        after.batches() - outcome.before().batches(),
        after);
  }

  private Definition define(Session session) {
    Errors.refuse(
        work.isEmpty(),
        "To run backfill \"%s\", say again what it does: give set, delete, statement, compute or forEach.",
        name);
    ResolvedTable target = BackfillZone.kept(session, ResolvedTable.load(session), name, recurring);
    Work given = work.get().work(session, target);
    return Definition.check(
        session,
        target,
        given instanceof Work.Statement ? new Work.Statement(given.sql(), lockRows) : given);
  }

  private Session session() {
    return sessions().open("backfill " + name);
  }

  private Sessions sessions() {
    return Sessions.of(options, spark.sparkContext().applicationId());
  }

  private Backfill computing(UnaryOperator<ComputePlan> change) {
    if (work.orElse(null) instanceof ComputePlan begun) {
      Backfill copy = copy();
      copy.work = Optional.of(change.apply(begun));
      return copy;
    }
    return doing(change.apply(ComputePlan.EMPTY));
  }

  private Backfill doing(Work given) {
    return doing(new WorkPlan.Plain(given));
  }

  Backfill doing(WorkPlan given) {
    if (work.isPresent()) {
      throw Errors.configuration(
          "Backfill \"%s\" has both %s and %s. It takes one; set takes several assignments, with commas between.",
          name, work.get().kind(), given.kind());
    }
    Backfill copy = copy();
    copy.work = Optional.of(given);
    return copy;
  }

  private Backfill and(Option<String> option, String condition) {
    String sql = sql(option.name(), condition);
    Backfill copy = copy();
    copy.options =
        options.with(
            option,
            options.find(option).map(earlier -> "(" + earlier + ") AND (" + sql + ")").orElse(sql));
    return copy;
  }

  private Backfill copy() {
    Backfill copy = new Backfill(spark, table, options, name);
    copy.work = work;
    copy.lockRows = lockRows;
    copy.recurring = recurring;
    copy.maxBatches = maxBatches;
    copy.maxRunTime = maxRunTime;
    return copy;
  }

  private static String sql(String method, String text) {
    try {
      return SqlText.fragment(text);
    } catch (IllegalArgumentException e) {
      throw Errors.configuration("The SQL of %s is \"%s\": %s.", method, text, e.getMessage());
    }
  }
}
