package dev.eachbatch.internal.copy.job.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Parallel;
import dev.eachbatch.internal.copy.changes.TableFingerprints;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.copy.selection.ChosenTable;
import dev.eachbatch.internal.copy.selection.Selection;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import dev.eachbatch.internal.snapshot.SnapshotErrors;
import dev.eachbatch.internal.spark.compat.Cancellation;
import dev.eachbatch.internal.throttle.Health;
import dev.eachbatch.internal.throttle.RowRate;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.apache.spark.sql.SparkSession;

/** A job on a whole database: one snapshot, the driver's connection, and the plan. */
public final class DatabaseJob implements AutoCloseable {
  private static final int MOST_DESCRIBERS = 4;
  private static final int TABLES_EACH = 10;

  private final SparkSession spark;
  private final String title;
  private final Options options;
  private final Optional<HeldSnapshot> held;
  private final Cancellation cancelled;
  private final Session session;

  /** The title is one word. */
  public DatabaseJob(SparkSession spark, Options given, String title) {
    this.spark = spark;
    this.title = title;

    held =
        given.has(Option.SNAPSHOT_ID)
            ? Optional.empty()
            : Optional.of(
                HeldSnapshot.open(given, title, true)
                    .orElseThrow(() -> SnapshotErrors.noneSafe(given)));
    options = held.map(snapshot -> given.with(Option.SNAPSHOT_ID, snapshot.id())).orElse(given);
    cancelled = Cancellation.of(spark.sparkContext(), title);
    session = sessions().open(title, cancelled);
  }

  /** The options of such a job, with its defaults. */
  public static Options withDefaults(Options given) {
    for (Option<?> option :
        List.of(
            Option.DBTABLE,
            Option.QUERY,
            Option.PREPARE_QUERY,
            Option.BATCH_QUERY,
            Option.DISTINCT_KEYS)) {
      Errors.refuse(
          given.text(option).filter(text -> !text.equalsIgnoreCase("false")).isPresent(),
          "A whole database cannot have the option %s. Choose its tables with include, and name a view to export a query.",
          option.name());
    }
    Errors.refuse(
        given.has(Option.CHANGED_SINCE),
        "A whole database cannot have the option changedSince. An export or a sync finds the changes by itself.");
    Errors.refuse(
        given.get(Option.MAX_CONNECTIONS) < 2 && !given.has(Option.SNAPSHOT_ID),
        "Option maxConnections is 1: give 2 or more, since the snapshot keeps one.");
    return given
        .with(
            Option.PREFER_TIMESTAMP_NTZ,
            given.find(Option.PREFER_TIMESTAMP_NTZ).orElse(true).toString())
        .with(Option.WIDE_NUMERIC, given.find(Option.WIDE_NUMERIC).orElse("scale"));
  }

  public Options options() {
    return options;
  }

  public DatabaseState origin() {
    session.firstContact();
    return DatabaseState.of(session);
  }

  /** The driver's, under the snapshot. */
  public Session session() {
    return session;
  }

  /** The id of the snapshot, unless that is the user's. It is open as long as the job lives. */
  public Optional<String> ownSnapshot() {
    return held.map(HeldSnapshot::id);
  }

  /** Applies the user's choices to the database. One that matches nothing is an error. */
  public Selection select(Choices choices) {
    return new Selection(
        session,
        choices,
        error -> {
          throw error;
        });
  }

