package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.CensusSql;
import dev.eachbatch.internal.backfill.ledger.Checklist;
import dev.eachbatch.internal.backfill.ledger.LedgerPartition;
import dev.eachbatch.internal.model.Range;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.commons.collections4.CollectionUtils;

/**
 * Stores the marks of one batch's rows for the {@link Census}, inside the batch's transaction. It
 * does nothing if the backfill has no census.
 */
final class BatchCensus {
  private final RangeChange change;
  private final LedgerPartition partition;
  private final Range.Keys range;
  private final Optional<Census> census;
  private final Census.Rows before;

  /**
   * Reads the rows before the work. A row that is being set aside is not wanted, since the filter
   * may be what fails on it.
   */
  BatchCensus(RangeChange change, LedgerPartition partition, Range.Keys range, boolean setAside) {
    this.change = change;
    this.partition = partition;
    this.range = range;
    this.census = Optional.ofNullable(change.spec().census()).filter(unused -> partition.counted());
    this.before = rows(!setAside);
  }

  /** Marks the whole range, once the work has changed that many rows. */
  void all(long changed) {
    List<Checklist.Item> after = rows(false).all();
    Collection<Checklist.Item> arrived = CollectionUtils.subtract(after, before.all());
    Collection<Checklist.Item> left = CollectionUtils.subtract(before.all(), after);
    if (arrived.isEmpty() && changed == before.wanted().size()) {
      // The work has reached each wanted row, so it has itself removed those that are gone.
      left = CollectionUtils.subtract(left, before.wanted());
    }
    Collection<Checklist.Item> met = CollectionUtils.subtract(before.all(), left);
    store(
        met,
        CollectionUtils.intersection(before.wanted(), after),
        Tally.marks(arrived, Tally.Event.ARRIVED),
        Tally.marks(left, Tally.Event.LEFT));
  }

  /** Marks the rows of a checklist that the work has reached, which are known exactly. */
  void only(Set<Long> reached) {
    store(
        CollectionUtils.select(before.all(), item -> reached.contains(item.row())),
        CollectionUtils.select(before.wanted(), item -> reached.contains(item.row())));
  }

  private void store(
      Collection<Checklist.Item> met, Collection<Checklist.Item> changed, long[]... others) {
    long[] marks =
        Stream.concat(
                Stream.of(
                    Tally.marks(changed, Tally.Event.CHANGED),
                    Tally.marks(CollectionUtils.subtract(met, changed), Tally.Event.PASSED)),
                Stream.of(others))
            .flatMapToLong(Arrays::stream)
            .toArray();
    if (marks.length > 0) {
      change
          .transaction()
          .first(
              List.of(
                  new CensusSql(change.spec().ledger())
                      .add(partition.number(), partition.batches(), marks)));
    }
  }

  private Census.Rows rows(boolean filtered) {
    return census
        .map(
            own ->
                own.rows(
                    change.transaction()::rows,
                    change.spec().table().in(change.branch()),
                    range,
                    filtered))
        .orElse(new Census.Rows(List.of(), List.of()));
  }
}
