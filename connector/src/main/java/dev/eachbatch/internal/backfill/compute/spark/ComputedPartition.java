package dev.eachbatch.internal.backfill.compute.spark;

import dev.eachbatch.internal.backfill.Rounds;
import dev.eachbatch.internal.backfill.compute.ComputeSql;
import dev.eachbatch.internal.read.spark.reader.RowDecoder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.ListIterator;
import java.util.Map;
import org.apache.spark.sql.catalyst.InternalRow;

/**
 * The rows that one partition has in a round: it takes them as they are read, and keeps their
 * results until they are written.
 */
final class ComputedPartition implements Rounds.Input {

  private final ComputedColumns columns;
  private final ComputeSql sql;
  private final RowDecoder decoder;
  private final int keyColumns;

  private List<ComputedRow> rows = new ArrayList<>();

  /** The rows that were computed earlier and that no batch has reached, by their key. */
  private final Map<String, ComputedRow> earlier = new HashMap<>();

  private List<ComputedRow> fresh = new ArrayList<>();
  private List<byte[]> inputs = new ArrayList<>();
  private long bytesLeft;
  private boolean cutShort;

  ComputedPartition(ComputedColumns columns, ComputeSql sql) {
    this.columns = columns;
    this.sql = sql;
    this.decoder = new RowDecoder(columns.forDriver());
    this.keyColumns = columns.keyColumns();
  }

  /** Begins a round that may read about that many bytes. */
  void begin(long bytes) {
    // A round that found all its rows computed may not have come to the end of those.
    if (!fresh.isEmpty()) {
      earlier.clear();
    }
    rows.stream().filter(row -> !row.reached).forEach(row -> earlier.put(row.key, row));
    rows = new ArrayList<>();

    fresh = new ArrayList<>();
    inputs = new ArrayList<>();
    bytesLeft = bytes;
  }

  /** Writes the round, and returns false if that is cut short because the job is to end. */
  boolean writeBy(Rounds rounds) {
    cutShort = !rounds.write(new RoundWriter(columns, sql, rows, rounds));
    return !cutShort;
  }

  boolean cutShort() {
    return cutShort;
  }

  /** The rows that the function is to be given. */
  List<ComputedRow> fresh() {
    return fresh;
  }

  /** The same rows, as the server has sent them. */
  List<byte[]> inputs() {
    return inputs;
  }

  @Override
  public List<String> outputs() {
    return columns.outputs();
  }

  @Override
  public boolean take(List<byte[]> read) {
    List<ComputedColumns.Result> keys = columns.keys();
    Iterator<byte[]> each = read.iterator();
    for (ListIterator<byte[]> undecoded = read.listIterator(); undecoded.hasNext(); ) {
      decoder.next(undecoded).rowIterator().forEachRemaining(row -> add(row, keys, each.next()));
    }
    return bytesLeft > 0;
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
                  keys.size(), i -> keys.get(i).encoder().text(decoded, columns.own().size() + i)),
              version);
      fresh.add(row);
      inputs.add(input);
      bytesLeft -= input.length;
    }
    row.file = decoded.getLong(keyColumns + 1);
    row.ctid = decoded.getBinary(keyColumns + 2);
    rows.add(row);
  }
}
