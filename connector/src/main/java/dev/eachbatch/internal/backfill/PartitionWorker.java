package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.Checklist;
import dev.eachbatch.internal.backfill.ledger.Failure;
import dev.eachbatch.internal.backfill.ledger.LedgerDamage;
import dev.eachbatch.internal.backfill.ledger.LedgerEntry;
import dev.eachbatch.internal.backfill.ledger.LedgerPartition;
import dev.eachbatch.internal.backfill.ledger.LedgerPartitionSql;
import dev.eachbatch.internal.backfill.ledger.LedgerPartitionSql.Progress;
import dev.eachbatch.internal.backfill.ledger.MissedRow;
import dev.eachbatch.internal.backfill.ledger.MissedSql;
import dev.eachbatch.internal.backfill.ledger.Watch;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.walk.KeyQueries;
import dev.eachbatch.internal.postgres.connection.PendingCommit;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import dev.eachbatch.internal.throttle.BatchSizer;
import dev.eachbatch.internal.throttle.BatchTime;
import dev.eachbatch.internal.throttle.Throttles;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import org.apache.commons.collections4.ListUtils;
import org.apache.commons.lang3.StringUtils;

/**
 * Runs one partition. Each batch is one transaction: lock the partition's row in the ledger, take
 * the range from the position in that row, do the work, move the position, commit. The ledger holds
 * all the state, so whoever runs the partition next, after whatever fault, does exactly what is
 * left.
 */
final class PartitionWorker {
  /** A longer rest is taken in steps, so that a pause or a tuning is noticed. */
  private static final Duration LONGEST_REST = Duration.ofSeconds(1);

  private static final Optional<Duration> AT_ONCE = Optional.of(Duration.ZERO);
  private static final Optional<Duration> STOP = Optional.empty();

  /** A range of one row, and how it has failed. */
  private record BadRow(Range.Keys range, PostgresException failure) {}

  private final Session session;
  private final BackfillSpec spec;
  private final BackfillSpec.Quota quota;
  private final LedgerPartitionSql ledger;
  private final BatchSizer sizer;
  private final Throttles throttles;
  private final long mostFailed;
  private final KeyQueries queries;
  private final Optional<ChecklistWalk> checklists;
  private Optional<Round> round = Optional.empty();
  private long restEnd;
  private Optional<Range.Keys> running = Optional.empty();
  private boolean runningOneRow;
  private Optional<BadRow> badRow = Optional.empty();

  /** A batch whose COMMIT got no answer, until the ledger has been read again. */
  private Optional<Range.Keys> unanswered = Optional.empty();

  /**
   * The job's first batch follows the driver's review of the table, and goes ahead though its rows
   * look reloaded.
   */
  private boolean justReviewed;

  PartitionWorker(Session session, BackfillSpec spec, BackfillSpec.Quota quota) {
    this.session = session;
    this.spec = spec;
    this.quota = quota;
    this.ledger = spec.ledger().partition(quota.partition());
    this.throttles = Throttles.of(session, spec.rate(), spec.health(), spec.table()::name);
    this.sizer =
        throttles.sizer(
            spec.health(), spec.rate(), BatchTime.brief(spec.options(), spec.work().batchTime()));
    this.mostFailed = spec.options().get(Option.MAX_FAILED_ROWS);
    this.restEnd = session.link().nanos();
    this.queries = new KeyQueries(spec.table().key());
    this.checklists =
        Optional.ofNullable(spec.stable())
            .map(stable -> new ChecklistWalk(session, spec, stable, quota, queries));
    this.justReviewed = quota.equals(spec.quotas().get(0));
  }

  /** Leave to read: the partition as the ledger has it, and the time until the deadline. */
  record Permit(LedgerPartition partition, Duration left) {}

  /**
   * What a turn does once it has the partition. It returns how long to rest afterwards, or empty if
   * it was the last.
   */
  private interface Action {
    Optional<Duration> take(Transaction transaction, PendingCommit pending, Permit permit);
  }

  /** Runs the batches of one round. */
  void run(Round read) {
    round = Optional.of(read);
    run();
    round = Optional.empty();
  }

  /** Waits until a batch could run, and returns empty if this task is to stop instead. */
  Optional<Permit> await() {
    List<Permit> given = new ArrayList<>();
    takeTurns(
        (transaction, pending, permit) -> {
          transaction.commit(List.of());
          given.add(permit);
          return STOP;
        });
    return given.stream().findFirst();
  }

