package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Backfill;

final class RestartBackfillProcedure extends BackfillControlProcedure {
  RestartBackfillProcedure() {
    super(
        "restart_backfill",
        "Forgets a backfill's progress and definition.",
        false,
        NAME,
        TABLE,
        OPTIONS);
  }

  @Override
  void act(Backfill backfill, Arguments call) {
    backfill.restart();
  }
}
