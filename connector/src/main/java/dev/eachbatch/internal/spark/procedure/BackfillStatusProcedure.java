package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Backfill;

final class BackfillStatusProcedure extends BackfillControlProcedure {
  BackfillStatusProcedure() {
    super("backfill_status", "Says how far a backfill has come.", false, NAME, TABLE, OPTIONS);
  }

  @Override
  void act(Backfill backfill, Arguments call) {}
}
