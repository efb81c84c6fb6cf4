package dev.eachbatch.internal.backfill.compute.spark;

import dev.eachbatch.internal.backfill.Rounds;
import dev.eachbatch.internal.backfill.compute.ComputeSql;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.read.spark.reader.RowDecoder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.ListIterator;
import java.util.Map;
import org.apache.spark.sql.catalyst.InternalRow;
import org.jspecify.annotations.Nullable;

/**
 * The rows that one partition has in a round: it takes them as they are read, and writes their
 * results.
 */
final class ComputedPartition implements Rounds.Input, Rounds.Prepared {
  /** One statement sends about this many characters. */
  private static final long STATEMENT_CHARS = 8 << 20;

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

  ComputedPartition(ComputedColumns columns, ComputeSql sql) {
    this.columns = columns;
    this.sql = sql;
    this.decoder = new RowDecoder(columns.forDriver());
    this.keyColumns = columns.own().size() - 1;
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

  @Override
  public Rounds.Written write(Transaction transaction, ChangeSql change, List<Range.Keys> ranges) {
    List<TextRow> met = transaction.rows(sql.lock(change, ranges, unchanged));
    List<TextRow> missed = new ArrayList<>();
    List<ComputedRow> reached = new ArrayList<>(met.size());
    Update update = new Update(transaction, change);
    for (TextRow locked : met) {
      ComputedRow row = finder.find(ComputedRow.text(keyColumns, locked.values()::get));
      String version = locked.values().get(keyColumns);
      if (row == null || (version != null && row.version != Long.parseLong(version))) {
        missed.add(locked);
        continue;
      } else if (row.result != null) {
        update.add(locked, row.result, row.columns);
      }
      reached.add(row);
    }
    long changed = update.send();
    reached.forEach(row -> row.reached = true);
    return new Rounds.Written(changed, met, missed);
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
              ComputedRow.text(keys.size(), i -> keys.get(i).text(decoded, keyColumns + 1 + i)),
              version);
      fresh.add(row);
      inputs.add(input);
      bytesLeft -= input.length;
    }
    rows.add(row);
  }

  /** Gathers the results of one transaction into statements. */
  private final class Update {
    private final Transaction transaction;
    private final ChangeSql change;
    private final List<List<@Nullable String>> texts = new ArrayList<>();
    private List<ComputedColumns.Result> types = List.of();
    private long chars;
    private long changed;

    /** The triggers of one statement may move the rows of the next. */
    private boolean byPlace = sql.findsByPlace();

    Update(Transaction transaction, ChangeSql change) {
      this.transaction = transaction;
      this.change = change;
    }

    void add(TextRow locked, InternalRow result, List<ComputedColumns.Result> own) {
      if (chars > STATEMENT_CHARS || !own.equals(types)) {
        send();
        types = own;
      }
      List<@Nullable String> row = new ArrayList<>(keyColumns + own.size());
      row.addAll(
          byPlace
              ? locked.values().subList(keyColumns + 1, keyColumns + 2)
              : locked.values().subList(0, keyColumns));
      for (int i = columns.identity(); i < own.size(); i++) {
        try {
          String text = own.get(i).text(result, i);
          chars += text == null ? 0 : text.length();
          row.add(text);
        } catch (IllegalArgumentException value) {
          throw PostgresException.badValue(
              "compute has given column \"%s\" %s"
                  .formatted(own.get(i).column().name(), value.getMessage()));
        }
      }
      texts.add(row);
    }

    /** Sends what has been added, and returns how many rows all the statements have changed. */
    long send() {
      if (!texts.isEmpty()) {
        String update =
            sql.update(
                change,
                types.stream().skip(columns.identity()).map(ComputedColumns.Result::sent).toList(),
                byPlace,
                "?");
        byPlace = false;
        List<String> arrays = Quote.columns(texts, texts.get(0).size());
        changed +=
            sql.triggered()
                ? transaction.bound(update, arrays).size()
                : transaction.counted(update, arrays);
      }
      texts.clear();
      chars = 0;
      return changed;
    }
  }
}
