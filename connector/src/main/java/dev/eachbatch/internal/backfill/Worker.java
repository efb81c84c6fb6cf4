package dev.eachbatch.internal.backfill;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.Cut;
import dev.eachbatch.internal.plan.Range;
import dev.eachbatch.internal.plan.Walk;
import dev.eachbatch.internal.postgres.Brakes;
import dev.eachbatch.internal.postgres.Failure;
import dev.eachbatch.internal.postgres.Pace;
import dev.eachbatch.internal.postgres.Session;
import dev.eachbatch.internal.postgres.TextRow;
import dev.eachbatch.internal.postgres.Throttle;
import dev.eachbatch.internal.postgres.Transaction;
import dev.eachbatch.internal.postgres.Walkable;
import dev.eachbatch.internal.postgres.Walker;
import dev.eachbatch.internal.sql.LedgerSql;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;
import org.apache.commons.lang3.exception.ExceptionUtils;

/**
 * Runs one partition. Each batch is one transaction: lock the partition's row, take the range from
 * the position in that row, do the work, move the position, commit. Nothing is remembered between
 * batches, so whoever runs it next, after whatever fault, does exactly what is left.
 */
final class Worker {
  /**
   * Errors that one row's data can cause: bad values, broken constraints, and a function's RAISE.
   */
  private static final Pattern OF_A_ROW = Pattern.compile("(22|23|P0)...");

  private final Session session;
  private final Shift shift;
  private final Shift.Share share;
  private final LedgerSql ledger;
  private final Pace pace;
  private final Brakes brakes;
  private final Throttle throttle;
  private String place = "";

  Worker(Session session, Shift shift, Shift.Share share) {
    this.session = session;
    this.shift = shift;
    this.share = share;
    this.ledger = shift.ledger();
    this.pace = new Pace(shift.options(), shift.tasks());
    this.brakes = new Brakes(session, shift.replicas());
    this.throttle = Throttle.shared(session, shift.tasks());
  }

  void run() {
    Optional<Duration> rest = Optional.of(Duration.ZERO);
    try {
      while (rest.isPresent()) {
        session.pause(rest.get());
        Optional<String> reason = brakes.reason();
        rest =
            pace.run(
                () -> attempt(reason),
                failure ->
                    !(shift.work() instanceof Work.Code)
                        && OF_A_ROW.matcher(failure.state()).matches());
        throttle.settle();
      }
    } catch (Failure failure) {
      throw failure.during(
          "Backfill \"%s\" of %s stopped%s".formatted(ledger.name(), shift.table().name(), place));
    }
  }

  /**
   * Returns how long to rest before the next attempt; or empty, if this task has done its share.
   */
  private Optional<Duration> attempt(Optional<String> brake) {
    place = "";
    try (Transaction transaction = new Transaction(session, shift.table().settings())) {
      // Two statements, so that the second sees all that was committed before the lock was had.
      List<List<TextRow>> answers =
          transaction.answers(
              List.of(ledger.lock(share.partition()), ledger.read(share.partition())));
      Entry entry =
          Entry.of(answers.get(1))
              .filter(found -> found.id().equals(shift.id()))
              .orElseThrow(() -> Ledger.restarted(ledger));
      Entry.Part part = entry.parts().get(0);
      Optional<String> damage = new Damage(ledger).of(part, shift.table().key().columns().size());
      if (damage.isPresent()) {
        throw new EachBatchException(damage.get());
      }
      Optional<String> reason = entry.paused() ? Optional.of("paused") : brake;
      boolean waits = reason.isPresent() || answers.get(0).isEmpty();
      Duration left = Duration.ofMillis(shift.deadline() - entry.clock());
      if (part.done()
          || entry.error().isPresent()
          || part.batches() >= share.most()
          || (left.isNegative() && (waits || part.batches() >= share.least()))) {
        transaction.commit(List.of());
        return Optional.empty();
      } else if (waits) {
        transaction.commit(List.of(ledger.waiting(Optional.of(part.number()), reason)));
        return Optional.of(Brakes.POLL);
      }
      boolean more =
          batch(transaction, answers.get(0).get(0).text(0), part)
              && part.batches() + 1 < share.most();
      return more
          ? Optional.of(Collections.min(List.of(left, shift.options().get(Option.BATCH_PAUSE))))
          : Optional.empty();
    } catch (Failure failure) {
      if (failure.state().equals("55P03") && !place.isEmpty()) {
        Transaction.run(
            session,
            shift.settings(),
            note ->
                note.change(
                    List.of(
                        ledger.waiting(
                            Optional.of(share.partition()),
                            Optional.of("another transaction holds a lock" + place)))));
      }
      throw failure;
    }
  }

  /** Returns whether the partition has more. */
  private boolean batch(Transaction transaction, String transactionId, Entry.Part part) {
    Walkable table = shift.table();
    if (transaction.answers(LedgerSql.sameTable(table.name(), shift.tableOid())).get(1).isEmpty()) {
      throw new EachBatchException(new Damage(ledger).replaced(table.name()));
    }
    transaction.first(shift.keyChecks());
    long rows = pace.rows();
    pace.trying(rows);
    Cut<Range.Keys> cut =
        new Walk(
                (range, offset) ->
                    Walker.found(table.key(), transaction.rows(table.sql().find(range, offset))))
            .cut(part.rest(), rows);
    place = " at batch " + cut.batch() + " of key (" + table.key() + ")";
    if (cut.rest().isEmpty()) {
      rows = transaction.rows(table.sql().count(cut.batch(), rows)).get(0).number("rows");
      pace.trying(rows);
    }
    throttle.charge(rows);
    transaction.switchSettings(table.settings(), shift.settings());
    transaction.first(shift.work().locks(shift.change(), cut.batch()));
    long changed =
        shift.work() instanceof Work.Code code
            ? call(transaction, transactionId, code, cut.batch())
            : transaction.change(shift.work().statements(shift.change(), cut.batch()));
    transaction.commit(List.of(ledger.advance(part.number(), transactionId, cut, rows, changed)));
    return cut.rest().isPresent();
  }

  private long call(
      Transaction transaction, String transactionId, Work.Code code, Range.Keys range) {
    transaction.lend(
        connection -> {
          try {
            code.callback().run(connection, shift.table(), range);
            return true;
          } catch (Exception e) {
            // Libraries wrap the driver's errors, which say whether to try again.
            SQLException cause = ExceptionUtils.throwableOfType(e, SQLException.class);
            if (cause != null) {
              throw cause;
            }
            throw Failure.permanent("forEach threw " + e, e);
          }
        });
    if (!transaction.rows("SELECT pg_current_xact_id()").get(0).text(0).equals(transactionId)) {
      throw Failure.permanent(
          "forEach ended the batch's transaction, so its work may be committed without its progress. Remove its COMMIT or ROLLBACK",
          null);
    }
    return 0;
  }
}
