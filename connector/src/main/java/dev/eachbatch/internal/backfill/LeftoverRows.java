package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.Ledger;
import dev.eachbatch.internal.backfill.ledger.LedgerEntry;
import dev.eachbatch.internal.backfill.ledger.LedgerPartition;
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
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import dev.eachbatch.internal.throttle.Throttles;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.apache.commons.collections4.ListUtils;

/**
 * Ends a delete by pages. An update can move a row to a page that is behind, in any number of
 * passes. So the table is read once more under a snapshot, where no row moves, and what still
 * matches is deleted by its ctid. If all of those were still there, no row that matched at that
 * moment is left.
 */
final class LeftoverRows {
  private static final int MOST_TRIES = 4;
  private static final long STEP_ROWS = 50_000;
  private static final int ROWS_EACH = 1000;

  /**
   * More rows than this are left to a second pass of the tasks, which keeps its position and holds
   * no snapshot.
   */
  private static final long FEW_ROWS = 10_000;

  /** The snapshot is released rather than held through a longer wait for a throttle. */
  private static final Duration LONGEST_WAIT = Duration.ofSeconds(5);

  private enum Outcome {
    NONE_LEFT,
    MOVED,
    MANY_LEFT,
    THROTTLED,
    STOPPED
  }

  private final Session session;
  private final Definition definition;
  private final Ledger ledger;
  private final LedgerEntry entry;
  private final BackfillSpec spec;
  private final Throttles throttles;
  private final long start;
  private long found;

  LeftoverRows(
      Session session, Definition definition, Ledger ledger, LedgerEntry entry, BackfillSpec spec) {
    this.session = session;
    this.definition = definition;
    this.ledger = ledger;
    this.entry = entry;
    this.spec = spec;
    this.throttles = spec.throttles(session);
    this.start = session.link().nanos();
  }

  /**
   * Returns whether no row is left. If it is not so, the run has been stopped, or the tasks have
   * another pass to make.
   */
  boolean delete() {
    int tries = 0;
    while (tries < MOST_TRIES) {
      Outcome outcome =
          throttles.await(Duration.ZERO, job(), this::late) ? attempt() : Outcome.STOPPED;
      if (outcome == Outcome.MANY_LEFT) {
        rewind();
      }
      if (outcome != Outcome.MOVED && outcome != Outcome.THROTTLED) {
        return outcome == Outcome.NONE_LEFT;
      }
      tries += outcome == Outcome.MOVED ? 1 : 0;
    }
    throw Errors.changed(
        "Backfill \"%s\" is not done: rows of %s that match are still there. They were updated each time before it could delete them, or a trigger or a policy keeps them. Run it again, or give the table a primary key.",
        spec.ledger().name(), spec.table().name());
  }

  private Outcome attempt() {
    // The table may have been given partitions since the run began.
    Definition now =
        Definition.check(
            session,
            BackfillZone.kept(session, ResolvedTable.load(session), spec.ledger().name(), false),
            definition.work());
    PageSweep sweep =
        now.sweep()
            .orElseThrow(
                () ->
                    Errors.changed(
                        "%s has been given an index since backfill \"%s\" began. restart() it.",
                        spec.table().name(), spec.ledger().name()));
    String files = survey(sweep).text("files");
    Outcome outcome = Outcome.NONE_LEFT;
    try (HeldSnapshot snapshot =
        HeldSnapshot.open(session.options(), "backfill " + spec.ledger().name(), false)
            .orElseThrow()) {
      for (Optional<Branch> branch : now.reach()) {
        Outcome here =
            sweep(
                sweep.in(branch),
                now.change().in(branch),
                session.under(Optional.of(snapshot.id())));
        if (here == Outcome.MOVED) {
          outcome = here;
        } else if (here != Outcome.NONE_LEFT) {
          return here;
        }
      }
    }
    // A snapshot does not hold across a rewrite.
    return files.equals(survey(sweep).text("files")) ? outcome : Outcome.MOVED;
  }

  private Outcome sweep(PageSweep sweep, ChangeSql change, Session frozen) {
    StepSizer sizer = new StepSizer(spec.settings().timeout(), session.link()::elapsed);
    Outcome outcome = Outcome.NONE_LEFT;
    for (Optional<Range.Keys> rest = Optional.of(PageSweep.all(survey(sweep)));
        rest.isPresent(); ) {
      if (!awaitBriefly()) {
        return Outcome.THROTTLED;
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
      if (found + places.size() > FEW_ROWS && !entry.secondPass()) {
        return Outcome.MANY_LEFT;
      }
      for (List<String> some : ListUtils.partition(places, (int) spec.rate().cap(ROWS_EACH))) {
        if (!awaitBriefly()) {
          return Outcome.THROTTLED;
        }
        // A few rows are deleted even after the deadline, so that a loop of short runs ends.
        Optional<Long> deleted =
            found > FEW_ROWS && late()
                ? Optional.empty()
                : Transaction.run(
                    session,
                    spec.settings(),
                    transaction -> delete(transaction, change.deleteAt(cut.batch(), some)));
        if (deleted.isEmpty()) {
          return Outcome.STOPPED;
        }
        found += some.size();
        throttles.limiter().charge(some.size());
        outcome = deleted.get() < some.size() && mayHaveMoved(some) ? Outcome.MOVED : outcome;
      }
      rest = cut.rest();
    }
    return outcome;
  }

  /** Returns how many rows it has deleted, or empty if the backfill is paused. */
  private Optional<Long> delete(Transaction transaction, String statement) {
    return Ledger.lock(transaction, spec.ledger(), spec.id())
        .map(
            unused -> {
              RangeChange.check(spec, transaction);
              long deleted = transaction.change(List.of(statement));
              transaction.first(List.of(spec.ledger().partition(0).countChanged(deleted)));
              return deleted;
            });
  }

  /**
   * Whether a row at one of these places is still there, or was updated and not deleted. A move to
   * another partition looks like a delete, so only a plain table can tell.
   */
  private boolean mayHaveMoved(List<String> places) {
    String survivor =
        "SELECT FROM unnest(%s) given, CAST(substring(given FROM '[(].*[)]') AS tid) place WHERE currtid2(%s, place) <> place OR EXISTS (SELECT FROM %s WHERE ctid = place) LIMIT 1"
            .formatted(
                Quote.array(places, "text"), Quote.text(spec.table().name()), spec.table().name());
    return definition.target().table().kind() != Table.Kind.PLAIN
        || !session.rows(spec.settings(), survivor).isEmpty();
  }

  /** Sends each partition back to its first page, unless another runner just has. */
  private void rewind() {
    List<String> statements = new ArrayList<>();
    for (LedgerPartition partition : entry.partitions()) {
      PageSweep sweep = definition.sweep().orElseThrow().in(definition.branchOf(partition));
      Range.Keys pages = PageSweep.all(survey(sweep));
      statements.add(spec.ledger().partition(partition.number()).rewind(pages, sweep.rows(pages)));
    }
    ledger.write(
        open ->
            open.change(List.of(spec.ledger().secondPass(entry.id()))) == 0
                ? 0
                : open.change(statements));
  }

  private boolean awaitBriefly() {
    throttles.limiter().settle();
    long since = session.link().nanos();
    return throttles.await(
        Duration.ZERO, job(), () -> session.link().since(since).compareTo(LONGEST_WAIT) > 0);
  }

  private boolean late() {
    return session.link().since(start).toMillis() > spec.deadline() - entry.clock();
  }

  private String job() {
    return "last check of backfill " + spec.ledger().name();
  }

  private TextRow survey(PageSweep sweep) {
    return session.rows(sweep.survey()).get(0);
  }
}
