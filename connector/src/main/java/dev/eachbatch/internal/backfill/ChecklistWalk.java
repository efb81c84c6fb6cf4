package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.backfill.ledger.Checklist;
import dev.eachbatch.internal.backfill.ledger.LedgerDamage;
import dev.eachbatch.internal.backfill.ledger.LedgerPartition;
import dev.eachbatch.internal.backfill.ledger.LedgerPartitionSql;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.plan.walk.KeyQueries;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/**
 * Takes one partition of a backfill through ranges that need several transactions, while rows may
 * move between the table's partitions. Each range is listed under one snapshot, as a {@link
 * Checklist}, and each batch takes some of the listed rows of one branch. If rows were not where
 * they were listed, the range is listed again. The ledger holds the checklist, so any runner can go
 * on with it; a range that one batch finishes never stores one.
 */
final class ChecklistWalk {
  /** About the most rows of one checklist, at 16 bytes each. */
  private static final long MOST_ROWS = 50_000;

  private static final int MOST_LISTINGS = 100;

  /** A row, and where the listing found it. */
  private record Located(Optional<Branch> branch, RangeEnd.Boundary key, Checklist.Item item) {}

  /** The rows of one batch: those with these hashes, in a range of one branch. */
  record Slice(Optional<Branch> branch, Range.Keys range, List<Long> rows) {}

  private final Session session;
  private final BackfillSpec spec;
  private final StableKey stable;
  private final List<Optional<Branch>> branches;
  private final KeyQueries queries;
  private final LedgerPartitionSql ledger;
  private Cut<Range.Keys> cut = Cut.whole(Range.Keys.ALL);
  private Checklist checklist = Checklist.EMPTY;
  private List<Located> queue = List.of();
  private boolean stored;
  private int listings;

  /**
   * The partition's count of batches to which the fields above apply. Any other count means that
   * another runner was at work.
   */
  private long validAt = -1;

  ChecklistWalk(
      Session session,
      BackfillSpec spec,
      StableKey stable,
      BackfillSpec.Quota quota,
      KeyQueries queries) {
    this.session = session;
    this.spec = spec;
    this.stable = stable;
    this.branches = quota.parts();
    this.queries = queries;
    this.ledger = spec.ledger().partition(quota.partition());
  }

  /** The most rows that one branch adds to a range in order to reach the end of an id. */
  static long mostSharing(int branches) {
    return Math.min(BatchCutter.MOST_SHARING, 1 + MOST_ROWS / branches);
  }

  /** Whether the partition's next batch can be taken from the last listing. */
  boolean ready(LedgerPartition partition) {
    return validAt == partition.batches();
  }

  /** Reads the checklist that the ledger holds, in the transaction that has read the partition. */
  Optional<Checklist> stored(Transaction transaction, LedgerPartition partition) {
    return partition
        .checklistOpen()
        .map(
            open ->
                transaction
                    .rows(ledger.checklistRows())
                    .get(0)
                    .find("checklist_rows")
                    .flatMap(rows -> Checklist.read(rows, open))
                    .orElseThrow(
                        () ->
                            Errors.data(
                                "%s",
                                new LedgerDamage(spec.ledger())
                                    .damaged(
                                        "the checklist of partition %d cannot be read"
                                            .formatted(partition.number())))));
  }

  /**
   * Lists the range that is under way; or else the next one {@code within} a range, with about that
   * many rows in each branch at most.
   */
  void list(LedgerPartition partition, Range.Keys within, Optional<Checklist> earlier, long rows) {
    validAt = -1;
    List<Located> present =
        OneSnapshot.read(
            session,
            spec.table().settings(),
            snapshot -> {
              List<Optional<Branch>> holding = new ArrayList<>(branches);
              cut =
                  partition
                      .checklistRange()
                      .orElseGet(
                          () ->
                              Cut.at(
                                  partition.rest(),
                                  nextRange(snapshot, holding, within, rows).to()));
              branches.forEach(
                  branch ->
                      PartitionSql.attached(spec.table().name(), branch).forEach(snapshot::rows));
              return holding.stream().flatMap(branch -> rows(snapshot, branch)).toList();
            });
    List<Checklist.Item> items = present.stream().map(Located::item).distinct().toList();
    Checklist.Revision revision =
        earlier
            .map(old -> old.revise(items, spec.work().deletes()))
            .orElseGet(() -> new Checklist.Revision(Checklist.of(items), Set.of()));
    checklist = revision.checklist();
    // Rows that no column tells apart are one item, and are changed together.
    Set<Checklist.Item> unqueued = new HashSet<>(checklist.openRows());
    queue = present.stream().filter(row -> unqueued.remove(row.item())).toList();
    listings = earlier.isEmpty() ? 1 : listings + 1;
    if (queue.isEmpty() && !revision.unclear().isEmpty()) {
      throw unclear(present, revision.unclear());
    } else if (listings > MOST_LISTINGS) {
      throw Errors.changed(
          "Backfill \"%s\" is not done: rows of %s in %s were changed each time before it could reach them. Run it again.",
          spec.ledger().name(), spec.table().name(), cut.batch());
    }
    stored = false;
    validAt = partition.batches();
  }

