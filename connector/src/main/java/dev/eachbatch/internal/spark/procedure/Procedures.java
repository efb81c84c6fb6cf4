package dev.eachbatch.internal.spark.procedure;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillResult;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.Count;
import dev.eachbatch.CountResult;
import dev.eachbatch.DryRun;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Plan;
import dev.eachbatch.Snapshot;
import dev.eachbatch.internal.backfill.Ledger;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.spark.catalog.Database;
import dev.eachbatch.internal.spark.table.SessionDefaults;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.procedures.UnboundProcedure;

/** The procedures of a catalog's namespace {@code system}: thin adapters over the Java API. */
public record Procedures(Database database) {
  private static final String OPTIONS = "options MAP<STRING, STRING>";
  private static final String CONTROL = "name STRING NOT NULL, table_name STRING, " + OPTIONS;

  /** By id. Any session of this driver may close one; each also closes itself at snapshotMaxAge. */
  private static final Map<String, Snapshot> SNAPSHOTS = new ConcurrentHashMap<>();

  public Identifier[] in(String[] namespace) {
    return all().stream()
        .filter(procedure -> isSystem(namespace))
        .map(procedure -> Identifier.of(namespace, procedure.name()))
        .toArray(Identifier[]::new);
  }

  public UnboundProcedure named(Identifier identifier) {
    List<Procedure> all = all();
    return all.stream()
        .filter(
            procedure ->
                isSystem(identifier.namespace())
                    && procedure.name().equalsIgnoreCase(identifier.name()))
        .findFirst()
        .orElseThrow(
            () ->
                Errors.configuration(
                    "There is no procedure %s. Those of %s.system are: %s.",
                    identifier,
                    database.name(),
                    all.stream().map(Procedure::name).collect(joining(", "))));
  }

  private List<Procedure> all() {
    return List.of(
        new Procedure(
            "plan",
            "Says how a read of every row would go.",
            "table_name STRING NOT NULL, " + OPTIONS,
            this::plan),
        new Procedure(
            "count",
            "Counts rows, and can stop and resume.",
            "table_name STRING NOT NULL, "
                + OPTIONS
                + ", where_sql STRING, max_run_time STRING, resume_from STRING",
            this::count),
        new Procedure(
            "backfill",
            "Starts or resumes a backfill.",
            "name STRING NOT NULL, table_name STRING NOT NULL, set_sql STRING, where_sql STRING, dry_run BOOLEAN, "
                + OPTIONS
                + ", delete_rows BOOLEAN, statement_sql STRING, index_where_sql STRING, lock_rows BOOLEAN, max_batches BIGINT, max_run_time STRING",
            this::backfill),
        new Procedure(
            "backfill_status",
            "Says how far a backfill has come.",
            CONTROL,
            call -> control(call, false, Backfill::status)),
        new Procedure(
            "pause_backfill",
            "Makes a backfill's runners wait.",
            CONTROL,
            call -> control(call, true, Backfill::pause)),
        new Procedure(
            "resume_backfill",
            "Lets a backfill's runners go on.",
            CONTROL,
            call -> control(call, true, Backfill::resume)),
        new Procedure(
            "restart_backfill",
            "Forgets a backfill's progress and definition.",
            CONTROL,
            call -> control(call, false, backfill -> backfill.restart().status())),
        new Procedure("open_snapshot", "Opens a snapshot for reads to share.", OPTIONS, this::open),
        new Procedure(
            "close_snapshot",
            "Releases a snapshot.",
            "snapshot_id STRING NOT NULL",
            Procedures::close));
  }

  private Result plan(Arguments call) {
    Plan plan = table(call, call.text("table_name")).plan();
    return Result.of(
        "key STRING, strategy STRING, batch_rows BIGINT, batches BIGINT, partitions INT, sampled BOOLEAN, advice ARRAY<STRING>, sql STRING, walk_sql STRING",
        plan.key(),
        plan.strategy(),
        plan.batchRows(),
        plan.partitions().stream().mapToLong(Plan.Partition::batches).sum(),
        plan.partitions().size(),
        plan.sampled(),
        plan.advice(),
        plan.sql(),
        plan.walkSql());
  }

  private Result count(Arguments call) {
    String earlier =
        SessionDefaults.options(SparkSession.active(), database.with(call.options()))
            .find(Option.WHERE)
            .orElse("");
    call.find("where_sql")
        .ifPresent(
            sql -> {
              call.options().keySet().removeIf(name -> name.strip().equalsIgnoreCase("where"));
              call.options()
                  .put(
                      "where", earlier.isBlank() ? sql : "(" + earlier + "\n) AND (" + sql + "\n)");
            });
    Count count =
        table(call, call.text("table_name"))
            .count()
            .resumeFrom(call.find("resume_from").orElse(null));
    CountResult result = call.duration("max_run_time").map(count::maxRunTime).orElse(count).run();
    return Result.of(
        "count BIGINT, done BOOLEAN, token STRING", result.count(), result.done(), result.token());
  }

