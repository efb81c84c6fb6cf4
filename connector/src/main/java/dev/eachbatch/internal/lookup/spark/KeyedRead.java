package dev.eachbatch.internal.lookup.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.LookupKey;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.range.IndexMatch;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.KeyEncoder;
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.BatchReader;
import dev.eachbatch.internal.read.Planner;
import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.read.ReadSpec;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.read.spark.reader.ChunkReader;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import dev.eachbatch.internal.spark.compat.Rows;
import dev.eachbatch.internal.throttle.RowRate;
import dev.eachbatch.internal.throttle.RowRateLimiter;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.slf4j.LoggerFactory;

/**
 * A read of the rows that have given keys, with the reader's types, timeouts and retries.
 *
 * @param fields the selected columns, and then those of the key
 */
record KeyedRead(
    ReadSpec spec,
    LookupKey lookupKey,
    LookupRoute route,
    List<KeyEncoder> encoders,
    List<Field> fields)
    implements Serializable {
  /**
   * Refuses a key that no index serves. It is for up to that many tasks, of which so many run at
   * once.
   */
  static KeyedRead of(
      Session session,
      Relation relation,
      List<Column> key,
      List<Column> selected,
      List<KeyColumn> order,
      long most,
      int parallelism) {
    ResolvedTable target = relation.target();
    if (target.source().distinct() || !target.source().batchQuery().isEmpty()) {
      throw Errors.configuration(
          "Loading by key cannot use distinctKeys or batchQuery. Remove them; where and indexWhere work.");
    } else if (target.options().get(Option.SNAPSHOT) && !target.options().has(Option.SNAPSHOT_ID)) {
      throw Errors.configuration(
          "Loading by key cannot use snapshot=true. Open one with EachBatch.snapshot, and give its snapshotId.");
    }
    IndexMatch match = target.requireMatch(key);
    Function<Column, MappedColumn> mapped = column -> relation.mapped(column.name()).orElseThrow();
    List<KeyEncoder> encoders = key.stream().map(mapped).map(KeyedRead::encoder).toList();
    List<MappedColumn> outputs =
        Stream.concat(selected.stream(), key.stream()).map(mapped).toList();
    Stream<Column> ordering = order.stream().flatMap(c -> target.table().column(c.name()).stream());
    ReadRequest request =
        new ReadRequest(
            AccessPath.of(target, List.of(), List.of(), true),
            Select.of(outputs.stream().map(MappedColumn::select).toList()),
            Stream.concat(outputs.stream().map(MappedColumn::column), ordering).distinct().toList(),
            BatchSql.NO_LIMIT,
            List.of());
    List<LookupKey.KeyField> parts = new ArrayList<>();
    match.columns().forEach(column -> parts.add(encoders.get(parts.size()).part(column)));
    LookupKey lookupKey = new LookupKey(parts, order);
    LookupRoute route = LookupRoute.of(target, lookupKey);
    target
        .lockAdvice(
            route.locks(), "A key that has the columns it is partitioned by spares the others.")
        .forEach(LoggerFactory.getLogger(KeyedRead.class)::warn);
    long tasks =
        RowRate.among(target.options(), target.mostTasks(most, route.locks()), parallelism).tasks();
    return new KeyedRead(
        new Planner(session, request, (int) tasks).spec(tasks),
        lookupKey,
        route,
        encoders,
        outputs.stream().map(MappedColumn::field).toList());
  }

  private static KeyEncoder encoder(MappedColumn key) {
    Optional<KeyEncoder> encoder = KeyEncoder.of(key.mapping());
    Errors.refuse(
        encoder.isEmpty(),
        "Column \"%s\" cannot be a key to load by: no index finds its type, %s, as a %s. Use another column, or read the table and join.",
        key.name(),
        key.column().type().name(),
        key.mapping().sparkType().simpleString());
    return encoder.get();
  }

  /** The options with batchRows, which here counts keys, at its default. */
  static Options keysEach(Options options) {
    return options.has(Option.BATCH_ROWS)
        ? options
        : options.with(Option.BATCH_ROWS, Integer.toString(LookupKey.KEYS_EACH));
  }

  /** Of the selected columns. */
  StructType schema() {
    return Field.schema(fields.subList(0, fields.size() - encoders.size()));
  }

  List<DataType> keyTypes() {
    return encoders.stream().map(encoder -> encoder.mapping().sparkType()).toList();
  }

  /** One thread's use of it. Dates and timestamps are Java's as Spark's settings are now. */
  Open open(Session session, Consumer<String> statements) {
    return new Open(this, session, statements);
  }

  /** A row that was found, and the key that found it. */
  record RowsByKey(List<Object> key, Row row) {}

  /** A read in progress. */
  static final class Open implements AutoCloseable {
    private final KeyedRead read;
    private final Session session;
    private final Consumer<String> statements;
    private final RowRateLimiter limiter;
    private LookupRoute route;
    private BatchReader batchReader;
    private ChunkReader reader;
    private Optional<HeldSnapshot> moment = Optional.empty();
    private final UnaryOperator<Object> toRow;
    private final List<UnaryOperator<Object>> toCatalyst;
    private Iterator<InternalRow> chunk = Collections.emptyIterator();

    private Open(KeyedRead read, Session session, Consumer<String> statements) {
      this.read = read;
      this.session = session;
      this.statements = statements;
      this.limiter = new RowRateLimiter(read.spec.rate(), session.link());
      this.route = read.route;
      this.batchReader = batchReader(session);
      this.reader = new ChunkReader(batchReader, read.fields, false);
      this.toRow = Rows.outward(Field.schema(read.fields));
      this.toCatalyst = read.keyTypes().stream().map(Rows::inward).toList();
    }

    private BatchReader batchReader(Session under) {
      BatchReader fresh =
          new BatchReader(under, read.spec, new Partition(List.of(), true), limiter);
      fresh.onStatement(statements);
      return fresh;
    }

    /** The key in the last columns of a row. Empty if it has a null, and so matches nothing. */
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

    /** Asks for the rows of these keys, which {@link #next} then gives. */
    void ask(Collection<List<Object>> keys) {
      List<List<String>> stored = KeyEncoder.keys(read.encoders, keys);
      if (stored.isEmpty()) {
        return;
      }
      if (route.stale()) {
        route =
            LookupRoute.of(ResolvedTable.load(session.beside(read.spec.options())), read.lookupKey);
      }
      Range.Values values = new Range.Values(read.lookupKey, stored);
      boolean needsMoment = route.moves() && session.snapshotId().isEmpty();
      if (needsMoment) {
        close();
        moment = HeldSnapshot.open(read.spec.options(), "lookup", false);
      }
      if (needsMoment || !route.equals(read.route)) {
        batchReader =
            batchReader(session.under(moment.map(HeldSnapshot::id).or(session::snapshotId)));
        reader = new ChunkReader(batchReader, read.fields, false);
      }
      // Where a standby has no snapshot to share, one statement has one moment.
      (needsMoment && moment.isEmpty() ? List.of(values) : route.ranges(values))
          .forEach(batchReader::add);
    }

    /** Lets go of the snapshot that the last keys may have needed. It can still be used. */
    @Override
    public void close() {
      moment.ifPresent(HeldSnapshot::close);
      moment = Optional.empty();
    }

    /** The next row, with the key's columns at its end; or empty, when there are no more. */
    Optional<RowsByKey> next() {
      while (!chunk.hasNext()) {
        if (!reader.next()) {
          close();
          return Optional.empty();
        }
        chunk = reader.get().rowIterator();
      }
      Row row = (Row) toRow.apply(chunk.next());
      return Optional.of(new RowsByKey(key(row).orElseThrow(), row));
    }
  }
}
