package dev.eachbatch.internal.copy.job.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Parallel;
import dev.eachbatch.internal.copy.changes.DefinitionReader;
import dev.eachbatch.internal.copy.changes.Stamps;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.job.RunLock;
import dev.eachbatch.internal.copy.job.TableFailures;
import dev.eachbatch.internal.copy.selection.ChosenTable;
import dev.eachbatch.internal.copy.selection.DatabaseCatalog;
import dev.eachbatch.internal.copy.selection.GivenChoices;
import dev.eachbatch.internal.copy.selection.Selection;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import dev.eachbatch.internal.postgres.catalog.RelationFacts;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.SnapshotSql;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import dev.eachbatch.internal.snapshot.SnapshotErrors;
import dev.eachbatch.internal.spark.compat.Cancellation;
import dev.eachbatch.internal.throttle.Health;
import dev.eachbatch.internal.throttle.RowRate;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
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
import org.apache.commons.collections4.ListUtils;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** What an export, a sync or a verification works with: one snapshot, a scheduler and notes. */
public final class JobContext implements AutoCloseable {
  private static final int MOST_DESCRIBERS = 4;

  /** So many tables are looked up in the catalog together. */
  private static final int TABLES_EACH = 20;

  private final CopyRequest request;
  private final String title;
  private final String copy;
  private final Optional<HeldSnapshot> snapshot;
  private final Options options;
  private final Cancellation cancelled;
  private final Session session;
  private final TableFailures failures;
  private final Scheduler scheduler;
  private final Set<String> notes = new LinkedHashSet<>();
  private @Nullable DatabaseState database;
  private @Nullable Health health;
  private long mostTasks;
  private boolean handedOver;

  /**
   * Opens a snapshot, unless the user has given one.
   *
   * @param title "export", "sync" or "verify"
   * @param copy the name of the folder or the namespace
   */
  public JobContext(CopyRequest request, String title, String copy, TableFailures.Policy policy) {
    this.request = request;
    this.title = title;
    this.copy = copy;
    Options given = request.options();
    snapshot =
        given.has(Option.SNAPSHOT_ID)
            ? Optional.empty()
            : Optional.of(
                HeldSnapshot.open(given, title, true)
                    .orElseThrow(() -> SnapshotErrors.noneSafe(given)));
    options = snapshot.map(held -> given.with(Option.SNAPSHOT_ID, held.id())).orElse(given);
    cancelled = Cancellation.of(request.spark().sparkContext(), title);
    session = connect();
    failures = new TableFailures(title, policy);
    scheduler =
        new Scheduler(request.spark(), title, copy, failures, this::handOver, this::ownWorker);
    mostTasks = wantedTasks();
  }

  public CopyRequest request() {
    return request;
  }

  public String copy() {
    return copy;
  }

  public TableFailures failures() {
    return failures;
  }

  public Scheduler scheduler() {
    return scheduler;
  }

  /** Returns the database's identity, and the moment of the job's snapshot. */
  public DatabaseState database() {
    if (database == null) {
      database = DatabaseState.of(session.firstContact());
      if (!database.moment().hasTimeline()) {
        warn(
            "This role cannot run the pg_control_* functions. So the database is known only by its name and oid, and all rows are compared whenever another server answers, such as a standby.");
      }
    }
    return database;
  }

  /** Returns the id of the job's snapshot, unless that is the user's and so outlives the job. */
  public Optional<String> ownSnapshot() {
    return snapshot.map(HeldSnapshot::id);
  }

  /** Returns whether the run that opened a snapshot is alive. Any role sees application names. */
  public boolean isAlive(String snapshotId) {
    String name = Quote.text(SnapshotSql.HOLDER + "% " + snapshotId);
    return !present()
        .rows("SELECT FROM pg_stat_activity WHERE application_name LIKE " + name)
        .isEmpty();
  }

  /** Locks some tables of a folder, or all of it if none are named, unless another run has them. */
  public Optional<RunLock> lock(Folder folder, Set<String> tables) {
    RunLock.Runner runner = new RunLock.Runner(database().started(), ownSnapshot(), this::isAlive);
    return RunLock.take(folder, runner, tables, session.link()::pause);
  }

  /** Logs a warning and adds it to the report, once. */
  public void warn(String note) {
    if (notes.add(note)) {
      LoggerFactory.getLogger(JobContext.class.getName() + "." + title).warn(note);
    }
  }

  public List<String> notes() {
    return List.copyOf(notes);
  }

  public GivenChoices givenChoices() {
    return new GivenChoices(DatabaseCatalog.read(session), options, request.choices());
  }

  /**
   * Applies the user's choices to the database. One that matches nothing is an error, unless the
   * copy remembers its column.
   */
  Selection select(List<StoredChoices> remembered) {
    Consumer<EachBatchException> unmatched =
        error -> {
          throw error;
        };
    return new Selection(
        DatabaseCatalog.read(session), options, request.choices(), remembered, unmatched);
  }

  public Options options() {
    return options;
  }

  /**
   * Checks and plans each chosen table.
   *
   * @param failed is told, on any thread, of each table that cannot be read as it was asked for
   */
  public List<PlannedTable> plan(
      Selection selection, BiConsumer<String, EachBatchException> failed) {
    return plan(selection.chosen(failed), selection.options(), failed);
  }

  /** Plans some tables of {@link #select}. */
  List<PlannedTable> plan(List<ChosenTable> chosen, BiConsumer<String, EachBatchException> failed) {
    return plan(chosen, options, failed);
  }

