package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.StepSizer;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import dev.eachbatch.internal.throttle.Throttles;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.BooleanSupplier;

/**
 * Ends a delete by pages. An update can move a row to a page that is behind, in any number of
 * passes. So the table is read once more under a snapshot, where no row moves, and what still
 * matches is deleted by its place. If all of those were still there, no row that matched at that
 * moment is left.
 */
final class LeftoverRows {
  private static final int MOST_TRIES = 4;
  private static final long STEP_ROWS = 50_000;

  /**
   * Once it has deleted so many, it stops at the run's deadline. Until then it goes on, so that a
   * loop of short runs ends.
   */
  private static final long FEW_ROWS = 10_000;

  private static final int ROWS_EACH = 1000;

  private enum Outcome {
    NONE_LEFT,
    MOVED,
    STOPPED
  }

  private final Session session;
  private final Work work;
  private final boolean plain;
  private final BackfillSpec spec;
  private final Throttles throttles;
  private final long start = System.nanoTime();
  private long found;

  LeftoverRows(Session session, Definition definition, BackfillSpec spec) {
    this.session = session;
    this.work = definition.work();
    this.plain = definition.target().table().kind() == Table.Kind.PLAIN;
    this.spec = spec;
    this.throttles =
        Throttles.of(session, spec.rate(), spec.health(), spec.table()::name).writing(spec.rate());
  }

  /** Returns the statements that note the outcome in the ledger. */
  List<String> delete(LedgerEntry entry) {
    for (int tries = 0; tries < MOST_TRIES; tries++) {
      Outcome outcome = attempt(entry);
      if (outcome != Outcome.MOVED) {
        return outcome == Outcome.STOPPED
            ? List.of()
            : List.of(new WatchSql(spec.ledger()).checked(entry.id()));
      }
    }
    throw Errors.changed(
        "Backfill \"%s\" is not done: rows of %s that match are still there. They were updated each time before it could delete them, or a trigger or a policy keeps them. Run it again, or give the table a primary key.",
        spec.ledger().name(), spec.table().name());
  }

  private Outcome attempt(LedgerEntry entry) {
    // The table may have been given partitions since the run began.
    Definition now =
        Definition.check(
            session,
            BackfillZone.kept(session, ResolvedTable.load(session), spec.ledger().name(), false),
            work);
    if (now.sweep().isEmpty()) {
      throw Errors.changed(
          "%s has been given an index since backfill \"%s\" began. restart() it.",
          spec.table().name(), spec.ledger().name());
    }
    PageSweep sweep = now.sweep().get();
    String files = session.rows(sweep.survey()).get(0).text("files");
    Outcome outcome = Outcome.NONE_LEFT;
    try (HeldSnapshot snapshot =
        HeldSnapshot.open(session.options(), "backfill " + spec.ledger().name(), false)
            .orElseThrow()) {
      for (Optional<Branch> branch : now.reach()) {
        Outcome here =
            sweep(
                entry,
                sweep.in(branch),
                now.change().in(branch),
                session.under(Optional.of(snapshot.id())));
        if (here == Outcome.STOPPED) {
          return here;
        }
        outcome = here == Outcome.MOVED ? here : outcome;
      }
    }
    // A snapshot does not hold across a rewrite.
    return files.equals(session.rows(sweep.survey()).get(0).text("files"))
        ? outcome
        : Outcome.MOVED;
  }

  private Outcome sweep(LedgerEntry entry, PageSweep sweep, ChangeSql change, Session frozen) {
    StepSizer sizer = new StepSizer(spec.settings().timeout(), session.link()::elapsed);
    String job = "last check of backfill " + spec.ledger().name();
    int each = (int) spec.rate().cap(ROWS_EACH);
    BooleanSupplier late =
        () -> session.link().since(start).toMillis() > spec.deadline() - entry.clock();
    Outcome outcome = Outcome.NONE_LEFT;
    for (Optional<Range.Keys> rest =
            Optional.of(PageSweep.all(session.rows(sweep.survey()).get(0)));
        rest.isPresent(); ) {
      if (!throttles.await(Duration.ZERO, job, late)) {
        return Outcome.STOPPED;
      }
      Range.Keys left = rest.get();
      List<String> places = new ArrayList<>();
      Cut<Range.Keys> cut =
          sizer.take(
              STEP_ROWS,
              rows -> {
                Cut<Range.Keys> step = sweep.cut(left, rows);
                frozen
                    .rows(spec.settings(), change.places(step.batch()))
                    .forEach(row -> places.add(row.text(0)));
                return step;
              });
      for (int from = 0; from < places.size(); from += each) {
        if ((found > FEW_ROWS && late.getAsBoolean())
            || !throttles.await(Duration.ZERO, job, late)) {
          return Outcome.STOPPED;
        }
        List<String> some = places.subList(from, Math.min(places.size(), from + each));
        found += some.size();
        throttles.limiter().charge(some.size());
        Optional<Long> deleted =
            Transaction.run(
                session,
                spec.settings(),
                transaction -> delete(transaction, change.deleteAt(cut.batch(), some)));
        if (deleted.isEmpty()) {
          return Outcome.STOPPED;
        }
        outcome = deleted.get() < some.size() && mayHaveMoved(some) ? Outcome.MOVED : outcome;
      }
      rest = cut.rest();
    }
    return outcome;
  }

  /**
   * False if others have deleted those of the rows that were missed. A move to another partition
   * looks like a delete.
   */
  private boolean mayHaveMoved(List<String> places) {
    return !plain
        || !session.rows(spec.settings(), SweepSql.survivor(spec.table().name(), places)).isEmpty();
  }

  /** Returns how many rows it has deleted, or empty if the backfill is paused. */
  private Optional<Long> delete(Transaction transaction, String statement) {
    TextRow backfill =
        transaction.rows(new FailureSql(spec.ledger()).lock()).stream()
            .filter(row -> row.text("id").equals(spec.id()))
            .findFirst()
            .orElseThrow(() -> Ledger.restarted(spec.ledger()));
    if (backfill.flag("paused")) {
      return Optional.empty();
    }
    new RangeChange(spec, Optional.empty(), transaction, backfill.text(0)).check();
    long deleted = transaction.change(List.of(statement));
    transaction.change(List.of(SweepSql.deleted(spec.ledger(), deleted)));
    return Optional.of(deleted);
  }
}
