package dev.eachbatch.internal.backfill;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.List;
import java.util.Optional;
import org.apache.commons.collections4.ListUtils;

/** Keeps a partition's {@link Watch} through one batch, inside its transaction. */
final class WatchedBatch {
  private final RangeChange change;
  private final int partition;
  private final Optional<Watch> watch;
  private final Optional<String> sums;
  private String snapshot = "";
  private List<TextRow> before = List.of();

  WatchedBatch(RangeChange change, LedgerEntry.LedgerPartition part, Range.Keys range) {
    this.change = change;
    this.partition = part.number();
    this.watch = Watch.of(part, change.spec().tableOid());
    this.sums =
        watch
            .filter(found -> found.census() != null)
            .flatMap(
                found ->
                    Optional.ofNullable(change.spec().moved())
                        .map(moved -> moved.sql(change.table(), found.newest()).sums(range)));
  }

  /**
   * Returns false if a leaf has another file, or is gone. The driver then finds out what that
   * means.
   */
  boolean begin() {
    if (watch.isEmpty()) {
      return true;
    }
    List<List<TextRow>> answers =
        change
            .transaction()
            .answers(ListUtils.union(List.of(watch.get().check()), sums.stream().toList()));
    snapshot = answers.get(0).isEmpty() ? "" : answers.get(0).get(0).text(0);
    before = sums.isPresent() ? answers.get(1) : List.of();
    return !snapshot.isEmpty();
  }

  /** The statements that bring the ledger up to date, once the work is done. */
  List<String> end() {
    BackfillSpec spec = change.spec();
    return watch.stream()
        .map(
            old -> {
              Optional<Census> census =
                  sums.map(
                      query -> {
                        change
                            .transaction()
                            .switchSettings(spec.settings(), change.table().settings());
                        List<TextRow> after = change.transaction().rows(query);
                        // Deferred triggers run at the commit, and are the user's SQL too.
                        change
                            .transaction()
                            .switchSettings(change.table().settings(), spec.settings());
                        return new Census()
                            .add(requireNonNull(old.census()))
                            .inBatch(before, after);
                      });
              return new WatchSql(spec.ledger())
                  .merge(
                      spec.id(),
                      partition,
                      Json.write(old.next(snapshot, change.transactionId(), census)));
            })
        .toList();
  }
}
