package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.Checklist;
import dev.eachbatch.internal.backfill.ledger.LedgerPartition;
import dev.eachbatch.internal.backfill.ledger.LedgerPartitionSql;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.connection.Transaction;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;

/** Adds one batch to its partition's {@link Tally}, inside the batch's transaction. */
final class BatchCensus {
  private final BackfillSpec spec;
  private final Transaction transaction;
  private final LedgerPartitionSql ledger;
  private final Optional<Supplier<List<Checklist.Item>>> rows;
  private final List<Checklist.Item> before;

  /** Reads the rows before the work. Nothing is read or written if the backfill has no census. */
  BatchCensus(RangeChange change, LedgerPartition partition, Range.Keys range) {
    this.spec = change.spec();
    this.transaction = change.transaction();
    this.ledger = spec.ledger().partition(partition.number());
    WalkSpec table = spec.table().in(change.branch());
    Census census = spec.census();
    this.rows =
        census == null
            ? Optional.empty()
            : partition
                .censusNewest()
                .map(newest -> () -> census.rows(change.transaction(), table, range, newest));
    this.before = rows.map(Supplier::get).orElse(List.of());
  }

  /** Counts the whole range, once the work is done. */
  void all() {
    rows.ifPresent(after -> store(before, after.get()));
  }

  /** Counts the rows of a checklist that the work has reached, which are known exactly. */
  void only(Set<Long> reached) {
    UnaryOperator<List<Checklist.Item>> met =
        all -> all.stream().filter(item -> reached.contains(item.row())).toList();
    rows.ifPresent(
        after -> store(met.apply(before), met.apply(keepsRows() ? before : after.get())));
  }

  private void store(List<Checklist.Item> met, List<Checklist.Item> after) {
    Tally tally = new Tally();
    transaction.rows(ledger.tally()).get(0).find("tally").ifPresent(tally::add);
    if (keepsRows()) {
      tally.updated(met, after);
    } else {
      tally.changed(met, after);
    }
    transaction.first(List.of(ledger.storeTally(tally.stored())));
  }

  /** Whether the work cannot take a row out of the index range that is walked. */
  private boolean keepsRows() {
    return spec.work() instanceof Work.Update
        && spec.table().source().indexed().isEmpty()
        && spec.table().key().pinned().isEmpty();
  }
}
