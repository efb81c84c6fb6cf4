package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.throttle.Throttles;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/**
 * Does a backfill's work once more on each row that it has set aside, in a transaction that also
 * strikes the row off.
 */
record FailureRetry(
    Session session, BackfillSpec spec, Function<Integer, Optional<Branch>> branches) {
  /** It stops at that time of {@link System#nanoTime}, or if the backfill is paused. */
  void run(List<Failure> failures, long end) {
    Throttles throttles =
        Throttles.of(session, spec.rate(), spec.health(), spec.table()::name).writing(spec.rate());
    for (Failure failure : failures) {
      if (!throttles.await(
          Duration.ZERO,
          "retry of backfill " + spec.ledger().name(),
          () -> System.nanoTime() - end > 0)) {
        return;
      }
      throttles.limiter().charge(1);
      if (!retry(failure) || System.nanoTime() - end > 0) {
        return;
      }
    }
  }

  private boolean retry(Failure failure) {
    try {
      return Transaction.run(
          session, spec.table().settings(), transaction -> attempt(transaction, failure));
    } catch (PostgresException again) {
      if (!Failure.ofOneRow(again)) {
        throw again.whileRunning(
            "The retry of backfill \"%s\" stopped at the key %s (a COMMIT may have got no answer, so see failures() for whether that row is still set aside)"
                .formatted(spec.ledger().name(), failure.key()));
      }
      String note =
          sql()
              .failAgain(
                  failure.partition(), failure.batch(), "" + again.getMessage(), again.state());
      Transaction.run(session, session.basic(), transaction -> transaction.change(List.of(note)));
      return true;
    }
  }

  private boolean attempt(Transaction transaction, Failure failure) {
    List<List<TextRow>> answers =
        transaction.answers(
            List.of(sql().lock(), sql().open(failure.partition(), failure.batch())));
    TextRow backfill =
        answers.get(0).stream()
            .filter(row -> row.text("id").equals(spec.id()))
            .findFirst()
            .orElseThrow(() -> Ledger.restarted(spec.ledger()));
    if (!backfill.flag("paused") && !answers.get(1).isEmpty()) {
      if (!spec.table().key().admits(failure.key().values())) {
        throw Errors.data(
            "%s",
            new LedgerDamage(spec.ledger())
                .damaged("the failure " + failure.key() + " is no key")
                .orElseThrow());
      }
      RangeChange change =
          new RangeChange(spec, branches.apply(failure.partition()), transaction, backfill.text(0));
      change.check();
      long changed = change.run(new Range.Keys(failure.key(), failure.key().past()));
      transaction.change(sql().mend(failure.partition(), failure.batch(), changed));
    }
    return !backfill.flag("paused");
  }

  private FailureSql sql() {
    return new FailureSql(spec.ledger());
  }
}
