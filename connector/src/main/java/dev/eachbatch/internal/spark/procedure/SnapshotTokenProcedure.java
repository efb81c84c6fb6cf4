package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ChangeToken;

final class SnapshotTokenProcedure extends Procedure {
  SnapshotTokenProcedure() {
    super(
        "snapshot_token",
        "Gives the token of an open snapshot, for the option changedSince.",
        "snapshot_id STRING NOT NULL");
  }

  @Override
  ProcedureResult call(Arguments call) {
    Options options = call.parsedOptions().with(Option.SNAPSHOT_ID, call.text("snapshot_id"));
    return ProcedureResult.of("token STRING", ChangeToken.of(options).text());
  }
}
