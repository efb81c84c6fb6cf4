package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Report;
import dev.eachbatch.internal.common.Errors;

final class VerifyProcedure extends Procedure {
  VerifyProcedure() {
    super(
        "verify",
        "Checks an export, or a synced copy, against the database.",
        "dir STRING NOT NULL",
        OPTIONS,
        ExportProcedure.CHOICES,
        "exact BOOLEAN");
  }

  @Override
  ProcedureResult call(Arguments call) {
    Report report = ExportProcedure.chosen(call).verify(call.text("dir"));
    // An incomplete export has no tables, and an empty result would look like no damage.
    if (!report.ok() && report.tables().isEmpty()) {
      throw Errors.data("%s", String.join(" ", report.notes()));
    }
    if (call.flag("exact").orElse(false) && !report.equal()) {
      throw Errors.data(
          "%s does not equal the database, or was not all compared.\n%s", call.text("dir"), report);
    }
    return ExportProcedure.result(report);
  }
}