  /** About how many keys a batch has. */
  long batchRows() {
    return sizer.usualRows();
  }

  Throttles throttles() {
    return throttles;
  }

  private void takeTurns(Action action) {
    throttles.takeTurns(Duration.ZERO, throttled -> turn(throttled, action));
  }

  void run() {
    try {
      takeTurns(
          (transaction, pending, permit) ->
              new Step(transaction, pending, permit.partition).take());
      throttles.limiter().settle();
    } catch (PostgresException failure) {
      String subject =
          "Backfill \"%s\" of %s stopped%s"
              .formatted(
                  spec.ledger().name(),
                  spec.table().name(),
                  unanswered
                      .map(
                          range ->
                              at(range)
                                  + " (its COMMIT got no answer, so it may or may not have taken effect. status() tells which, and another run changes no row twice)")
                      .orElse(running.map(this::at).orElse("")));
      throw spec.work() instanceof Work.Code
          ? failure.during(subject)
          : failure.whileRunning(subject);
    }
  }

  /**
   * A batch that a row fails is halved until it is that row alone, which the next turn sets aside.
   */
  private Optional<Duration> turn(Optional<String> throttled, Action action) {
    // A user's code may do more than SQL, so it is not run again unasked.
    Predicate<PostgresException> ofRow =
        failure ->
            Failure.ofOneRow(failure) && (mostFailed > 0 || !(spec.work() instanceof Work.Code));
    try {
      return sizer.run(() -> attempt(throttled, action), ofRow);
    } catch (PostgresException failure) {
      if (queries.learns(failure)) {
        return AT_ONCE;
      } else if (!ofRow.test(failure) || !runningOneRow) {
        throw failure;
      } else if (mostFailed == 0) {
        throw failure.finalAs(
            failure.kind(),
            StringUtils.stripEnd(failure.getMessage(), ".")
                + ". With maxFailedRows, such rows are set aside and the rest go on");
      }
      badRow = running.map(range -> new BadRow(range, failure));
      return AT_ONCE;
    }
  }

  /** Returns how long to rest before the next attempt, or empty if this task is to stop. */
  private Optional<Duration> attempt(Optional<String> throttled, Action action) {
    running = Optional.empty();
    runningOneRow = false;
    try (Transaction transaction = new Transaction(session, spec.table().settings())) {
      // These are two statements, so that the second sees all that was committed before the lock
      // was taken.
      List<List<TextRow>> answers = transaction.answers(List.of(ledger.lock(), ledger.read()));
      LedgerEntry entry =
          LedgerEntry.of(answers.get(1))
              .filter(found -> found.id().equals(spec.id()))
              .orElseThrow(spec.ledger()::restarted);
      LedgerPartition partition = entry.partitions().get(0);
      unanswered = Optional.empty();
      Optional<String> damage =
          new LedgerDamage(spec.ledger()).of(partition, spec.table().key().columns().size());
      if (damage.isPresent()) {
        throw Errors.data("%s", damage.get());
      }
      boolean waits = throttled.isPresent() || answers.get(0).isEmpty();
      Duration rest = Duration.ofNanos(restEnd - session.link().nanos());
      Duration left =
          !waits && round.filter(Round::outlastsDeadline).isPresent()
              ? LONGEST_REST
              : Duration.ofMillis(spec.deadline() - entry.clock());
      if (round.filter(read -> read.endsAt(partition)).isPresent()
          || !partition.hasWork()
          || (quota.onlyMissed() && partition.missed() == 0)
          || entry.error().isPresent()
          || entry.paused()
          || !entry.tuning().equals(spec.tuning())
          || partition.batches() >= quota.most()
          || (left.isNegative() && (waits || partition.batches() >= quota.least()))) {
        transaction.commit(List.of());
        return STOP;
      } else if (waits) {
        justReviewed = false;
        transaction.commit(List.of(ledger.waiting(throttled)));
        return Optional.of(Throttles.POLL);
      } else if (!rest.isNegative() && !rest.isZero()) {
        transaction.commit(List.of());
        return Optional.of(Collections.min(List.of(left, rest, LONGEST_REST)));
      }
      RangeChange.check(spec, transaction);
      TextRow locked = answers.get(0).get(0);
      return action
          .take(
              transaction,
              new PendingCommit(locked.text("id"), locked.text("life")),
              new Permit(partition, left))
          .map(pause -> Collections.min(List.of(left, pause, LONGEST_REST)));
    } catch (PostgresException failure) {
      if (failure.locked() && running.isPresent()) {
        String note =
            ledger.waiting(Optional.of("another transaction holds a lock" + at(running.get())));
        Transaction.run(session, spec.settings(), open -> open.change(List.of(note)));
      }
      throw failure;
    }
  }

