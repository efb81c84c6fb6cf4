package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Backfill;

final class ResumeBackfillProcedure extends BackfillControl {
  ResumeBackfillProcedure() {
    super("resume_backfill", "Lets a backfill's runners go on.", Backfill::resume, true);
  }
}