  private Result backfill(Arguments call) {
    Backfill backfill = table(call, call.text("table_name")).backfill(call.text("name"));
    boolean deletes = call.flag("delete_rows").orElse(false);
    if (Stream.of(call.find("set_sql").isPresent(), deletes, call.find("statement_sql").isPresent())
            .filter(given -> given)
            .count()
        != 1) {
      throw Errors.configuration(
          "Procedure backfill takes exactly one of set_sql, delete_rows => true and statement_sql.");
    }
    backfill = deletes ? backfill.delete() : backfill;
    backfill = call.find("set_sql").map(backfill::set).orElse(backfill);
    backfill = call.find("statement_sql").map(backfill::statement).orElse(backfill);
    backfill = call.find("where_sql").map(backfill::where).orElse(backfill);
    backfill = call.find("index_where_sql").map(backfill::indexWhere).orElse(backfill);
    backfill = call.flag("lock_rows").map(backfill::lockRows).orElse(backfill);
    backfill =
        call.find("max_batches").map(Long::valueOf).map(backfill::maxBatches).orElse(backfill);
    backfill = call.duration("max_run_time").map(backfill::maxRunTime).orElse(backfill);
    if (call.flag("dry_run").orElse(false)) {
      DryRun dry = backfill.dryRun();
      return Result.of(
          "sql STRING, explain STRING, estimated_rows BIGINT, estimated_batches BIGINT, advice ARRAY<STRING>",
          dry.sql(),
          dry.explain(),
          dry.estimatedRows(),
          dry.estimatedBatches(),
          dry.advice());
    }
    BackfillResult result = backfill.run();
    return Result.of(
        "name STRING, state STRING, percent DOUBLE, rows BIGINT, batches BIGINT, done BOOLEAN",
        result.status().name(),
        result.status().state().name(),
        result.status().percent(),
        result.rows(),
        result.batches(),
        result.done());
  }

  private Result control(
      Arguments call, boolean mustExist, Function<Backfill, BackfillStatus> action) {
    String name = call.text("name").strip();
    Optional<String> table =
        call.find("table_name")
            .or(() -> database.connected(call.options(), session -> Ledger.tableOf(session, name)));
    if (table.isEmpty() && mustExist) {
      throw Errors.configuration(
          "No ledger has a backfill \"%s\". Check the name, and the option ledgerTable.", name);
    }
    BackfillStatus status =
        table
            .map(found -> action.apply(table(call, found).backfill(name)))
            .orElse(
                new BackfillStatus(
                    name,
                    BackfillStatus.State.NOT_STARTED,
                    0,
                    0,
                    0,
                    Optional.empty(),
                    Optional.empty()));
    return Result.of(
        "name STRING, state STRING, percent DOUBLE, rows BIGINT, batches BIGINT, done BOOLEAN, waiting STRING, error STRING",
        status.name(),
        status.state().name(),
        status.percent(),
        status.rows(),
        status.batches(),
        status.done(),
        status.waiting(),
        status.error());
  }

  private Result open(Arguments call) {
    Snapshot snapshot = EachBatch.snapshot(SparkSession.active(), database.with(call.options()));
    SNAPSHOTS.put(snapshot.id(), snapshot);
    return Result.of("snapshot_id STRING", snapshot.id());
  }

  private static Result close(Arguments call) {
    String id = call.text("snapshot_id").strip().toUpperCase(Locale.ROOT);
    Optional.ofNullable(SNAPSHOTS.remove(id))
        .orElseThrow(
            () ->
                Errors.configuration(
                    "Snapshot %s is not open. Give a snapshot_id that open_snapshot has returned.",
                    id))
        .close();
    return Result.of("snapshot_id STRING", id);
  }

  /** The name is as PostgreSQL would have it, with or without the catalog's in front. */
  private EachBatch table(Arguments call, String name) {
    List<String> words = SqlText.tokens(name);
    Map<String, String> options = database.with(call.options());
    options.put(
        "dbtable",
        words.size() == 5
                && words.get(0).equalsIgnoreCase(database.name())
                && words.get(1).equals(".")
            ? SqlText.after(name, 2)
            : name);
    return EachBatch.table(SparkSession.active(), options);
  }

  private static boolean isSystem(String[] namespace) {
    return namespace.length == 1 && namespace[0].equalsIgnoreCase("system");
  }
}