  private List<PlannedTable> plan(
      List<ChosenTable> chosen, Options rowOptions, BiConsumer<String, EachBatchException> failed) {
    Session reading = session.beside(rowOptions).under(session.snapshotId());
    Map<String, ResolvedTable> resolved = resolve(chosen, rowOptions, failed);
    // A hypertable's chunks may be in any schema, and must not be copied a second time.
    Set<Long> chunks =
        resolved.values().stream()
            .map(ResolvedTable::table)
            .filter(table -> table.kind() == Table.Kind.HYPERTABLE)
            .flatMap(
                table -> table.leaves().stream().map(Leaf::oid).filter(oid -> oid != table.oid()))
            .collect(toSet());
    resolved.values().removeIf(table -> chunks.contains(table.table().oid()));
    List<Table> tables = resolved.values().stream().map(ResolvedTable::table).toList();
    DefinitionReader definitions = new DefinitionReader(reading, database(), tables);
    List<PlannedTable> planned = new ArrayList<>();
    for (ChosenTable table : chosen) {
      ResolvedTable described = resolved.get(table.name());
      try {
        if (described != null) {
          TableLayout layout =
              new TableLayout(reading, table, described, definitions, (int) wantedTasks());
          planned.add(new PlannedTable(table, layout, definitions));
          layout.advice().forEach(this::warn);
          mostTasks = Math.min(mostTasks, layout.mostTasks(wantedTasks()));
        }
      } catch (EachBatchException e) {
        failed.accept(table.name(), e);
      }
    }
    return planned;
  }

  /** Reads the stamps of some tables of {@link #select}. */
  public Stamps stamps(List<ChosenTable> chosen) {
    return new Stamps(session, database(), request.spark().version(), chosen);
  }

  /** Returns whether a read may have to wait its turn, which only the tasks can do. */
  public boolean throttled() {
    checkThrottles();
    return setup(1).throttled();
  }

  /** Fails if a signal that is to throttle the job cannot be read. */
  void checkThrottles() {
    health = health == null ? Health.check(present()) : health;
  }

  @Override
  public void close() {
    cancelled.close();
    session.close();
    snapshot.ifPresent(HeldSnapshot::close);
  }

  /** Gives up the driver's connection, so that at most this many Spark tasks can each have one. */
  private Worker.Setup handOver(long tasks) {
    checkThrottles();
    session.disconnect();
    cancelled.close();
    handedOver = true;
    return setup(tasks);
  }

  /**
   * Returns a worker on the driver, which finds the driver's connection in the pool. There is none
   * for work that may have to wait, since only a Spark job shows progress meanwhile; nor once only
   * Spark's jobs can be cancelled.
   */
  private Optional<Worker> ownWorker() {
    if (throttled() || handedOver) {
      return Optional.empty();
    }
    session.close();
    return Optional.of(new Worker(setup(1), 0, cancelled));
  }

  private Worker.Setup setup(long tasks) {
    RowRate rate = RowRate.of(options, Math.min(tasks, mostTasks));
    return new Worker.Setup(options, applicationId(), title, rate, requireNonNull(health));
  }

  /** Describes the tables. Each takes a few round trips, so several connections share them. */
  private Map<String, ResolvedTable> resolve(
      List<ChosenTable> tables, Options reading, BiConsumer<String, EachBatchException> failed) {
    Queue<List<ChosenTable>> waiting =
        new ConcurrentLinkedQueue<>(ListUtils.partition(tables, TABLES_EACH));
    Map<String, ResolvedTable> found = new ConcurrentHashMap<>();
    long allowed = Math.min(wantedTasks(), database().connections() - 1);
    int count = (int) Math.max(1, Math.min(allowed, Math.min(MOST_DESCRIBERS, waiting.size())));
    Consumer<Integer> describer =
        number -> {
          Session own = number == 0 ? session : connect();
          try {
            for (List<ChosenTable> some = waiting.poll(); some != null; some = waiting.poll()) {
              found.putAll(describe(own.beside(reading), some, failed));
            }
          } finally {
            waiting.clear();
            if (number > 0) {
              own.disconnect();
            }
          }
        };
    Parallel.forEach(
        IntStream.range(0, count).boxed().toList(),
        count,
        describer,
        cancelled::interrupt,
        () -> {});
    return found;
  }

  private static Map<String, ResolvedTable> describe(
      Session session, List<ChosenTable> tables, BiConsumer<String, EachBatchException> failed) {
    Map<String, RelationFacts> facts =
        RelationFacts.ofAll(session, tables.stream().map(ChosenTable::name).toList());
    Map<String, ResolvedTable> found = new HashMap<>();
    for (ChosenTable table : tables) {
      try {
        found.put(
            table.name(), table.resolve(session, Optional.ofNullable(facts.get(table.name()))));
      } catch (EachBatchException e) {
        failed.accept(table.name(), e);
      }
    }
    return found;
  }

  /** Returns the driver's session as it sees the present, and not the snapshot. */
  private Session present() {
    return session.under(Optional.empty());
  }

  private Session connect() {
    return Sessions.of(options, applicationId()).underGivenSnapshot().open(title, cancelled);
  }

  private String applicationId() {
    return request.spark().sparkContext().applicationId();
  }

  private long wantedTasks() {
    long connections = options.get(Option.MAX_CONNECTIONS) - snapshot.stream().count();
    long most = Math.min(connections, options.find(Option.NUM_PARTITIONS).orElse(connections));
    return RowRate.among(options, most, request.spark().sparkContext().defaultParallelism())
        .tasks();
  }
}
