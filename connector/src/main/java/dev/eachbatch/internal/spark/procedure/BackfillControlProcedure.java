package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.EachBatch;
import dev.eachbatch.internal.backfill.ledger.Ledgers;
import dev.eachbatch.internal.spark.catalog.CatalogConnection;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.function.BiFunction;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** A procedure that finds a backfill by its name, acts on it, and returns its status. */
final class BackfillControlProcedure extends Procedure {
  static final String NAME = "name STRING NOT NULL";
  static final String TABLE = "table_name STRING";
  static final String STATUS =
      "name STRING, state STRING, percent DOUBLE, rows BIGINT, batches BIGINT, done BOOLEAN, waiting STRING, error STRING";

  private final boolean mustExist;
  private final BiFunction<Backfill, Arguments, BackfillStatus> action;

  private BackfillControlProcedure(
      String name,
      String description,
      boolean mustExist,
      String parameters,
      BiFunction<Backfill, Arguments, BackfillStatus> action) {
    super(name, description, parameters, TABLE, OPTIONS);
    this.mustExist = mustExist;
    this.action = action;
  }

  static Procedure status() {
    return new BackfillControlProcedure(
        "backfill_status",
        "Says how far a backfill has come.",
        false,
        NAME,
        (backfill, call) -> backfill.status());
  }

  static Procedure pause() {
    return new BackfillControlProcedure(
        "pause_backfill",
        "Makes a backfill's runners wait.",
        true,
        NAME,
        (backfill, call) -> backfill.pause());
  }

  static Procedure resume() {
    return new BackfillControlProcedure(
        "resume_backfill",
        "Lets a backfill's runners go on.",
        true,
        NAME,
        (backfill, call) -> backfill.resume());
  }

  static Procedure tune() {
    return new BackfillControlProcedure(
        "tune_backfill",
        "Changes a backfill's pace and throttles.",
        true,
        NAME + ", tuning MAP<STRING, STRING> NOT NULL",
        (backfill, call) -> backfill.tune(call.pairs("tuning")));
  }

  static Procedure restart() {
    return new BackfillControlProcedure(
        "restart_backfill",
        "Forgets a backfill's progress and definition.",
        false,
        NAME,
        (backfill, call) -> backfill.restart().status());
  }

  @Override
  ProcedureResult call(Arguments call) {
    String name = call.text("name").strip();
    if (!mustExist && call.find("table_name").isEmpty()) {
      Optional<String> unknown =
          CatalogConnection.connected(
              call.options(),
              session ->
                  Ledgers.find(session, name).isPresent()
                      ? Optional.<String>empty()
                      : Optional.of("" + Ledgers.unknown(session, name).getMessage()));
      if (unknown.isPresent()) {
        LoggerFactory.getLogger(BackfillControlProcedure.class).warn("{}", unknown.get());
        return ProcedureResult.of(STATUS, name, "NOT_STARTED", 0.0, 0L, 0L, false, null, null);
      }
    }
    return ProcedureResult.of(STATUS, values(action.apply(find(call), call)).toArray());
  }

  static Backfill find(Arguments call) {
    String name = call.text("name");
    return call.find("table_name")
        .map(table -> call.table(table).backfill(name))
        .orElseGet(() -> EachBatch.database(SparkSession.active(), call.options()).backfill(name));
  }

  /** The values for the columns of {@link #STATUS}. */
  static List<@Nullable Object> values(BackfillStatus now) {
    return Arrays.asList(
        now.name(),
        now.state().name(),
        now.percent(),
        now.rows(),
        now.batches(),
        now.done(),
        now.waiting().orElse(null),
        now.error().orElse(null));
  }
}
