package dev.eachbatch.internal.spark.procedure;

final class RestartBackfillProcedure extends BackfillControl {
  RestartBackfillProcedure() {
    super(
        "restart_backfill",
        "Forgets a backfill's progress and definition.",
        backfill -> backfill.restart().status(),
        false);
  }
}
