package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Backfill;

final class PauseBackfillProcedure extends BackfillControlProcedure {
  PauseBackfillProcedure() {
    super("pause_backfill", "Makes a backfill's runners wait.", true, NAME, TABLE, OPTIONS);
  }

  @Override
  void act(Backfill backfill, Arguments call) {
    backfill.pause();
  }
}
