package dev.eachbatch.internal.lookup.spark;

import static dev.eachbatch.internal.options.Option.CHANGED_SINCE;
import static dev.eachbatch.internal.options.Option.CUSTOM_SCHEMA;
import static dev.eachbatch.internal.options.Option.INDEX_WHERE;
import static dev.eachbatch.internal.options.Option.KEY;
import static dev.eachbatch.internal.options.Option.QUERY;
import static dev.eachbatch.internal.options.Option.WHERE;
import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.lookup.LoadRequest;
import dev.eachbatch.internal.lookup.LoaderSettings;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Ordering;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ColumnResolver;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.catalog.ForeignKey;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.spark.compat.Rows;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** The database side of a set of loaders: their connection, and their cache of the catalog. */
public final class LoaderBackend implements AutoCloseable {
  private static final int QUERIES_KEPT_WHOLE = 1000;

  private final Options options;
  private final Session session;
  private final Optional<SharedRate> rate;
  private final Map<String, Relation> relations = new HashMap<>();
  private final Map<LoaderSettings, LoadRequest> requests = new HashMap<>();
  private final Map<List<String>, ForeignKey> foreignKeys = new HashMap<>();
  private final Map<LoadRequest, KeyedRead> reads = new HashMap<>();
  private final Map<LoadRequest, KeyedReader> readers = new HashMap<>();
  private final List<String> queries = new ArrayList<>();
  private boolean closed;

  /** The rate is present in a Spark task, where it is shared with the job's other tasks. */
  public LoaderBackend(Options given, Optional<SharedRate> rate) {
    this.rate = rate;
    this.options = KeyedRead.withDefaults(given);
    Errors.refuse(
        Stream.of(QUERY, WHERE, INDEX_WHERE, CHANGED_SINCE, KEY, CUSTOM_SCHEMA)
            .anyMatch(options::has),
        "Loaders serve many tables, so they take no query, where, indexWhere, changedSince, key or customSchema. Remove it, or use a custom loader.");
    TaskContext task = TaskContext.get();
    Sessions sessions = Sessions.of(options).underGivenSnapshot();
    this.session =
        task == null
            ? sessions.open("loaders")
            : sessions.inTask(task.partitionId()).open("loaders", task::isInterrupted);
  }

  public int keysEach() {
    return options.get(Option.BATCH_ROWS).intValue();
  }

  public List<String> queries() {
    return List.copyOf(queries);
  }

  public StructType schema(String table) {
    return relation(table).schema();
  }

  public ForeignKey foreignKey(String table, String name) {
    return foreignKeys.computeIfAbsent(
        List.of(table, name),
        unused ->
            ForeignKey.named(session.beside(options), relation(table).target().table(), name));
  }

  /** Returns whether the referenced key equates texts that Spark tells apart, as citext does. */
  public boolean comparesLoosely(ForeignKey foreign) {
    ResolvedTable target = relation(foreign.table()).target();
    List<Column> key = new ColumnResolver(target).columns("Key column", foreign.referenced());
    return target.requireMatch(key).columns().stream().anyMatch(LoaderBackend::comparesLoosely);
  }

  private static boolean comparesLoosely(KeyColumn column) {
    boolean text = column.type().is("text", "varchar", "bpchar");
    return column.type().name().equals("citext")
        || (text && !column.ordering().has(Ordering.Trait.DETERMINISTIC));
  }

  /** Returns the request for these settings, which are checked against the catalog only once. */
  public LoadRequest request(LoaderSettings settings) {
    return requests.computeIfAbsent(settings, this::resolve);
  }

  private LoadRequest resolve(LoaderSettings settings) {
    Relation relation = relation(settings.table());
    Table table = relation.target().table();
    ColumnResolver names = new ColumnResolver(relation.target());
    List<Column> key =
        names.columns("Key column", settings.key().isEmpty() ? table.primaryKey() : settings.key());
    Errors.refuse(
        key.isEmpty(), "%s has no primary key. Name an indexed column with by().", table.name());
    List<Column> given = names.columns("Selected column", settings.selection());
    Set<Column> selected = new LinkedHashSet<>(given.isEmpty() ? names.columns() : given);
    for (String name : settings.preload()) {
      selected.addAll(
          names.columns("Foreign key column", foreignKey(settings.table(), name).columns()));
    }
    List<KeyColumn> order = settings.order(names);
    LoadRequest request = new LoadRequest(table.name(), names(key), names(selected), order);
    reads.computeIfAbsent(
        request,
        unused -> KeyedRead.of(session, relation, key, List.copyOf(selected), order, 1, 1));
    return request;
  }

