package dev.eachbatch.internal.lookup.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Ordering;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.KeyPart;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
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

/** The connection of a set of loaders, and what they have learnt of each table. */
public final class LoaderBackend implements AutoCloseable {
  private static final int QUERIES_KEPT_WHOLE = 1000;

  /** A loader's settings, as the user wrote them. */
  public record LoaderSettings(
      String table, List<String> key, List<String> selection, String order, List<String> preload) {}

  /** What a queue fetches, in the catalog's names, so that spelling makes no difference. */
  public record LoadRequest(
      String table, List<String> key, List<String> selection, List<KeyColumn> order) {}

  private final Options options;
  private final Session session;
  private final Optional<SharedRate> rate;
  private final Map<String, Relation> relations = new HashMap<>();
  private final Map<LoaderSettings, LoadRequest> requests = new HashMap<>();
  private final Map<List<String>, ForeignKey> foreignKeys = new HashMap<>();
  private final Map<LoadRequest, KeyedRead> reads = new HashMap<>();
  private final Map<LoadRequest, KeyedRead.Open> open = new HashMap<>();
  private final List<String> queries = new ArrayList<>();
  private boolean closed;

  /** In a task, the rate is that of all the job's tasks together. */
  public LoaderBackend(Options given, Optional<SharedRate> rate) {
    this.rate = rate;
    this.options = KeyedRead.keysEach(given);
    if (Stream.of(
            Option.QUERY,
            Option.WHERE,
            Option.INDEX_WHERE,
            Option.CHANGED_SINCE,
            Option.KEY,
            Option.CUSTOM_SCHEMA)
        .anyMatch(options::has)) {
      throw Errors.configuration(
          "Loaders serve many tables, so they take no query, where, indexWhere, changedSince, key or customSchema. Remove it, or use a custom loader.");
    }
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

  /** Whether the key that it refers to holds texts equal that Spark does not, as citext does. */
  public boolean comparesLoosely(ForeignKey foreign) {
    ResolvedTable target = relation(foreign.table()).target();
    return target
        .requireMatch(new ColumnResolver(target).columns("Key column", foreign.referenced()))
        .columns()
        .stream()
        .anyMatch(
            column ->
                column.type().name().equals("citext")
                    || (column.type().is("text", "varchar", "bpchar")
                        && !column.ordering().has(Ordering.Trait.DETERMINISTIC)));
  }

  /** Checks it against the catalog, the first time. */
  public LoadRequest request(LoaderSettings settings) {
    return requests.computeIfAbsent(settings, this::resolve);
  }

  private LoadRequest resolve(LoaderSettings settings) {
    Relation relation = relation(settings.table());
    Table table = relation.target().table();
    ColumnResolver names = new ColumnResolver(relation.target());
    List<Column> by =
        names.columns("Key column", settings.key().isEmpty() ? table.primaryKey() : settings.key());
    Errors.refuse(
        by.isEmpty(), "%s has no primary key. Name an indexed column with by().", table.name());
    List<Column> given = names.columns("Selected column", settings.selection());
    Set<Column> selected = new LinkedHashSet<>(given.isEmpty() ? names.columns() : given);
    for (String name : settings.preload()) {
      selected.addAll(
          names.columns("Foreign key column", foreignKey(settings.table(), name).columns()));
    }
    LoadRequest request =
        new LoadRequest(
            table.name(),
            by.stream().map(Column::name).toList(),
            selected.stream().map(Column::name).toList(),
            order(names, settings.order()));
    reads.computeIfAbsent(
        request,
        same -> KeyedRead.of(session, relation, by, List.copyOf(selected), request.order(), 1, 1));
    return request;
  }

  /** Empty if no row can have it: it has a null, or a number that its column cannot hold. */
  public Optional<List<Object>> key(LoadRequest request, @Nullable Object[] values) {
    List<DataType> types = requireNonNull(reads.get(request)).keyTypes();
    if (values.length != types.size()) {
      throw Errors.configuration(
          "The key of %s is %s, and %d values were given. Give one for each column.",
          request.table(), request.key(), values.length);
    }
    try {
      Stream<?> key =
          IntStream.range(0, values.length).mapToObj(i -> fitted(values[i], types.get(i)));
      return open(request).key(RowFactory.create(key.toArray()));
    } catch (ArithmeticException outOfRange) {
      return Optional.empty();
    } catch (IllegalArgumentException wrongType) {
      throw new EachBatchException(
          "The key %s of %s takes %s, which %s is not."
              .formatted(
                  request.key(),
                  request.table(),
                  types.stream().map(DataType::simpleString).toList(),
                  Arrays.toString(values)),
          wrongType);
    }
  }

  public Map<List<Object>, List<Row>> fetch(LoadRequest request, Set<List<Object>> keys) {
    requireOpen();
    StructType schema = requireNonNull(reads.get(request)).schema();
    Map<List<Object>, List<Row>> rows = new HashMap<>();
    KeyedRead.Open read = open(request);
    try {
      read.ask(keys);
      for (Optional<KeyedRead.RowsByKey> next = read.next(); next.isPresent(); next = read.next()) {
        Row row =
            Rows.of(schema, IntStream.range(0, schema.size()).mapToObj(next.get().row()::get));
        rows.computeIfAbsent(next.get().key(), key -> new ArrayList<>()).add(row);
      }
    } catch (RuntimeException failure) {
      // It would go on from the batch that failed.
      open.remove(request);
      read.close();
      session.close();
      throw failure;
    }
    rate.ifPresent(
        shared ->
            session
                .link()
                .pause(shared.charge(rows.values().stream().mapToLong(List::size).sum())));
    rows.replaceAll((key, found) -> List.copyOf(found));
    return rows;
  }

  @Override
  public void close() {
    closed = true;
    session.close();
  }

  private KeyedRead.Open open(LoadRequest request) {
    return open.computeIfAbsent(
        request,
        unused -> {
          String brief = "SELECT .. FROM " + request.table();
          return requireNonNull(reads.get(request))
              .open(session, sql -> queries.add(queries.size() < QUERIES_KEPT_WHOLE ? sql : brief));
        });
  }

  private Relation relation(String table) {
    return relations.computeIfAbsent(
        table,
        unused -> {
          requireOpen();
          Session catalog = session.beside(options.with(Option.DBTABLE, table.strip()));
          ResolvedTable target = ResolvedTable.load(catalog.firstContact());
          target.advice().forEach(LoggerFactory.getLogger(LoaderBackend.class)::warn);
          return Relation.of(catalog, target);
        });
  }

  private void requireOpen() {
    if (closed) {
      throw Errors.configuration("These loaders are closed. Force each value before close().");
    }
  }

  private static List<KeyColumn> order(ColumnResolver names, String order) {
    List<KeyColumn> columns = new ArrayList<>();
    try {
      for (KeyPart part : order.isBlank() ? List.<KeyPart>of() : KeyPart.parse(order)) {
        Column column = names.column("Order column", SqlText.fold(part.sql()));
        columns.add(column.plain().ordered(part.descending(), part.nullsFirst()));
      }
      return columns;
    } catch (IllegalArgumentException e) {
      throw Errors.configuration("orderBy is \"%s\": %s.", order, e.getMessage());
    }
  }

  /** Spark's converters take only the exact Java class of a number, and no UUID. */
  private static @Nullable Object fitted(@Nullable Object value, DataType type) {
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
