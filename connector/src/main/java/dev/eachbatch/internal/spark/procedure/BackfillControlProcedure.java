package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.EachBatch;
import dev.eachbatch.internal.backfill.Ledgers;
import dev.eachbatch.internal.spark.catalog.CatalogConnection;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** A procedure that finds a backfill by its name, acts on it, and returns its status. */
abstract class BackfillControlProcedure extends Procedure {
  static final String NAME = "name STRING NOT NULL";
  static final String TABLE = "table_name STRING";
  static final String STATUS =
      "name STRING, state STRING, percent DOUBLE, rows BIGINT, batches BIGINT, done BOOLEAN, waiting STRING, error STRING";

  private final boolean mustExist;

  BackfillControlProcedure(
      String name, String description, boolean mustExist, String... parameters) {
    super(name, description, parameters);
    this.mustExist = mustExist;
  }

  abstract void act(Backfill backfill, Arguments call);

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
    Backfill backfill = find(call);
    act(backfill, call);
    return ProcedureResult.of(STATUS, values(backfill.status()).toArray());
  }

  static Backfill find(Arguments call) {
    String name = call.text("name");
    return call.find("table_name")
        .map(table -> call.table(table).backfill(name))
        .orElseGet(() -> EachBatch.database(SparkSession.active(), call.options()).backfill(name));
  }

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