  private static List<String> names(Collection<Column> columns) {
    return columns.stream().map(Column::name).toList();
  }

  /** Converts a user's key. Empty if no row can have it, as it has a null or is out of range. */
  public Optional<List<Object>> key(LoadRequest request, @Nullable Object[] values) {
    List<DataType> types = read(request).keyTypes();
    Errors.refuse(
        values.length != types.size(),
        "The key of %s is %s, and %d values were given. Give one for each column.",
        request.table(),
        request.key(),
        values.length);
    try {
      Stream<?> key =
          IntStream.range(0, values.length).mapToObj(i -> converted(values[i], types.get(i)));
      return reader(request).key(RowFactory.create(key.toArray()));
    } catch (ArithmeticException outOfRange) {
      return Optional.empty();
    } catch (IllegalArgumentException wrongType) {
      List<String> wanted = types.stream().map(DataType::simpleString).toList();
      throw new EachBatchException(
          "The key %s of %s takes %s, which %s is not."
              .formatted(request.key(), request.table(), wanted, Arrays.toString(values)),
          wrongType);
    }
  }

  public Map<List<Object>, List<Row>> fetch(LoadRequest request, Set<List<Object>> keys) {
    requireOpen();
    StructType schema = read(request).schema();
    Map<List<Object>, List<Row>> rows = new HashMap<>();
    KeyedReader reader = reader(request);
    try {
      reader.request(keys);
      for (var next = reader.next(); next.isPresent(); next = reader.next()) {
        Row row =
            Rows.of(schema, IntStream.range(0, schema.size()).mapToObj(next.get().row()::get));
        rows.computeIfAbsent(next.get().key(), key -> new ArrayList<>()).add(row);
      }
    } catch (RuntimeException failure) {
      // If the reader were kept, the next fetch would begin with the batch that has failed.
      readers.remove(request);
      reader.close();
      session.close();
      throw failure;
    }
    long fetched = rows.values().stream().mapToLong(List::size).sum();
    rate.ifPresent(shared -> session.link().pause(shared.charge(fetched)));
    rows.replaceAll((key, found) -> List.copyOf(found));
    return rows;
  }

  @Override
  public void close() {
    closed = true;
    session.close();
  }

  private KeyedRead read(LoadRequest request) {
    return requireNonNull(reads.get(request));
  }

  private KeyedReader reader(LoadRequest request) {
    return readers.computeIfAbsent(
        request, unused -> new KeyedReader(read(request), session, sql -> log(request, sql)));
  }

  private void log(LoadRequest request, String sql) {
    queries.add(queries.size() < QUERIES_KEPT_WHOLE ? sql : "SELECT .. FROM " + request.table());
  }

  private Relation relation(String table) {
    return relations.computeIfAbsent(table, this::load);
  }

  private Relation load(String table) {
    requireOpen();
    Session catalog = session.beside(options.with(Option.DBTABLE, table.strip()));
    ResolvedTable target = ResolvedTable.load(catalog.firstContact());
    target.advice().forEach(LoggerFactory.getLogger(LoaderBackend.class)::warn);
    return Relation.of(catalog, target);
  }

  private void requireOpen() {
    Errors.refuse(closed, "These loaders are closed. Force each value before close().");
  }

  /**
   * Gives a value the class that Spark's converters expect, as they take no other number or UUID.
   *
   * @throws ArithmeticException if the type cannot hold the number exactly
   * @throws IllegalArgumentException if the value is of another kind altogether
   */
  static @Nullable Object converted(@Nullable Object value, DataType type) {
    if (value == null || !(type instanceof NumericType)) {
      if (value != null && type.equals(DataTypes.BinaryType) != value instanceof byte[]) {
        throw new IllegalArgumentException();
      }
      return value instanceof UUID ? value.toString() : value;
    } else if (type.equals(DataTypes.DoubleType)) {
      return value instanceof Number number
          ? number.doubleValue()
          : Double.parseDouble(value.toString());
    } else if (type.equals(DataTypes.FloatType)) {
      return Float.valueOf(value.toString());
    }
    BigDecimal number = new BigDecimal(value.toString());
    return switch (type.simpleString()) {
      case "smallint" -> (Object) number.shortValueExact();
      case "int" -> (Object) number.intValueExact();
      case "bigint" -> (Object) number.longValueExact();
      default -> number.setScale(((DecimalType) type).scale(), RoundingMode.UNNECESSARY);
    };
  }
}
