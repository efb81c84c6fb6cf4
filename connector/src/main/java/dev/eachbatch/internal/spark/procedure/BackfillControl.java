package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.internal.backfill.Ledger;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.spark.catalog.Database;
import java.util.Optional;
import java.util.function.Function;

/** A procedure that finds a backfill by its name, acts on it, and returns its status. */
abstract class BackfillControl extends Procedure {
  private final Function<Backfill, BackfillStatus> action;
  private final boolean mustExist;

  BackfillControl(
      String name,
      String description,
      Function<Backfill, BackfillStatus> action,
      boolean mustExist) {
    super(name, description, "name STRING NOT NULL, table_name STRING", OPTIONS);
    this.action = action;
    this.mustExist = mustExist;
  }

  @Override
  Result call(Arguments call) {
    String backfill = call.text("name").strip();
    Optional<String> table =
        call.find("table_name")
            .or(
                () ->
                    Database.connected(
                        call.options(), session -> Ledger.tableOf(session, backfill)));
    Errors.refuse(
        table.isEmpty() && mustExist,
        "No ledger has a backfill \"%s\". Check the name, and the option ledgerTable.",
        backfill);
    String columns =
        "name STRING, state STRING, percent DOUBLE, rows BIGINT, batches BIGINT, done BOOLEAN, waiting STRING, error STRING";
    if (table.isEmpty()) {
      return Result.of(columns, backfill, "NOT_STARTED", 0.0, 0L, 0L, false, null, null);
    }
    BackfillStatus now = action.apply(call.table(table.get()).backfill(backfill));
    return Result.of(
        columns,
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
