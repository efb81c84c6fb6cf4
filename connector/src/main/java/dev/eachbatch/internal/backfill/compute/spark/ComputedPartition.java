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

  /** The rows by the texts of their key. */
  private Map<List<@Nullable String>, ComputedRow> rows = new HashMap<>();

  /** Those of the last round, so that a write that was cut short wastes no result. */
  private Map<List<@Nullable String>, ComputedRow> earlier = Map.of();

  private List<ComputedRow> fresh = new ArrayList<>();
  private List<byte[]> inputs = new ArrayList<>();
  private long bytesLeft;
  private boolean cutShort;

  ComputedPartition(ComputedColumns columns, ComputeSql sql) {
    this.columns = columns;
    this.sql = sql;
    this.decoder = new RowDecoder(columns.forDriver());
    this.keyColumns = columns.own().size() - 1;
  }

  /** Begins a round that may read about that many bytes. */
  void begin(long bytes) {
    // A round that found all its rows computed may not have come to the end of those.
    earlier = fresh.isEmpty() ? earlier : rows;
    rows = new HashMap<>();
    fresh = new ArrayList<>();
    inputs = new ArrayList<>();
    bytesLeft = bytes;
  }

  /** Writes the round, and returns false if that is cut short because the job is to end. */
  boolean writeBy(Rounds rounds) {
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
    List<TextRow> met = transaction.rows(sql.lock(change, ranges));
    List<TextRow> missed = new ArrayList<>();
    Update update = new Update(transaction, change);
    for (TextRow locked : met) {
      List<@Nullable String> key = locked.values().subList(0, keyColumns);
      ComputedRow row = rows.get(key);
      if (row == null || row.version != Long.parseLong(locked.text(keyColumns))) {
        missed.add(locked);
      } else if (row.result != null) {
        update.add(key, row.result, row.columns);
      }
    }
    return new Rounds.Written(update.send(), met, missed);
  }

  @Override
  public boolean outlastsDeadline() {
    return true;
  }

  private void add(InternalRow decoded, List<ComputedColumns.Result> keys, byte[] input) {
    List<@Nullable String> key = new ArrayList<>(keyColumns);
    for (int i = 0; i < keyColumns; i++) {
      key.add(decoded.isNullAt(i) ? null : decoded.getUTF8String(i).toString());
    }
    long version = decoded.getLong(keyColumns);
    ComputedRow known = earlier.get(key);
    if (known != null && known.version == version) {
      rows.putIfAbsent(key, known);
      return;
    }
    List<@Nullable String> id = new ArrayList<>(keys.size());
    for (ComputedColumns.Result column : keys) {
      id.add(column.text(decoded, keyColumns + 1 + id.size()));
    }
    ComputedRow row = new ComputedRow(id.equals(key) ? key : id, version);
    if (rows.putIfAbsent(key, row) == null) {
      fresh.add(row);
      inputs.add(input);
      bytesLeft -= input.length;
    }
  }

  /** Gathers the results of one transaction into statements. */
  private final class Update {
    private final Transaction transaction;
    private final ChangeSql change;
    private final List<List<@Nullable String>> texts = new ArrayList<>();
    private List<ComputedColumns.Result> types = List.of();
    private long chars;
    private long changed;

    Update(Transaction transaction, ChangeSql change) {
      this.transaction = transaction;
      this.change = change;
    }

    void add(List<@Nullable String> key, InternalRow result, List<ComputedColumns.Result> own) {
      if (chars > STATEMENT_CHARS || !own.equals(types)) {
        send();
        types = own;
      }
      List<@Nullable String> row = new ArrayList<>(key.size() + own.size());
      row.addAll(key);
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
                "?");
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