  private String at(Range.Keys range) {
    return " at batch " + range + " of key (" + spec.table().key() + ")";
  }

  /**
   * What one transaction does once it has the partition: a batch, or the listing that must come
   * before one.
   */
  private final class Step {
    private final Transaction transaction;
    private final PendingCommit pending;
    private final LedgerPartition partition;
    private final long wanted = sizer.rows();
    private Optional<String> snapshot = Optional.empty();

    Step(Transaction transaction, PendingCommit pending, LedgerPartition partition) {
      this.transaction = transaction;
      this.pending = pending;
      this.partition = partition;
    }

    /** Returns how long to rest afterwards, or empty if this task is to stop. */
    Optional<Duration> take() {
      sizer.trying(wanted);
      Optional<Round.Retry> retry = round.flatMap(read -> read.nextRetry(wanted));
      if (retry.isPresent()) {
        return missedRows(retry.get());
      }
      Range.Keys rest = round.map(read -> read.limit(partition.rest())).orElse(partition.rest());
      Optional<Branch> branch = quota.branches().stream().findFirst();
      StableKey stable = spec.stable();
      PageSweep sweep = spec.sweep();
      if (sweep != null) {
        Cut<Range.Keys> cut = sweep.in(branch).cut(partition.rest(), wanted);
        return wholeRange(branch, new BatchCutter.Counted(cut, sweep.in(branch).rows(cut.batch())));
      } else if (stable == null) {
        if (partition.checklistOpen().isPresent()) {
          throw Errors.data(
              "%s",
              new LedgerDamage(spec.ledger())
                  .damaged(
                      "partition %d has a checklist, though no row can move"
                          .formatted(partition.number())));
        }
        return wholeRange(branch, cutter(branch).cut(rest, wanted));
      }
      ChecklistWalk walk = checklists.orElseThrow();
      if (walk.ready(partition)) {
        return listedRows(stable, walk);
      } else if (partition.checklistOpen().isEmpty()
          && quota.branches().size() <= 1
          && (stable.mayLock() || !spec.work().deletes())) {
        BatchCutter.Counted next =
            cutter(branch).cutBetweenIds(stable, rest, wanted, BatchCutter.MOST_SHARING);
        // An id with many rows is taken in several batches, unless the work is meant to lock no
        // row.
        if (next.rows() < 2 * wanted || !stable.isPrefix() || !spec.work().locksRows()) {
          return wholeRange(branch, next);
        }
      }
      Optional<Checklist> stored = walk.stored(transaction, partition);
      transaction.commit(List.of());
      walk.list(partition, rest, stored, sizer.usualRows());
      // The time of a listing says nothing of the size of a batch.
      sizer.trying(0);
      return AT_ONCE;
    }

    private Optional<Duration> wholeRange(Optional<Branch> branch, BatchCutter.Counted next) {
      Range.Keys range = next.cut().batch();
      // A single value of the key cannot be halved.
      if (!begin(
          branch, range, next.rows(), next.cut().oversized() ? 1 : Math.min(wanted, next.rows()))) {
        return STOP;
      }
      BatchCensus census = new BatchCensus(change(branch), partition, range, isBadRow());
      long changed = 0;
      if (isBadRow()) {
        setAside(branch, range);
      } else {
        StableKey stable = spec.stable();
        changed =
            change(branch)
                .run(
                    range,
                    stable != null && spec.work() instanceof Work.Code
                        ? cutter(branch).betweenRows(stable, range)
                        : range);
      }
      census.all(changed);
      Cut<Range.Keys> cut = Cut.at(partition.rest(), range.to());
      commit(next.rows(), changed, LedgerPartitionSql.advance(cut));
      return rest(cut.rest().isPresent());
    }

    private Optional<Duration> missedRows(Round.Retry retry) {
      Range.Keys first = retry.rows().get(0).range();
      running = Optional.of(first);
      runningOneRow = retry.rows().size() == 1;
      sizer.trying(retry.rows().size());
      throttles.limiter().charge(retry.rows().size());
      MissedSql missed = spec.ledger().missed(partition.number());
      List<MissedRow> open =
          transaction.rows(missed.remove(retry.rows())).stream().map(MissedRow::of).toList();
      long changed = 0;
      if (!open.isEmpty() && isBadRow()) {
        setAside(retry.branch(), first);
      } else if (!open.isEmpty()) {
        changed = change(retry.branch()).runMissed(open);
      }
      snapshot = partition.lastSnapshot();
      commit(0, changed, Progress.NONE);
      round.orElseThrow().retried(retry);
      // Rows that lie apart say nothing of the size of a batch.
      sizer.trying(0);
      return rest(true);
    }

