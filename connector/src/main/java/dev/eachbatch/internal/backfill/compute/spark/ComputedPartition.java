package dev.eachbatch.internal.backfill.compute.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.backfill.Rounds;
import dev.eachbatch.internal.backfill.compute.ComputeSql;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.read.spark.reader.RowDecoder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Iterator;
import java.util.List;
import java.util.ListIterator;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.sql.catalyst.InternalRow;
import org.jspecify.annotations.Nullable;

/**
 * The rows that one partition has in a round: it takes them as they are read, and writes their
 * results.
 */
final class ComputedPartition implements Rounds.Input, Rounds.Prepared {
  /** The version, the file and the ctid come after the key. */
  private static final int AFTER_KEY = 3;

  private final ComputedColumns columns;
  private final ComputeSql sql;
  private final RowDecoder decoder;
  private final int keyColumns;

  private List<ComputedRow> rows = new ArrayList<>();
  private RowFinder finder = new RowFinder(rows, row -> row.key);

  /** The rows that were computed earlier and that no batch has reached, by their key. */
  private final Map<String, ComputedRow> earlier = new HashMap<>();

  private List<ComputedRow> fresh = new ArrayList<>();
  private List<byte[]> inputs = new ArrayList<>();
  private long bytesLeft;
  private boolean cutShort;
  private String unchanged = "false";

  /** Whether this round's batches have found all their rows untouched so far. */
  private boolean undisturbed;

  /** The position of the row at which the last such batch has ended. */
  private int cursor;

  private Optional<RangeEnd> end = Optional.empty();

  ComputedPartition(ComputedColumns columns, ComputeSql sql) {
    this.columns = columns;
    this.sql = sql;
    this.decoder = new RowDecoder(columns.forDriver());
    this.keyColumns = columns.own().size() - AFTER_KEY;
  }

  /** Begins a round that may read about that many bytes. */
  void begin(long bytes) {
    // A round that found all its rows computed may not have come to the end of those.
    if (!fresh.isEmpty()) {
      earlier.clear();
    }
    rows.stream().filter(row -> !row.reached).forEach(row -> earlier.put(row.key, row));
    rows = new ArrayList<>();
    finder = new RowFinder(rows, row -> row.key);
    fresh = new ArrayList<>();
    inputs = new ArrayList<>();
    bytesLeft = bytes;
  }

  /** Writes the round, and returns false if that is cut short because the job is to end. */
  boolean writeBy(Rounds rounds) {
    unchanged = rounds.unchanged();
    undisturbed = sql.findsByPlace();
    cursor = 0;
    end = rounds.end();
    cutShort = !rounds.write(this);
    return !cutShort;
  }

  boolean cutShort() {
    return cutShort;
  }

  /** The rows that the function is to be given. */
  List<ComputedRow> fresh() {
    return fresh;
  }

  /** The same rows, as COPY has sent them. */
  List<byte[]> inputs() {
    return inputs;
  }

  @Override
  public List<String> outputs() {
    return columns.outputs();
  }

  @Override
  public boolean take(List<byte[]> messages) {
    List<byte[]> read = decoder.rows(messages);
    List<ComputedColumns.Result> keys = columns.keys();
    Iterator<byte[]> each = read.iterator();
    for (ListIterator<byte[]> undecoded = read.listIterator(); undecoded.hasNext(); ) {
      decoder.next(undecoded).rowIterator().forEachRemaining(row -> add(row, keys, each.next()));
    }
    return bytesLeft > 0;
  }

  /**
   * Sets the rows that nobody has touched in one statement, and locks the batch only if it has
   * others.
   */
  @Override
  public Rounds.Written writeBatch(Transaction transaction, ChangeSql change, Range.Keys range) {
    List<ComputedRow> likely = undisturbed ? between(range) : List.of();
    undisturbed = false;
    if (likely.isEmpty()) {
      return write(transaction, change, List.of(range));
    }
    Optional<TextRow> outcome = setUntouched(transaction, change, range, likely);
    undisturbed = outcome.isPresent() && outcome.get().find("only").isEmpty();
    if (undisturbed) {
      likely.forEach(row -> row.reached = true);
      finder.skipTo(cursor);
      return new Rounds.Written(outcome.orElseThrow().number("changed"), List.of(), List.of());
    }
    Set<String> set =
        Set.of(StringUtils.split(outcome.flatMap(row -> row.find("only")).orElse("")));
    return writeLocked(
        transaction,
        change,
        List.of(range),
        likely.stream()
            .filter(row -> set.contains(HexFormat.of().formatHex(row.ctid)))
            .collect(toSet()));
  }

  @Override
  public Rounds.Written write(Transaction transaction, ChangeSql change, List<Range.Keys> ranges) {
    return writeLocked(transaction, change, ranges, Set.of());
  }

  @Override
  public boolean outlastsDeadline() {
    return true;
  }

  private void add(InternalRow decoded, List<ComputedColumns.Result> keys, byte[] input) {
    String key =
        ComputedRow.text(
            keyColumns, i -> decoded.isNullAt(i) ? null : decoded.getUTF8String(i).toString());
    long version = decoded.getLong(keyColumns);
    ComputedRow row = earlier.isEmpty() ? null : earlier.remove(key);
    if (row == null || row.version != version) {
      row =
          new ComputedRow(
              key,
              ComputedRow.text(
                  keys.size(), i -> keys.get(i).text(decoded, keyColumns + AFTER_KEY + i)),
              version);
      fresh.add(row);
      inputs.add(input);
      bytesLeft -= input.length;
    }
    row.file = decoded.getLong(keyColumns + 1);
    row.ctid = decoded.getBinary(keyColumns + 2);
    rows.add(row);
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
            ? ComputedRow.text(keyColumns, at.values()::get)
            : null;
    return IntStream.range(from, rows.size())
        .filter(i -> rows.get(i).key.equals(key))
        .findFirst()
        .orElse(-1);
  }

  /** Runs {@link ComputeSql#updateUntouched}, unless the rows do not make one statement. */
  private Optional<TextRow> setUntouched(
      Transaction transaction, ChangeSql change, Range.Keys range, List<ComputedRow> likely) {
    ComputedRow first = likely.get(0);
    ResultUpdate update = new ResultUpdate(first.columns, columns.identity());
    try {
      for (ComputedRow row : likely) {
        if (!update.takes(row) || row.file != first.file) {
          return Optional.empty();
        }
        update.addAsRead(row);
      }
      return Optional.of(
          transaction
              .bound(
                  sql.updateUntouched(change, range, update.sent(), first.file, unchanged),
                  update.arrays())
              .get(0));
    } catch (PostgresException failure) {
      // The result may be a stale one, or that of a row outside the batch.
      throw failure.state().startsWith("22")
          ? PostgresException.passing("a result does not fit its column")
          : failure;
    }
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
      ComputedRow row = finder.find(ComputedRow.text(keyColumns, locked.values()::get));
      String version = locked.values().get(keyColumns);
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
    transaction.first(sql.afterUpdate(change));
    reached.forEach(row -> row.reached = true);
    return new Rounds.Written(changed, met, missed);
  }

  /** Gives locked rows their results, and returns how many it has changed. */
  private long setLocked(
      Transaction transaction, ChangeSql change, List<TextRow> locked, List<ComputedRow> results) {
    long changed = 0;
    for (int next = 0; next < results.size(); ) {
      // The triggers of one statement may move the rows of the next.
      boolean byPlace = next == 0 && sql.findsByPlace();
      ResultUpdate update = new ResultUpdate(results.get(next).columns, columns.identity());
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
