package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Backfill;

final class TuneBackfillProcedure extends BackfillControlProcedure {
  TuneBackfillProcedure() {
    super(
        "tune_backfill",
        "Changes a backfill's pace and throttles.",
        true,
        NAME,
        "tuning MAP<STRING, STRING> NOT NULL",
        TABLE,
        OPTIONS);
  }

  @Override
  void act(Backfill backfill, Arguments call) {
    backfill.tune(call.pairs("tuning"));
  }
}