    private Optional<Duration> listedRows(StableKey stable, ChecklistWalk walk) {
      ChecklistWalk.Slice slice = walk.next(wanted);
      int rows = slice.rows().size();
      if (!begin(slice.branch(), slice.range(), rows, rows)) {
        return STOP;
      }
      BatchCensus census =
          new BatchCensus(change(slice.branch()), partition, slice.range(), isBadRow());
      RangeChange.Listed done = new RangeChange.Listed(0, Set.of());
      if (isBadRow()) {
        done =
            setAside(slice.branch(), slice.range())
                ? new RangeChange.Listed(0, Set.copyOf(slice.rows()))
                : done;
      } else if (rows > 0) {
        done =
            change(slice.branch())
                .runListed(stable, slice.range(), slice.rows(), snapshot.orElseThrow());
      }
      census.only(done.reached());
      commit(rows, done.changed(), walk.progress(done.reached()));
      return rest(walk.committed(slice, done.reached()));
    }

    /**
     * Returns false, and ends the transaction, if the table may have been reloaded. The driver then
     * finds out.
     */
    private boolean begin(Optional<Branch> branch, Range.Keys range, long rows, long halvable) {
      running = Optional.of(range);
      runningOneRow = rows == 1;
      sizer.trying(halvable);
      Watch watch = spec.watch();
      if (watch != null) {
        // The first query locks the leaves of this batch, so they stay as the second finds them.
        WalkSql walk = spec.table().in(branch).sql();
        List<String> old =
            ListUtils.union(
                List.of(StorageSql.writtenBefore(watch.snapshot())),
                StorageSql.writtenByLastBatch(partition));
        List<List<TextRow>> answers =
            transaction.answers(
                List.of(
                    spec.hasXmin() && !justReviewed
                        ? StorageSql.rewritten(walk, range, old)
                        : "SELECT FROM (%s) locking".formatted(walk.rows(range, 0, "")),
                    StorageSql.unchanged(watch)));
        if (!answers.get(0).isEmpty() || answers.get(1).isEmpty()) {
          transaction.commit(List.of());
          return false;
        }
        snapshot = Optional.of(answers.get(1).get(0).text(0));
      }
      throttles.limiter().charge(rows);
      return true;
    }

    private boolean isBadRow() {
      return runningOneRow && running.equals(badRow.map(BadRow::range));
    }

    /** Returns false if the row is gone by now. */
    private boolean setAside(Optional<Branch> branch, Range.Keys range) {
      PostgresException failure = badRow.orElseThrow().failure();
      // A failure from here on is final, and does not make the row bad once more.
      runningOneRow = false;
      Optional<RangeEnd.Boundary> key = cutter(branch).first(range);
      if (key.isPresent()
          && transaction.change(
                  List.of(spec.ledger().failures().add(partition, key.get(), failure, mostFailed)))
              == 0) {
        throw failure.finalAs(
            failure.kind(),
            "%s. It has set aside all the rows that maxFailedRows (%d) allows"
                .formatted(failure.getMessage(), mostFailed));
      }
      return key.isPresent();
    }

    private void commit(long scanned, long changed, Progress progress) {
      String count =
          ledger.count(
              pending.id(),
              new LedgerPartitionSql.BatchCounts(scanned, changed, snapshot, throttles.takePace()),
              progress);
      round.ifPresent(read -> read.commits(pending.id()));
      pending.commit(transaction, List.of(count), unused -> unanswered = running);
      justReviewed = false;
    }

    private Optional<Duration> rest(boolean more) {
      Duration pause = spec.options().get(Option.BATCH_PAUSE);
      restEnd = session.link().nanos() + pause.toNanos();
      return (more || round.isPresent()) && partition.batches() + 1 < quota.most()
          ? Optional.of(pause)
          : STOP;
    }

    private RangeChange change(Optional<Branch> branch) {
      return new RangeChange(spec, branch, transaction, pending.id(), round);
    }

    private BatchCutter cutter(Optional<Branch> branch) {
      return new BatchCutter(spec.table().in(branch), queries, transaction::rows);
    }
  }
}
