package dev.eachbatch.internal.backfill;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.backfill.ledger.Failure;
import dev.eachbatch.internal.backfill.ledger.FailureSql;
import dev.eachbatch.internal.backfill.ledger.Ledger;
import dev.eachbatch.internal.backfill.ledger.LedgerDamage;
import dev.eachbatch.internal.backfill.ledger.LedgerEntry;
import dev.eachbatch.internal.backfill.ledger.MissedSql;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Retries;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import dev.eachbatch.internal.throttle.Throttles;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;

/**
 * Does a backfill's work once more on each row that it has set aside, in a transaction that also
 * strikes the row off. For work in rounds, the row becomes a missed row instead.
 */
record FailureRetry(Session session, Definition definition, LedgerEntry entry, BackfillSpec spec) {
  /** Stops at that time of {@link System#nanoTime}, or if the backfill is paused. */
  void run(List<Failure> failures, long end) {
    Throttles throttles = spec.throttles(session);
    BooleanSupplier late = () -> System.nanoTime() - end > 0;
    for (Failure failure : failures) {
      if (!spec.table().key().admits(failure.key().values())) {
        throw Errors.data(
            "%s",
            new LedgerDamage(spec.ledger()).damaged("the failure " + failure.key() + " is no key"));
      }
    }
    Predicate<Failure> mayHaveMoved = moveTest(failures);
    for (Failure failure : failures) {
      if (!throttles.await(Duration.ZERO, "retry of backfill " + spec.ledger().name(), late)) {
        return;
      }
      throttles.limiter().charge(1);
      if (!retry(failure, mayHaveMoved) || late.getAsBoolean()) {
        return;
      }
    }
  }

  /** Returns false if the backfill is paused. */
  private boolean retry(Failure failure, Predicate<Failure> mayHaveMoved) {
    Range.Keys range = new Range.Keys(failure.key(), failure.key().past());
    try {
      Optional<Optional<Branch>> holder =
          branchesOf(failure).stream()
              .filter(
                  branch ->
                      !spec.rowsMove()
                          || spec.table().in(branch).walker(session).first(range).isPresent())
              .findFirst();
      if (holder.isEmpty() && mayHaveMoved.test(failure)) {
        failAgain(
            failure,
            "No row has this key now, but one has its id, and may be this row in another partition. Mend that row yourself, and then run: %s;"
                .formatted(sql().mend(failure, 0)),
            failure.sqlState());
        return true;
      }
      return Transaction.run(
          session,
          spec.table().settings(),
          transaction -> attempt(transaction, failure, holder, range));
    } catch (PostgresException again) {
      if (!Failure.ofOneRow(again)) {
        throw again.whileRunning(
            "The retry of backfill \"%s\" stopped at the key %s (a COMMIT may have got no answer, so see failures() for whether that row is still set aside)"
                .formatted(spec.ledger().name(), failure.key()));
      }
      failAgain(failure, "" + again.getMessage(), again.state());
      return true;
    }
  }

  /** A row with no {@code holder} has been deleted, and is only struck off. */
  private boolean attempt(
      Transaction transaction,
      Failure failure,
      Optional<Optional<Branch>> holder,
      Range.Keys range) {
    Optional<String> transactionId = Ledger.lock(transaction, spec.ledger(), spec.id());
    if (transactionId.isPresent() && !transaction.rows(sql().open(failure)).isEmpty()) {
      RangeChange.check(spec, transaction);
      if (spec.work() instanceof Work.InRounds) {
        MissedSql missed = spec.ledger().missed(failure.partition());
        transaction.first(List.of(sql().mend(failure, 0)));
        holder.ifPresent(
            unused ->
                transaction.first(List.of(missed.lock(), missed.add(List.of(failure.key()), 0))));
        return true;
      }
      long changed =
          holder
              .map(
                  branch ->
                      new RangeChange(
                              spec, branch, transaction, transactionId.get(), Optional.empty())
                          .run(range, range))
              .orElse(0L);
      // A row that has moved just now stays set aside.
      boolean moved =
          changed == 0
              && spec.rowsMove()
              && holder.isPresent()
              && !(spec.work() instanceof Work.Code)
              && transaction
                      .rows(spec.table().in(holder.get()).sql().count(range, 1))
                      .get(0)
                      .number("rows")
                  == 0;
      transaction.first(moved ? List.of() : List.of(sql().mend(failure, changed)));
    }
    return transactionId.isPresent();
  }

  private List<Optional<Branch>> branchesOf(Failure failure) {
    return definition.branchesOf(entry.partitions().get(failure.partition()));
  }

  /**
   * Tests whether a row has the id of a failure whose key is gone. Where that takes a scan, one
   * scan serves all the failures, and is made only when the first is tested.
   */
  private Predicate<Failure> moveTest(List<Failure> failures) {
    Census census = spec.census();
    if (census == null || census.followed()) {
      return this::idIsIndexed;
    }
    Map<Census, Set<Failure>> scanned = new HashMap<>();
    return failure ->
        scanned
            .computeIfAbsent(
                census, own -> own.withPresentId(session, definition, spec.table(), failures))
            .contains(failure);
  }

  /** Whether the key's index has the failure's id, under other values of the partition columns. */
  private boolean idIsIndexed(Failure failure) {
    StableKey stable = requireNonNull(spec.stable());
    Key key = stable.key();
    Key id = new Key(key.columns().subList(0, stable.length()), false, key.pinned(), key.limits());
    RangeEnd.Boundary value =
        new RangeEnd.Boundary(failure.key().values().subList(0, stable.length()), false);
    return stable.isWholeId()
        && Retries.run(
            () ->
                OneSnapshot.read(
                    session,
                    spec.table().settings(),
                    snapshot ->
                        branchesOf(failure).stream()
                            .map(
                                branch ->
                                    new WalkSql(spec.table().in(branch).source(), id)
                                        .count(new Range.Keys(value, value.past()), 1))
                            .anyMatch(count -> snapshot.rows(count).get(0).number("rows") > 0)));
  }

  private void failAgain(Failure failure, String error, String state) {
    Transaction.run(
        session,
        session.basic(),
        transaction -> transaction.change(List.of(sql().failAgain(failure, error, state))));
  }

  private FailureSql sql() {
    return spec.ledger().failures();
  }
}