  /**
   * Checks and plans each chosen table.
   *
   * @param listener is told, on any thread, of a table that cannot be read as it was asked for
   */
  public List<PlannedTable> plan(
      DatabaseState origin, Selection selection, BiConsumer<String, EachBatchException> listener) {
    BiConsumer<String, EachBatchException> failed =
        (table, error) -> listener.accept(table, Errors.about(table, error));
    Session past = selection.session();
    Map<ChosenTable, ResolvedTable> described =
        describe(origin, selection.chosen(failed), past.options(), failed);
    // A hypertable's chunks may be in any schema.
    Set<Long> chunks =
        described.values().stream()
            .map(ResolvedTable::table)
            .filter(table -> table.kind() == Table.Kind.HYPERTABLE)
            .flatMap(
                table -> table.leaves().stream().map(Leaf::oid).filter(oid -> oid != table.oid()))
            .collect(toSet());
    described.keySet().removeIf(table -> chunks.contains(table.relation().oid()));
    TableFingerprints stamps =
        new TableFingerprints(
            past, origin, described.values().stream().map(ResolvedTable::table).toList());

    List<PlannedTable> planned = new ArrayList<>();
    described.forEach(
        (table, target) -> {
          try {
            planned.add(new PlannedTable(past, table, target, stamps, (int) wantedTasks()));
          } catch (EachBatchException e) {
            failed.accept(table.name(), e);
          }
        });

    return planned;
  }

  /**
   * Fails if a throttle cannot be read. Lets go of the driver's connection, for the tasks to have.
   */
  public Worker.Setup handOver(List<PlannedTable> tables, long chores) {
    Health health = Health.check(session.under(Optional.empty()));
    session.disconnect();
    cancelled.close();
    long tasks =
        Math.min(
            chores,
            tables.stream()
                .mapToLong(table -> table.mostTasks(wantedTasks()))
                .min()
                .orElse(wantedTasks()));
    return new Worker.Setup(
        options, spark.sparkContext().applicationId(), title, RowRate.of(options, tasks), health);
  }

  /**
   * Has tasks do the chores. Returns the results by place.
   *
   * @param target what Spark's UI shows of the job
   * @param finished is told of the results as they come
   */
  public <R> Map<Integer, R> run(
      List<PlannedTable> tables,
      List<? extends SliceTask<R>> chores,
      Class<R> results,
      String target,
      Outcome.Listener listener,
      Consumer<Collection<R>> finished) {
    Worker.Setup setup = handOver(tables, chores.size());
    return chores.isEmpty()
        ? Map.of()
        : new Workers<>(chores, results)
            .run(spark.sparkContext(), setup, target, listener, finished);
  }

  @Override
  public void close() {
    cancelled.close();
    session.close();
    held.ifPresent(HeldSnapshot::close);
  }

  /** Each takes a few round trips, so several connections share the tables. */
  private Map<ChosenTable, ResolvedTable> describe(
      DatabaseState origin,
      List<ChosenTable> tables,
      Options reading,
      BiConsumer<String, EachBatchException> failed) {
    Queue<ChosenTable> waiting = new ConcurrentLinkedQueue<>(tables);
    Map<String, ResolvedTable> found = new ConcurrentHashMap<>();
    int count =
        (int)
            Math.max(
                1,
                Math.min(
                    Math.min(wantedTasks(), origin.connections() - 1),
                    Math.min(MOST_DESCRIBERS, tables.size() / TABLES_EACH)));
    Parallel.forEach(
        IntStream.range(0, count).boxed().toList(),
        count,
        number -> {
          Session own = number == 0 ? session : sessions().open(title, cancelled);
          try {
            for (ChosenTable table = waiting.poll(); table != null; table = waiting.poll()) {
              try {
                found.put(table.name(), table.resolve(own.beside(reading)));
              } catch (EachBatchException e) {
                failed.accept(table.name(), e);
              }
            }
          } finally {
            waiting.clear();
            if (number > 0) {
              own.disconnect();
            }
          }
        },
        cancelled::interrupt,
        () -> {});
    Map<ChosenTable, ResolvedTable> described = new LinkedHashMap<>();
    tables.forEach(
        table ->
            Optional.ofNullable(found.get(table.name()))
                .ifPresent(target -> described.put(table, target)));
    return described;
  }

  private Sessions sessions() {
    return Sessions.of(options, spark.sparkContext().applicationId()).underGivenSnapshot();
  }

  private long wantedTasks() {
    long connections = options.get(Option.MAX_CONNECTIONS) - held.stream().count();
    return RowRate.among(
            options,
            Math.min(connections, options.find(Option.NUM_PARTITIONS).orElse(connections)),
            spark.sparkContext().defaultParallelism())
        .tasks();
  }
}