  /**
   * Returns the first keys of a range, which end between two ids, and drops from {@code holding}
   * the branches that have none of them.
   */
  Range.Keys first(Range.Keys range, long rows, List<Optional<Branch>> holding) {
    return OneSnapshot.read(
        session, spec.table().settings(), snapshot -> nextRange(snapshot, holding, range, rows));
  }

  /** The next batch, of at most that many rows. It has none if the range has no row left. */
  Slice next(long most) {
    if (queue.isEmpty()) {
      return new Slice(branches.get(0), cut.batch(), List.of());
    }
    Located first = queue.get(0);
    List<Located> rows =
        queue.stream().limit(most).takeWhile(row -> row.branch().equals(first.branch())).toList();
    return new Slice(
        first.branch(),
        new Range.Keys(first.key(), rows.get(rows.size() - 1).key().past()),
        rows.stream().map(row -> row.item().row()).toList());
  }

  /** What the ledger is to note when a batch has reached these rows. */
  LedgerPartitionSql.Progress progress(Set<Long> reached) {
    Checklist after = checklist.tick(reached);
    return after.open().isEmpty()
        ? LedgerPartitionSql.advance(cut)
        : stored
            ? LedgerPartitionSql.updateChecklist(after)
            : LedgerPartitionSql.storeChecklist(cut, after);
  }

  /** Notes that a batch was committed, and returns whether the partition has more to do. */
  boolean committed(Slice slice, Set<Long> reached) {
    checklist = checklist.tick(reached);
    queue = queue.subList(slice.rows().size(), queue.size());
    stored = true;
    validAt = queue.isEmpty() || checklist.open().isEmpty() ? -1 : validAt + 1;
    return !checklist.open().isEmpty() || cut.rest().isPresent();
  }

  /** Cuts the next range, and drops from {@code holding} the branches that have no row in it. */
  private Range.Keys nextRange(
      OneSnapshot snapshot, List<Optional<Branch>> holding, Range.Keys rest, long rows) {
    Range.Keys range = narrow(snapshot, holding, rest, Math.min(rows, MOST_ROWS));
    if (holding.size() > 1 && holding.size() * rows > MOST_ROWS) {
      // Branches that came early were judged by a range that has since become shorter.
      Range.Keys narrowed = range;
      holding.removeIf(branch -> cutter(snapshot, branch).first(narrowed).isEmpty());
      range =
          narrow(
              snapshot,
              holding,
              range,
              Math.max(1, Math.min(rows, MOST_ROWS / Math.max(1, holding.size()))));
    }
    return range;
  }

  /**
   * Lets each branch in turn shorten the range, so that none has many more than that many rows in
   * it.
   */
  private Range.Keys narrow(
      OneSnapshot snapshot, List<Optional<Branch>> holding, Range.Keys whole, long rows) {
    long mostMore = mostSharing(branches.size());
    Range.Keys range = whole;
    for (Iterator<Optional<Branch>> each = holding.iterator(); each.hasNext(); ) {
      BatchCutter cutter = cutter(snapshot, each.next());
      if (cutter.first(range).isEmpty()) {
        each.remove();
      } else {
        range = cutter.cutBetweenIds(stable, range, rows, mostMore).cut().batch();
      }
    }
    return range;
  }

  private Stream<Located> rows(OneSnapshot snapshot, Optional<Branch> branch) {
    String hashes = ", %s AS id_hash, %s AS row_hash".formatted(stable.idHash(), stable.rowHash());
    String query = spec.table().in(branch).sql().rows(cut.batch(), BatchSql.NO_LIMIT, hashes);
    return snapshot.rows(queries.sql(query, "id_hash", "row_hash")).stream()
        .map(
            row ->
                new Located(
                    branch,
                    row.boundary(stable.key().columns().size()),
                    new Checklist.Item(row.number("id_hash"), row.number("row_hash"))));
  }

  private BatchCutter cutter(OneSnapshot snapshot, Optional<Branch> branch) {
    return new BatchCutter(spec.table().in(branch), queries, snapshot::rows);
  }

  private EachBatchException unclear(List<Located> present, Set<Checklist.Item> unclear) {
    Set<Long> ids = unclear.stream().map(Checklist.Item::id).collect(toSet());
    Set<Checklist.Item> listed = Set.copyOf(checklist.rows());
    List<RangeEnd.Boundary> keys =
        present.stream()
            .filter(row -> ids.contains(row.item().id()) && !listed.contains(row.item()))
            .map(Located::key)
            .toList();
    return Errors.changed(
        "Backfill \"%s\" is not done: rows of %s that share an id have come and gone in %s while it was there, so it cannot tell whether it has changed %d of them, such as %s. restart() it with a where that is false for a row that is done. Or mend those rows yourself, and then run: %s;",
        spec.ledger().name(),
        spec.table().name(),
        cut.batch(),
        keys.size(),
        keys.stream().limit(10).toList(),
        ledger.closeChecklist());
  }
}
