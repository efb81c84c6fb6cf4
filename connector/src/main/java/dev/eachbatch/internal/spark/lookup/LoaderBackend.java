package dev.eachbatch.internal.spark.lookup;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.catalog.ForeignKey;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.Sessions;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.options.KeyPart;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.resolve.ColumnResolver;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.spark.compat.Rows;
import dev.eachbatch.internal.spark.compat.SqlSettings;
import dev.eachbatch.internal.spark.pushdown.Relation;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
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
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * The database's side of a set of loaders: its connection, and what it has learnt of each table.
 */
public final class LoaderBackend implements AutoCloseable {
  private static final int QUERIES_KEPT_WHOLE = 1000;

  /**
   * What a queue fetches, in the catalog's names, so that equal requests are equal however they
   * were written.
   */
  public record LoadRequest(
      String table, List<String> key, List<String> selection, List<KeyColumn> order) {}

  private final Options options;
  private final Session session;
  private final Map<String, Relation> relations = new HashMap<>();
  private final Map<List<Object>, LoadRequest> requests = new HashMap<>();
  private final Map<List<String>, ForeignKey> foreignKeys = new HashMap<>();
  private final Map<LoadRequest, KeyedRead> reads = new HashMap<>();
  private final Map<LoadRequest, KeyedRead.Open> open = new HashMap<>();
  private final List<String> queries = new ArrayList<>();
  private boolean closed;

  public LoaderBackend(Options given) {
    this.options = KeyedRead.keysEach(given);
    if (Stream.of(Option.QUERY, Option.WHERE, Option.INDEX_WHERE, Option.KEY, Option.CUSTOM_SCHEMA)
        .anyMatch(options::has)) {
      throw Errors.configuration(
          "Loaders serve many tables, so they take no query, where, indexWhere, key or customSchema. Remove it, or use a custom loader.");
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

  /**
   * Checks it against the catalog, the first time. The columns of its associations are selected
   * too.
   */
  public LoadRequest request(
      String table,
      List<String> key,
      List<String> selection,
      String order,
      List<String> associations) {
    return requests.computeIfAbsent(
        List.of(table, key, selection, order, associations),
        unused -> {
          Relation relation = relation(table);
          ResolvedTable target = relation.target();
          ColumnResolver names = new ColumnResolver(target);
          List<Column> by =
              names.columns("Key column", key.isEmpty() ? target.table().primaryKey() : key);
          if (by.isEmpty()) {
            throw Errors.configuration(
                "%s has no primary key. Name an indexed column with by().", target.table().name());
          }
          List<Column> selected =
              Stream.concat(
                      (selection.isEmpty()
                              ? target.columns()
                              : names.columns("Selected column", selection))
                          .stream(),
                      associations.stream()
                          .flatMap(
                              name ->
                                  names
                                      .columns(
                                          "Foreign key column", foreignKey(table, name).columns())
                                      .stream()))
                  .distinct()
                  .toList();
          LoadRequest request =
              new LoadRequest(
                  target.table().name(),
                  by.stream().map(Column::name).toList(),
                  selected.stream().map(Column::name).toList(),
                  order(names, order));
          reads.computeIfAbsent(
              request, same -> KeyedRead.of(session, relation, by, selected, request.order(), 1));
          return request;
        });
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
      return open(request)
          .key(
              RowFactory.create(
                  IntStream.range(0, values.length)
                      .mapToObj(i -> fitted(values[i], types.get(i)))
                      .toArray()));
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
      for (Optional<KeyedRead.Found> next = read.next(); next.isPresent(); next = read.next()) {
        rows.computeIfAbsent(next.get().key(), key -> new ArrayList<>())
            .add(
                Rows.of(schema, IntStream.range(0, schema.size()).mapToObj(next.get().row()::get)));
      }
    } catch (RuntimeException failure) {
      // It would go on from the batch that failed.
      open.remove(request);
      session.close();
      throw failure;
    }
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
          return Relation.of(target, SqlSettings.get("spark.sql.timestampType"));
        });
  }

  private void requireOpen() {
    if (closed) {
      throw Errors.configuration("These loaders are closed. Force each value before close().");
    }
  }

  private static List<KeyColumn> order(ColumnResolver names, String order) {
    try {
      return order.isBlank()
          ? List.of()
          : KeyPart.parse(order).stream()
              .map(
                  part ->
                      names
                          .column("Order column", SqlText.fold(part.sql()))
                          .plain()
                          .ordered(part.descending(), part.nullsFirst()))
              .toList();
    } catch (IllegalArgumentException e) {
      throw Errors.configuration("orderBy is \"%s\": %s.", order, e.getMessage());
    }
  }

  /** Spark's converters take only the exact Java class of a number, and no UUID. */
  private static @Nullable Object fitted(@Nullable Object value, DataType type) {
    if (value == null || !(type instanceof org.apache.spark.sql.types.NumericType)) {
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
