package dev.eachbatch.internal.lookup.spark;

import dev.eachbatch.internal.lookup.LookupRoute;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.KeyEncoder;
import dev.eachbatch.internal.read.BatchReader;
import dev.eachbatch.internal.read.spark.reader.ChunkReader;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import dev.eachbatch.internal.spark.compat.Rows;
import dev.eachbatch.internal.throttle.RowRateLimiter;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.InternalRow;

/** Runs a {@link KeyedRead} on one thread: {@link #request} some keys, then drain {@link #next}. */
final class KeyedReader implements AutoCloseable {
  /** A row that was found, which ends with its key's columns, and the key that found it. */
  record KeyedRow(List<Object> key, Row row) {}

  private final KeyedRead read;
  private final Session session;
  private final Consumer<String> statements;
  private final RowRateLimiter limiter;
  private final UnaryOperator<Object> toRow;
  private final List<UnaryOperator<Object>> toCatalyst;
  private LookupRoute route;
  private BatchReader batches;
  private ChunkReader chunks;
  private Optional<HeldSnapshot> snapshot = Optional.empty();
  private Iterator<InternalRow> chunk = Collections.emptyIterator();

  /** Spark's settings at this time decide which Java classes the dates and timestamps have. */
  KeyedReader(KeyedRead read, Session session, Consumer<String> statements) {
    this.read = read;
    this.session = session;
    this.statements = statements;
    this.limiter = new RowRateLimiter(read.spec().rate(), session.link());
    this.toRow = Rows.outward(Field.schema(read.fields()));
    this.toCatalyst = read.keyTypes().stream().map(Rows::inward).toList();
    this.route = read.route();
    readThrough(session);
  }

  private void readThrough(Session through) {
    batches = new BatchReader(through, read.spec(), new Partition(List.of(), true), limiter);
    batches.onStatement(statements);
    chunks = new ChunkReader(batches, read.fields(), false);
  }

  /** Returns the key in a row's last columns, or empty if it has a null and so matches nothing. */
  Optional<List<Object>> key(Row row) {
    List<Object> key = new ArrayList<>(toCatalyst.size());
    for (int at = row.length() - toCatalyst.size(); at < row.length(); at++) {
      if (row.isNullAt(at)) {
        return Optional.empty();
      }
      key.add(KeyEncoder.identity(toCatalyst.get(key.size()).apply(row.get(at))));
    }
    return Optional.of(key);
  }

  void request(Collection<List<Object>> keys) {
    List<List<String>> stored = KeyEncoder.keys(read.encoders(), keys);
    if (stored.isEmpty()) {
      return;
    }
    Options options = read.spec().options();
    if (route.stale()) {
      route = LookupRoute.of(ResolvedTable.load(session.beside(options)), read.lookupKey());
    }
    boolean needsSnapshot = route.rowsMayMove() && session.snapshotId().isEmpty();
    if (needsSnapshot) {
      close();
      snapshot = HeldSnapshot.open(options, "lookup", false);
    }
    if (needsSnapshot || !route.equals(read.route())) {
      readThrough(session.under(snapshot.map(HeldSnapshot::id).or(session::snapshotId)));
    }
    Range.Values values = new Range.Values(read.lookupKey(), stored);
    // If a standby has no safe snapshot, a single statement is consistent by itself.
    (needsSnapshot && snapshot.isEmpty() ? List.of(values) : route.ranges(values))
        .forEach(batches::add);
  }

  /** Returns the next row of the requested keys, or empty when there are no more. */
  Optional<KeyedRow> next() {
    while (!chunk.hasNext()) {
      if (!chunks.next()) {
        close();
        return Optional.empty();
      }
      chunk = chunks.get().rowIterator();
    }
    Row row = (Row) toRow.apply(chunk.next());
    return Optional.of(new KeyedRow(key(row).orElseThrow(), row));
  }

  /** Releases the snapshot that the last keys needed, if any. The reader remains usable. */
  @Override
  public void close() {
    snapshot.ifPresent(HeldSnapshot::close);
    snapshot = Optional.empty();
  }
}
