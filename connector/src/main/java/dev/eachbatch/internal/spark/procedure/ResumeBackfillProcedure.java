package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Backfill;

final class ResumeBackfillProcedure extends BackfillControlProcedure {
  ResumeBackfillProcedure() {
    super("resume_backfill", "Lets a backfill's runners go on.", true, NAME, TABLE, OPTIONS);
  }

  @Override
  void act(Backfill backfill, Arguments call) {
    backfill.resume();
  }
}
