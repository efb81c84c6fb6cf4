package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.range.Walk;
import dev.eachbatch.internal.plan.walk.KeyQueries;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.throttle.BatchSizer;
import dev.eachbatch.internal.throttle.Throttles;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import org.apache.commons.collections4.ListUtils;
import org.jspecify.annotations.Nullable;

/**
 * Runs one partition. Each batch is one transaction: lock the partition's row, take the range from
 * the position in that row, do the work, move the position, commit. Nothing is remembered between
 * batches, so whoever runs it next, after whatever fault, does exactly what is left.
 */
final class PartitionWorker {
  /** A longer rest is taken in parts, so that a pause or a tuning is noticed. */
  private static final Duration LONGEST_REST = Duration.ofSeconds(1);

  /** A range of one row, and how it has failed. */
  private record Bad(Range.Keys range, PostgresException failure) {}

  private final Session session;
  private final BackfillSpec spec;
  private final BackfillSpec.Assignment share;
  private final LedgerSql ledger;
  private final BatchSizer sizer;
  private final Throttles throttles;
  private final long mostFailed;
  private final KeyQueries queries;
  private final @Nullable PageSweep sweep;
  private long restEnd;
  private String place = "";

  /** The place of a batch whose COMMIT got no answer, until the ledger has been read again. */
  private String inDoubt = "";

  private Optional<Range.Keys> oneRow = Optional.empty();
  private Optional<Bad> bad = Optional.empty();

  PartitionWorker(Session session, BackfillSpec spec, BackfillSpec.Assignment share) {
    this.session = session;
    this.spec = spec;
    this.share = share;
    this.ledger = spec.ledger();
    this.throttles = Throttles.of(session, spec.rate(), spec.health(), spec.table()::name);
    this.sizer = throttles.sizer(spec.health(), spec.rate());
    this.mostFailed = spec.options().get(Option.MAX_FAILED_ROWS);
    this.restEnd = session.link().nanos();
    this.queries = new KeyQueries(spec.table().key());
    this.sweep = spec.sweep() == null ? null : spec.sweep().in(Optional.ofNullable(share.branch()));
  }

  void run() {
    boolean ofSql = !(spec.work() instanceof Work.Code);

    try {
      throttles.takeTurns(Duration.ZERO, this::turn);
      throttles.limiter().settle();
    } catch (PostgresException failure) {
      String subject =
          "Backfill \"%s\" of %s stopped%s"
              .formatted(
                  ledger.name(),
                  spec.table().name(),
                  inDoubt.isEmpty()
                      ? place
                      : inDoubt
                          + " (its COMMIT got no answer, so it may or may not have taken effect. status() tells which, and another run changes no row twice)");
      throw ofSql ? failure.whileRunning(subject) : failure.during(subject);
    }
  }

  /**
   * A batch that a row fails is halved until it is that row alone, which the next turn sets aside.
   */
  private Optional<Duration> turn(Optional<String> throttled) {
    // A user's code may do more than SQL, so it is not run again unasked.
    Predicate<PostgresException> ofRow =
        failure ->
            Failure.ofOneRow(failure) && (mostFailed > 0 || !(spec.work() instanceof Work.Code));
    try {
      return sizer.run(() -> attempt(throttled), ofRow);
    } catch (PostgresException failure) {
      if (queries.learns(failure)) {
        return Optional.of(Duration.ZERO);
      } else if (mostFailed == 0 || !ofRow.test(failure) || oneRow.isEmpty()) {
        throw failure;
      }
      bad = Optional.of(new Bad(oneRow.get(), failure));
      return Optional.of(Duration.ZERO);
    }
  }

