package dev.eachbatch.internal.archive;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.backfill.BackfillSpec;
import dev.eachbatch.internal.backfill.Rounds;
import dev.eachbatch.internal.backfill.ledger.MoveSql;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;

/**
 * Deletes the rows whose very versions a stored file has, and notes in the ledger which those are.
 */
public final class FileDelete implements Rounds.Prepared {
  /** Someone has settled the file or its job, so no more of its rows may be deleted. */
  public static final class ClaimClosed extends RuntimeException {
    private static final long serialVersionUID = 1L;
  }

  private final ArchiveSql sql;
  private final MoveSql ledger;
  private final String file;
  private final RowVersions versions;

  /** Rows that meet this condition are taken to be in the file, until one is not. */
  private Optional<String> unchanged;

  /** The condition is that of {@link Rounds#unchanged}. */
  public FileDelete(BackfillSpec spec, String file, RowVersions versions, String unchanged) {
    this.sql = (ArchiveSql) spec.work();
    this.ledger = spec.ledger().moves();
    this.file = file;
    this.versions = versions;
    this.unchanged = Optional.of(unchanged);
  }

  @Override
  public Rounds.Written writeBatch(Transaction transaction, ChangeSql change, Range.Keys range) {
    return delete(
        transaction,
        change,
        List.of(range),
        unchanged
            .map(condition -> ArchiveSql.delete(change.filtered(condition), range))
            .orElse(List.of()));
  }

  @Override
  public Rounds.Written write(Transaction transaction, ChangeSql change, List<Range.Keys> ranges) {
    return delete(transaction, change, ranges, List.of());
  }

  @Override
  public boolean outlastsDeadline() {
    return false;
  }

  /**
   * Runs the quick deletes, and then lists what is left, and deletes those rows of it that the file
   * has.
   */
  private Rounds.Written delete(
      Transaction transaction, ChangeSql change, List<Range.Keys> ranges, List<String> quick) {
    List<String> first = new ArrayList<>(List.of(sql.state()));
    first.addAll(quick);
    first.add(sql.list(change, ranges));
    List<List<TextRow>> answers = transaction.answers(first);
    BitSet moved = new BitSet();
    note(answers.subList(1, first.size() - 1), moved);
    List<TextRow> met = answers.get(first.size() - 1);
    IdentityHashMap<TextRow, Integer> positions = new IdentityHashMap<>();
    met.forEach(row -> positions.put(row, versions.listed(row)));
    Predicate<TextRow> stored = row -> requireNonNull(positions.get(row)) != RowVersions.ABSENT;
    List<TextRow> known = met.stream().filter(stored).toList();
    if (!known.isEmpty()) {
      note(
          transaction.answers(
              ranges.size() == 1
                  ? sql.deleteListed(change, ranges.get(0), known)
                  : oneByOne(change, known)),
          moved);
    }
    // Deferred triggers fire now, so that the state shows what they do.
    transaction.first(List.of("SET CONSTRAINTS ALL IMMEDIATE"));
    check(answers.get(0).get(0), transaction.rows(sql.state()).get(0), moved.cardinality());
    if (!moved.isEmpty() && transaction.change(List.of(ledger.add(file, moved))) == 0) {
      throw new ClaimClosed();
    }
    return new Rounds.Written(
        moved.cardinality(),
        met,
        met.stream()
            .filter(row -> !stored.test(row) || !moved.get(requireNonNull(positions.get(row))))
            .toList());
  }

  private List<String> oneByOne(ChangeSql change, List<TextRow> rows) {
    return rows.stream()
        .flatMap(
            row -> {
              RangeEnd.Boundary key = row.boundary(change.key().columns().size());
              return sql
                  .deleteListed(change, new Range.Keys(key, key.past()), List.of(row))
                  .stream();
            })
        .toList();
  }

  private void note(List<List<TextRow>> deletes, BitSet moved) {
    for (TextRow leaf : deletes.stream().flatMap(List::stream).toList()) {
      for (int position : versions.deleted(leaf)) {
        if (position == RowVersions.ABSENT) {
          unchanged = Optional.empty();
          throw PostgresException.passing(
              "an old row has come to match since it was read, so its batch is rolled back");
        }
        moved.set(position);
      }
    }
  }

  /**
   * Fails if the batch has done more to the table than delete that many rows. Its locks keep out a
   * new foreign key by now.
   */
  private static void check(TextRow before, TextRow after, long deleted) {
    Optional<String> refusal = after.find("refusal");
    if (after.number("inserted") > before.number("inserted")) {
      refusal =
          refusal.or(
              () ->
                  Optional.of(
                      "a trigger inserts rows into the table as others are deleted, so a row might be archived again and again"));
    } else if (after.number("deleted") - before.number("deleted") > deleted) {
      refusal =
          refusal.or(
              () ->
                  Optional.of(
                      "a trigger deletes further rows of the table, which are not archived"));
    }
    if (refusal.isPresent()) {
      throw PostgresException.permanent(EachBatchException.Kind.CONFIGURATION, refusal.get(), null);
    }
  }
}
