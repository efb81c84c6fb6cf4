package dev.eachbatch.internal.backfill.compute.spark;

import dev.eachbatch.internal.backfill.Rounds;
import dev.eachbatch.internal.backfill.compute.ComputeSql;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.connection.BinaryArray;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HexFormat;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/** Writes the results of one partition's round. */
final class RoundWriter implements Rounds.Prepared {
  private final ComputedColumns columns;
  private final ComputeSql sql;
  private final List<ComputedRow> rows;
  private final RowFinder finder;
  private final String unchanged;
  private final Optional<RangeEnd> end;

  /** Whether the next batch is tried with no lock, which holds until one such try fails. */
  private boolean optimistic;

  /** The position in {@link #rows} where the last batch that was tried with no lock ends. */
  private int cursor;

  /** The rows are those of the last read of {@code rounds}, in its order. */
  RoundWriter(ComputedColumns columns, ComputeSql sql, List<ComputedRow> rows, Rounds rounds) {
    this.columns = columns;
    this.sql = sql;
    this.rows = rows;
    this.finder = new RowFinder(rows, row -> row.key);
    this.unchanged = rounds.unchanged();
    this.end = rounds.end();
    this.optimistic = sql.setsUntouched();
  }

  /** Sets a batch that nobody has touched in one statement, and locks any other first. */
  @Override
  public Rounds.Written writeBatch(Transaction transaction, ChangeSql change, Range.Keys range) {
    List<ComputedRow> read = optimistic ? between(range) : List.of();
    optimistic = false;
    List<ComputedRow> set = setUntouched(transaction, change, range, read);
    if (read.isEmpty() || set.size() < read.size()) {
      return writeLocked(transaction, change, List.of(range), Set.copyOf(set));
    }
    optimistic = true;
    finder.skipTo(cursor);
    set.forEach(row -> row.reached = true);
    return new Rounds.Written(set.size(), List.of(), List.of());
  }

  @Override
  public Rounds.Written write(Transaction transaction, ChangeSql change, List<Range.Keys> ranges) {
    return writeLocked(transaction, change, ranges, Set.of());
  }

  @Override
  public boolean outlastsDeadline() {
    return true;
  }

  /** Returns the rows that were read in a range, or none if its end is not the key of one. */
  private List<ComputedRow> between(Range.Keys range) {
    int from = Math.max(0, place(range.from(), cursor));
    cursor =
        end.equals(Optional.of(range.to())) ? rows.size() : Math.max(from, place(range.to(), from));
    return rows.subList(from, cursor);
  }

  /**
   * Returns the position of the row at an end of a range, if it is not before {@code from}; or -1.
   */
  private int place(RangeEnd edge, int from) {
    String key =
        edge instanceof RangeEnd.Boundary at
            ? ComputedRow.text(columns.keyColumns(), at.values()::get)
            : null;
    return IntStream.range(from, rows.size())
        .filter(i -> rows.get(i).key.equals(key))
        .findFirst()
        .orElse(-1);
  }

  /**
   * Runs {@link ComputeSql#updateUntouched} if the rows make one statement, and returns those that
   * it has set.
   */
  private List<ComputedRow> setUntouched(
      Transaction transaction, ChangeSql change, Range.Keys range, List<ComputedRow> read) {
    if (read.isEmpty()) {
      return read;
    }
    ComputedRow first = read.get(0);
    ResultUpdate update =
        new ResultUpdate(first.columns, columns.identity(), List.of(BinaryArray.Element.TID));
    TextRow outcome;
    try {
      for (ComputedRow row : read) {
        if (!update.takes(row) || row.file != first.file) {
          return List.of();
        }
        update.addAsRead(row);
      }
      String statement =
          sql.updateUntouched(change, range, update.sent(), read.size(), first.file, unchanged);
      outcome = transaction.bound(statement, update.arrays()).get(0);
    } catch (PostgresException failure) {
      // A bad result may be a stale one, or that of a row outside the batch.
      throw failure.state().startsWith("22")
          ? PostgresException.passing(
              "a batch has met a bad value, and is now written with its rows locked")
          : failure;
    }
    return outcome
        .find("places")
        .map(places -> Set.of(StringUtils.split(places)))
        .map(
            places ->
                read.stream()
                    .filter(row -> places.contains(HexFormat.of().formatHex(row.ctid)))
                    .toList())
        .orElse(read);
  }

  /**
   * Locks the rows that match, and sets those that are as they were read, unless they are {@code
   * set} already.
   */
  private Rounds.Written writeLocked(
      Transaction transaction, ChangeSql change, List<Range.Keys> ranges, Set<ComputedRow> set) {
    List<TextRow> met = transaction.rows(sql.lock(change, ranges, unchanged));
    List<TextRow> missed = new ArrayList<>();
    List<ComputedRow> reached = new ArrayList<>(set);
    List<TextRow> due = new ArrayList<>();
    List<ComputedRow> results = new ArrayList<>();
    for (TextRow locked : met) {
      ComputedRow row = finder.find(ComputedRow.text(columns.keyColumns(), locked.values()::get));
      String version = locked.values().get(columns.keyColumns());
      if (row != null && set.contains(row)) {
        continue;
      } else if (row == null || (version != null && row.version != Long.parseLong(version))) {
        missed.add(locked);
        continue;
      } else if (row.result != null) {
        due.add(locked);
        results.add(row);
      }
      reached.add(row);
    }
    long changed = set.size() + setLocked(transaction, change, due, results);
    transaction.first(sql.noChildCheck(change));
    reached.forEach(row -> row.reached = true);
    return new Rounds.Written(changed, met, missed);
  }

  /** Gives locked rows their results, and returns how many it has changed. */
  private long setLocked(
      Transaction transaction, ChangeSql change, List<TextRow> locked, List<ComputedRow> results) {
    int keyColumns = columns.keyColumns();
    long changed = 0;
    for (int next = 0; next < results.size(); ) {
      // The triggers of one statement may move the rows of the next.
      boolean byPlace = next == 0 && sql.findsByPlace();
      ResultUpdate update =
          new ResultUpdate(
              results.get(next).columns,
              columns.identity(),
              Collections.nCopies(byPlace ? 1 : keyColumns, BinaryArray.Element.TEXT));
      for (; next < results.size() && update.takes(results.get(next)); next++) {
        List<@Nullable String> texts = locked.get(next).values();
        update.add(
            byPlace ? texts.subList(keyColumns + 1, keyColumns + 2) : texts.subList(0, keyColumns),
            results.get(next));
      }
      String statement = sql.update(change, update.sent(), byPlace, "?");
      changed +=
          sql.triggered()
              ? transaction.bound(statement, update.arrays()).size()
              : transaction.counted(statement, update.arrays());
    }
    return changed;
  }
}