  /** Returns how long to rest before the next attempt, or empty if its share is done. */
  private Optional<Duration> attempt(Optional<String> throttled) {
    place = "";
    oneRow = Optional.empty();
    boolean timed = false;
    try (Transaction transaction = new Transaction(session, spec.table().settings())) {
      // Two statements, so that the second sees all that was committed before the lock was had.
      List<List<TextRow>> answers =
          transaction.answers(
              List.of(ledger.lock(share.partition()), ledger.read(share.partition())));
      LedgerEntry entry =
          LedgerEntry.of(answers.get(1))
              .filter(found -> found.id().equals(spec.id()))
              .orElseThrow(() -> Ledger.restarted(ledger));
      LedgerEntry.LedgerPartition part = entry.parts().get(0);
      inDoubt = "";
      Optional<String> damage =
          new LedgerDamage(ledger).of(part, spec.table().key().columns().size());
      if (damage.isPresent()) {
        throw Errors.data("%s", damage.get());
      }
      timed = entry.more().isPresent();
      boolean waits = throttled.isPresent() || answers.get(0).isEmpty();
      Duration rest = Duration.ofNanos(restEnd - session.link().nanos());
      Duration left = Duration.ofMillis(spec.deadline() - entry.clock());
      if (part.done()
          || entry.error().isPresent()
          || entry.paused()
          || !entry.tuning().equals(spec.tuning())
          || part.batches() >= share.most()
          || (left.isNegative() && (waits || part.batches() >= share.least()))) {
        transaction.commit(List.of());
        return Optional.empty();
      } else if (waits) {
        transaction.commit(List.of(ledger.waiting(Optional.of(part.number()), throttled, timed)));
        return Optional.of(Throttles.POLL);
      } else if (!rest.isNegative() && !rest.isZero()) {
        transaction.commit(List.of());
        return Optional.of(Collections.min(List.of(left, rest, LONGEST_REST)));
      }
      String id = answers.get(0).get(0).text(0);
      RangeChange change =
          new RangeChange(spec, Optional.ofNullable(share.branch()), transaction, id);
      change.check();
      if (sweep != null && part.sweep().isEmpty()) {
        transaction.commit(sweep.nextPass(transaction, ledger, part, 0).stream().toList());
        return Optional.of(Duration.ZERO);
      } else if (!batch(change, part, timed) || part.batches() + 1 >= share.most()) {
        return Optional.empty();
      }
      Duration pause = spec.options().get(Option.BATCH_PAUSE);
      restEnd = session.link().nanos() + pause.toNanos();
      return Optional.of(Collections.min(List.of(left, pause, LONGEST_REST)));
    } catch (PostgresException failure) {
      if (failure.state().equals("55P03") && !place.isEmpty()) {
        Optional<String> reason = Optional.of("another transaction holds a lock" + place);
        String note = ledger.waiting(Optional.of(share.partition()), reason, timed);
        Transaction.run(session, spec.settings(), open -> open.change(List.of(note)));
      }
      throw failure;
    }
  }

  /** Returns whether this task has more to do in the partition. */
  private boolean batch(RangeChange change, LedgerEntry.LedgerPartition part, boolean timed) {
    Transaction transaction = change.transaction();
    WalkSpec table = change.table();
    long rows = sizer.rows();
    sizer.trying(rows);
    Walk walk =
        new Walk(
            (range, offset) ->
                Walker.found(
                    table.key(),
                    transaction.rows(queries.sql(table.sql().find(range, offset), "repeats"))));
    Cut<Range.Keys> cut =
        sweep == null ? walk.cut(part.rest(), rows) : sweep.cut(part.rest(), rows);
    place = " at batch " + cut.batch() + " of key (" + table.key() + ")";
    if (sweep != null) {
      rows = sweep.rows(cut.batch());
      sizer.trying(Math.min(rows, sizer.rows()));
    } else if (cut.rest().isEmpty() || cut.oversized()) {
      rows =
          transaction
              .rows(table.sql().count(cut.batch(), cut.oversized() ? Integer.MAX_VALUE : rows))
              .get(0)
              .number("rows");
      // One value cannot be halved.
      sizer.trying(cut.oversized() ? 1 : rows);
    }
    // The walk has locked the leaves of this batch, so they stay as they are found here.
    WatchedBatch watched = new WatchedBatch(change, part, cut.batch());
    if (!watched.begin()) {
      transaction.commit(List.of());
      return false;
    }
    throttles.limiter().charge(rows);
    Optional<Range.Keys> alone = rows == 1 ? Optional.of(cut.batch()) : Optional.empty();
    long changed = 0;
    if (bad.isPresent() && alone.equals(bad.map(Bad::range))) {
      setAside(transaction, part, walk.first(cut.batch()), bad.get().failure());
    } else {
      oneRow = alone;
      changed = change.run(cut.batch());
    }
    Optional<String> again =
        sweep == null || cut.rest().isPresent()
            ? Optional.empty()
            : sweep.nextPass(transaction, ledger, part, part.changed() + changed);
    List<String> notes =
        sweep != null && cut.rest().isEmpty()
            ? List.of(again.orElse(SweepSql.passed(ledger, part.number())))
            : watched.end();
    try {
      transaction.commit(
          ListUtils.union(
              List.of(
                  ledger.advance(
                      part.number(),
                      change.transactionId(),
                      cut,
                      rows,
                      changed,
                      throttles.takePace(),
                      timed)),
              notes));
    } catch (PostgresException failure) {
      // An error in the data is the server's own answer that it has rolled back.
      inDoubt = Failure.ofOneRow(failure) ? "" : place;
      throw failure;
    }
    return cut.rest().isPresent() || again.isPresent();
  }

  /** The row may be gone by now. */
  private void setAside(
      Transaction transaction,
      LedgerEntry.LedgerPartition part,
      Optional<RangeEnd.Boundary> key,
      PostgresException failure) {
    if (key.isPresent()) {
      String add =
          new FailureSql(ledger)
              .add(
                  part.number(),
                  part.batches() + 1,
                  key.get(),
                  "" + failure.getMessage(),
                  failure.state(),
                  mostFailed);
      if (transaction.change(List.of(add)) == 0) {
        throw failure.finalAs(
            failure.kind(),
            "%s. It has set aside all the rows that maxFailedRows (%d) allows"
                .formatted(failure.getMessage(), mostFailed));
      }
    }
  }
}
