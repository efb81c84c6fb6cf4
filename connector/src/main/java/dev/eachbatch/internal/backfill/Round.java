package dev.eachbatch.internal.backfill;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.backfill.ledger.LedgerPartition;
import dev.eachbatch.internal.backfill.ledger.MissedRow;
import dev.eachbatch.internal.backfill.ledger.MissedSql;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * The write of one round: first the missed rows that it has read again, and then its range, batch
 * by batch.
 */
final class Round {
  private static final int MOST_TRIES = 5;

  /** So many rows may be set aside for changing too often, unless maxFailedRows allows more. */
  private static final long MOST_SET_ASIDE = 10_000;

  /** Each missed row is a subquery, so a statement has only this many. */
  static final int MOST_RETRIES = 200;

  /** A round ends once it has missed more rows than this, and than it has changed. */
  private static final long FEW_MISSED = 100;

  /** Missed rows of one branch that have been tried equally often. */
  record Retry(Optional<Branch> branch, List<MissedRow> rows) {}

  /**
   * What a round has read.
   *
   * @param start the partition as it was before
   * @param unchanged a condition that a row has not been written since just before the read
   * @param end where the range from that position ends, if a range was read
   */
  record Extent(
      LedgerPartition start, String unchanged, List<Retry> retries, Optional<RangeEnd> end) {}

  private final BackfillSpec spec;
  private final Extent extent;
  private final Rounds.Prepared prepared;
  private final MissedSql ledger;
  private final Deque<Retry> retries;
  private final Set<Long> transactions = new HashSet<>();
  private long changed;
  private long missed;
  private boolean over;

  Round(BackfillSpec spec, Extent extent, Rounds.Prepared prepared) {
    this.spec = spec;
    this.extent = extent;
    this.prepared = prepared;
    this.ledger = spec.ledger().missed(extent.start.number());
    this.retries = new ArrayDeque<>(extent.retries);
  }

  boolean outlastsDeadline() {
    return prepared.outlastsDeadline();
  }

  /**
   * Whether nothing is left to write, another runner has been at work, or what was read is mostly
   * out of date.
   */
  boolean endsAt(LedgerPartition now) {
    boolean own =
        now.batches() == extent.start.batches() || transactions.contains(now.lastTransaction());
    boolean passed =
        now.done() || extent.end.filter(end -> !end.equals(now.rest().from())).isEmpty();
    over = !own || (retries.isEmpty() && passed) || missed > Math.max(FEW_MISSED, changed);
    return over;
  }

  /** Whether the round has ended by itself, and not for a reason to end the job. */
  boolean over() {
    return over;
  }

  /** Notes a transaction of this round, whose COMMIT may get no answer. */
  void commits(String transaction) {
    transactions.add(Long.valueOf(transaction));
  }

  /** Cuts the partition's rest down to what has been read. */
  Range.Keys limit(Range.Keys rest) {
    return new Range.Keys(rest.from(), extent.end.orElseThrow());
  }

  Optional<Retry> nextRetry(long most) {
    return Optional.ofNullable(retries.peek())
        .map(next -> new Retry(next.branch, next.rows.stream().limit(most).toList()));
  }

  /** Notes that the rows of {@link #nextRetry} have been dealt with. */
  void retried(Retry done) {
    Retry first = retries.remove();
    if (first.rows.size() > done.rows.size()) {
      retries.push(
          new Retry(first.branch, first.rows.subList(done.rows.size(), first.rows.size())));
    }
  }

  /** Changes a batch, and returns how many rows it has changed. */
  long change(Transaction transaction, ChangeSql change, Range.Keys range) {
    Rounds.Written written = prepared.writeBatch(transaction, change, range);
    if (!written.missed().isEmpty()) {
      transaction.first(List.of(ledger.add(keys(written.missed()), 1)));
    }
    changed += written.changed();
    missed += written.missed().size();
    return written.changed();
  }

  /**
   * Changes missed rows, which the transaction has removed from the ledger, and puts back those
   * that it misses again.
   */
  long retry(Transaction transaction, ChangeSql change, List<MissedRow> rows) {
    List<Range.Keys> ranges = rows.stream().map(MissedRow::range).distinct().toList();
    Rounds.Written written = prepared.write(transaction, change, ranges);
    Set<RangeEnd.Boundary> again = keys(written.missed());
    if (spec.rowsMove()) {
      // A key that is gone may be that of a row which has moved.
      Set<RangeEnd.Boundary> seen = keys(written.met());
      seen.addAll(
          keys(transaction.rows(change.unwanted().select(ranges, change.keyTexts(), false))));
      rows.stream().map(MissedRow::key).filter(key -> !seen.contains(key)).forEach(again::add);
    }
    int tries = rows.get(0).tries() + 1;
    if (!again.isEmpty() && tries < MOST_TRIES) {
      transaction.first(List.of(ledger.add(again, tries)));
    } else if (!again.isEmpty()) {
      setAside(transaction, again);
    }
    return written.changed();
  }

  private void setAside(Transaction transaction, Set<RangeEnd.Boundary> keys) {
    String why =
        "changed%s between its read and its write, %d times in a row%s"
            .formatted(
                spec.rowsMove() ? " or moved" : "",
                MOST_TRIES,
                spec.work().deletes() ? "; or a trigger or a policy keeps it" : "");
    long most = Math.max(MOST_SET_ASIDE, spec.options().get(Option.MAX_FAILED_ROWS));
    if (transaction.change(List.of(ledger.setAside(keys, "The row was " + why + ".", most))) == 0) {
      throw PostgresException.permanent(
          Kind.CHANGED,
          "a row was %s. No more than %d rows are set aside for that, unless maxFailedRows is higher"
              .formatted(why, most),
          null);
    }
  }

  private Set<RangeEnd.Boundary> keys(List<TextRow> rows) {
    int columns = spec.table().key().columns().size();
    return rows.stream()
        .map(row -> row.boundary(columns))
        .collect(Collectors.toCollection(LinkedHashSet::new));
  }
}
