package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.backfill.ledger.LedgerDamage;
import dev.eachbatch.internal.backfill.ledger.MissedRow;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.RaiseSql;
import java.sql.SQLException;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.commons.collections4.SetUtils;
import org.apache.commons.lang3.exception.ExceptionUtils;

/**
 * Does a backfill's work on one range, inside a transaction that has locked its place in the
 * ledger.
 */
record RangeChange(
    BackfillSpec spec,
    Optional<Branch> branch,
    Transaction transaction,
    String transactionId,
    Optional<Round> round) {
  /**
   * What a batch has done to the rows of a checklist.
   *
   * @param reached the hashes of the rows that it has changed, or has found that it need not change
   */
  record Listed(long changed, Set<Long> reached) {}

  /**
   * Makes the transaction's next round trip fail if the table or its key is no longer what it was.
   * The first query locks the table against a rename.
   */
  static void check(BackfillSpec spec, Transaction transaction) {
    String name = spec.table().name();
    transaction.first(
        List.of(
            "SELECT FROM ONLY " + name + " WHERE false",
            RaiseSql.when(
                "to_regclass(%s) IS DISTINCT FROM '%d'::oid"
                    .formatted(Quote.text(name), spec.tableOid()),
                Kind.CONFIGURATION,
                new LedgerDamage(spec.ledger()).replaced(name))));
    transaction.first(spec.keyChecks());
  }

  /**
   * Changes a range, and returns how many rows it has changed.
   *
   * @param shown the range's ends as a user's code is told them
   */
  long run(Range.Keys range, Range.Keys shown) {
    transaction.switchSettings(spec.table().settings(), spec.settings());
    transaction.first(spec.work().locks(spec.change().in(branch), range));
    return change(spec.change().in(branch), range, shown);
  }

  /**
   * Changes the rows of a range that have these hashes. They are locked first, so that it is known
   * which of them the work finds.
   *
   * @param snapshot one that was taken earlier in this transaction
   */
  Listed runListed(StableKey stable, Range.Keys range, List<Long> rows, String snapshot) {
    transaction.switchSettings(spec.table().settings(), spec.settings());
    ChangeSql listed = spec.change().in(branch).filtered(stable.among(rows));
    if (!stable.mayLock() && spec.work().deletes()) {
      // The rows that it deletes stay open, until the next listing shows that they are gone.
      long deleted = change(listed, range, range);
      return new Listed(deleted, passedOver(stable, range, rows, snapshot));
    }
    Set<Long> locked = hashes(listed.lockRows(range, stable.rowHash()));
    Set<Long> reached =
        locked.size() == rows.size()
            ? locked
            : SetUtils.union(locked, passedOver(stable, range, rows, snapshot));
    return new Listed(
        locked.isEmpty()
            ? 0
            : change(spec.change().in(branch).filtered(stable.among(locked)), range, range),
        reached);
  }

  /** Changes the missed rows that the round has read again, and returns how many it has changed. */
  long runMissed(List<MissedRow> rows) {
    transaction.switchSettings(spec.table().settings(), spec.settings());
    long changed = round.orElseThrow().retry(transaction, spec.change().in(branch), rows);
    transaction.first(PartitionSql.attached(spec.table().name(), branch));
    return changed;
  }

  /**
   * The listed rows that do not match, or that have not changed since the snapshot: the last
   * statement has seen those.
   */
  private Set<Long> passedOver(
      StableKey stable, Range.Keys range, List<Long> rows, String snapshot) {
    WalkSpec table = spec.table().in(branch);
    String outputs =
        ", CASE WHEN NOT %s THEN NULL WHEN %s OR NOT %s THEN %s END AS row_hash"
            .formatted(
                stable.among(rows),
                stable.hasXmin() ? StorageSql.writtenBefore(snapshot) : "false",
                Conditions.opaque(table.source().filters()),
                stable.rowHash());
    return hashes(
        List.of(
            "SELECT row_hash FROM (%s) listed"
                .formatted(table.sql().rows(range, BatchSql.NO_LIMIT, outputs))));
  }

  private Set<Long> hashes(List<String> queries) {
    return transaction.answers(queries).stream()
        .flatMap(List::stream)
        .flatMap(row -> Stream.ofNullable(row.values().get(0)))
        .map(Long::valueOf)
        .collect(toSet());
  }

  private long change(ChangeSql change, Range.Keys range, Range.Keys shown) {
    long changed = 0;
    if (spec.work() instanceof Work.Code code) {
      call(
          code,
          new WalkSpec(spec.table().name(), change.source(), change.key(), spec.table().settings()),
          range,
          shown);
    } else if (round.isPresent()) {
      changed = round.get().change(transaction, change, range);
    } else {
      changed = transaction.change(spec.work().statements(change, range));
    }
    // By now the batch has its partition locked.
    transaction.first(PartitionSql.attached(spec.table().name(), branch));
    return changed;
  }

  private void call(Work.Code code, WalkSpec table, Range.Keys range, Range.Keys shown) {
    transaction.lend(
        connection -> {
          try {
            code.callback().run(connection, table, range, shown);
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
  }
}
