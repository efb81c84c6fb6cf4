package dev.eachbatch.internal.backfill;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import java.sql.SQLException;
import java.util.Optional;
import org.apache.commons.lang3.exception.ExceptionUtils;

/** Does a backfill's work on one range, inside a transaction that has the right to. */
record RangeChange(
    BackfillSpec spec, Optional<Branch> branch, Transaction transaction, String transactionId) {
  WalkSpec table() {
    return spec.table().in(branch);
  }

  /** Fails if the table or its key is no longer what it was. */
  void check() {
    String name = table().name();
    if (transaction.answers(LedgerSql.sameTable(name, spec.tableOid())).get(1).isEmpty()) {
      throw Errors.configuration("%s", new LedgerDamage(spec.ledger()).replaced(name));
    }
    transaction.first(spec.keyChecks());
  }

  /** Returns how many rows it has changed. */
  long run(Range.Keys range) {
    ChangeSql change = spec.change().in(branch);
    transaction.switchSettings(table().settings(), spec.settings());
    transaction.first(spec.work().locks(change, range));
    long changed =
        spec.work() instanceof Work.Code code
            ? call(code, range)
            : transaction.change(spec.work().statements(change, range));
    // By now the batch has its partition locked.
    transaction.first(PartitionSql.attached(table().name(), branch));
    return changed;
  }

  private long call(Work.Code code, Range.Keys range) {
    transaction.lend(
        connection -> {
          try {
            code.callback().run(connection, spec.table(), range);
            return true;
          } catch (Exception e) {
            // Libraries wrap the driver's errors, which say whether to try again.
            SQLException cause = ExceptionUtils.throwableOfType(e, SQLException.class);
            if (cause != null) {
              throw cause;
            }
            Kind kind = e instanceof EachBatchException ours ? ours.kind() : Kind.CONFIGURATION;
            throw PostgresException.permanent(kind, "forEach threw " + e, e);
          }
        });
    if (!transaction.rows("SELECT pg_current_xact_id()").get(0).text(0).equals(transactionId)) {
      throw PostgresException.permanent(
          Kind.CONFIGURATION,
          "forEach ended the batch's transaction, so its work may be committed without its progress. Remove its COMMIT or ROLLBACK",
          null);
    }
    return 0;
  }
}
