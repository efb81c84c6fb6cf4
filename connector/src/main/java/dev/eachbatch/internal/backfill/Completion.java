package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.Ledger;
import dev.eachbatch.internal.backfill.ledger.LedgerEntry;
import dev.eachbatch.internal.backfill.ledger.Watch;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import java.util.Optional;
import java.util.function.Supplier;

/**
 * The driver's checks that a backfill which passes all its keys passes all its rows, each once. A
 * reload or a move that they find is kept in the ledger, so that no later run can overlook it.
 */
record Completion(Session session, Definition definition, Ledger ledger) {
  /** Marks the rows of a new backfill, and returns true, if it needs a {@link Census}. */
  boolean firstCount(MarkFile marks) {
    return checking(
        () ->
            Census.of(definition)
                .filter(census -> census.begin(session, definition, marks))
                .isPresent());
  }

  /** The error with which a run would refuse to go on. This writes nothing. */
  Optional<String> refusal(LedgerEntry entry) {
    return entry.done() || definition.sweep().isPresent()
        ? Optional.empty()
        : entry.reloaded().or(() -> reloads(entry, true).error());
  }

  /**
   * Fails if the table was reloaded, and otherwise returns its files as they are now. A delete by
   * pages needs no watch.
   */
  Optional<Watch> review(LedgerEntry entry, boolean byRows) {
    if (definition.sweep().isPresent()) {
      return Optional.empty();
    }
    Reloads.Review review = reloads(entry, byRows);
    refuse(entry, entry.reloaded().or(review::error));
    if (review.changed()) {
      ledger.watch(entry, review.watch());
    }
    return Optional.of(review.watch());
  }

  /** Makes the last check of a backfill that has passed all its keys. Only that makes it done. */
  void finish(LedgerEntry entry, BackfillSpec spec) {
    if (review(entry, false).isPresent()) {
      refuse(entry, checking(() -> moves(entry, spec)));
      ledger.checked(entry);
    } else if (checking(new LeftoverRows(session, definition, ledger, entry, spec)::delete)) {
      ledger.checked(entry);
    }
  }

  /** The error that says that rows have moved past the backfill, if its census shows that. */
  private Optional<String> moves(LedgerEntry entry, BackfillSpec spec) {
    Census census = spec.census();
    try (Tally tally = new Tally()) {
      if (census == null
          || !ledger.readCensus(entry, tally::add)
          || !census.moved(session, definition, spec, tally)) {
        return Optional.empty();
      }
    }
    return Optional.of(
        "Backfill \"%s\" is not done: since it began, an update of (%s) has moved rows of %s past it, so they were changed twice or not at all. A delete and an insert of the same id look the same. restart() it with a where that is false for a row that is done. Or mend those rows yourself, and then run: %s;"
            .formatted(
                ledger.sql().name(),
                String.join(", ", StableKey.movingColumns(definition.target().table())),
                definition.table().name(),
                ledger.sql().acceptMoves()));
  }

  private Reloads.Review reloads(LedgerEntry entry, boolean byRows) {
    return checking(() -> new Reloads(session, definition, ledger, entry).review(byRows));
  }

  private void refuse(LedgerEntry entry, Optional<String> error) {
    if (error.isPresent()) {
      ledger.reloaded(entry, error.get());
      throw Errors.changed("%s", error.get());
    }
  }

  private <T> T checking(Supplier<T> step) {
    try {
      return step.get();
    } catch (PostgresException failure) {
      throw failure.whileRunning(
          "Backfill \"%s\" cannot check %s"
              .formatted(ledger.sql().name(), definition.table().name()));
    }
  }
}
