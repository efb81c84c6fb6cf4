package dev.eachbatch.loader;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.lookup.LoadRequest;
import dev.eachbatch.internal.lookup.LoaderSettings;
import dev.eachbatch.internal.lookup.spark.LoaderBackend;
import dev.eachbatch.internal.postgres.catalog.ForeignKey;
import dev.eachbatch.internal.spark.compat.Rows;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Loads a table's rows by key, and compares keys as Spark does. Each setter returns a new loader.
 * Loaders with the same table, key, selection and order share one queue.
 */
public final class TableLoader {
  private final Loaders loaders;
  private final LoaderBackend backend;
  private final LoaderSettings settings;

  TableLoader(Loaders loaders, LoaderBackend backend, LoaderSettings settings) {
    this.loaders = loaders;
    this.backend = backend;
    this.settings = settings;
  }

  /** Finds rows by these indexed columns, instead of by the primary key. */
  public TableLoader by(String... columns) {
    return with(List.of(columns), settings.selection(), settings.order(), settings.preload());
  }

  /** Loads only these columns. */
  public TableLoader select(String... columns) {
    return with(settings.key(), List.of(columns), settings.order(), settings.preload());
  }

  /** Sorts the rows of each key. Write the columns as in ORDER BY: {@code created_at DESC, id}. */
  public TableLoader orderBy(String columns) {
    return with(settings.key(), settings.selection(), columns, settings.preload());
  }

  /**
   * Adds to each row the row that each of these foreign keys refers to, or null. Name a foreign key
   * by one of its columns or by its constraint. The row for {@code author_id} goes in the field
   * {@code author}. If that field exists, or the name does not end in {@code _id}, {@code _row} is
   * appended.
   */
  public TableLoader preload(String... foreignKeys) {
    List<String> all = ListUtils.union(settings.preload(), List.of(foreignKeys));
    return with(settings.key(), settings.selection(), settings.order(), all);
  }

  private TableLoader with(List<String> key, List<String> select, String order, List<String> more) {
    return new TableLoader(
        loaders, backend, new LoaderSettings(settings.table(), key, select, order, more));
  }

  /**
   * Queues a lookup of the row with this key. Give one value for each key column. If several rows
   * match, {@link #orderBy} picks the first; without an order, that is an error.
   */
  public Lazy<Optional<Row>> find(@Nullable Object value, @Nullable Object... more) {
    return first(key(value, more));
  }

  private Lazy<Optional<Row>> first(@Nullable Object[] values) {
    Lazy<List<Row>> first = plain(values).map(rows -> atMostOne(rows, values));
    return first.flatMap(this::preloaded).map(rows -> rows.stream().findFirst());
  }

  private List<Row> atMostOne(List<Row> rows, @Nullable Object[] key) {
    if (rows.size() > 1 && settings.order().isBlank()) {
      throw Errors.data(
          "%s has %d rows with the key %s. Use findAll, or orderBy to take the first.",
          settings.table(), rows.size(), Arrays.toString(key));
    }
    return rows.subList(0, Math.min(1, rows.size()));
  }

  /** Queues a lookup of all rows with this key. Give one value for each key column. */
  public Lazy<List<Row>> findAll(@Nullable Object value, @Nullable Object... more) {
    return plain(key(value, more)).flatMap(this::preloaded);
  }

  /** With varargs alone, {@code find(row.getAs("id"))} would compile to a cast to an array. */
  private static @Nullable Object[] key(
      @Nullable Object value, @Nullable Object @Nullable [] more) {
    return Stream.concat(Stream.of(value), Arrays.stream(more == null ? new Object[1] : more))
        .toArray();
  }

  private Lazy<List<Row>> plain(@Nullable Object[] values) {
    LoadRequest request = backend.request(settings);
    List<Object> key = backend.key(request, values).orElse(null);
    return loaders.queue(request).find(key).map(found -> found.orElse(List.of()));
  }

  private Lazy<List<Row>> preloaded(List<Row> rows) {
    return settings.preload().isEmpty()
        ? Lazy.of(rows)
        : Lazy.all(rows.stream().map(this::withAssociations).toList());
  }

  private Lazy<Row> withAssociations(Row row) {
    List<Lazy<Optional<Row>>> named = new ArrayList<>();
    StructType schema = row.schema();
    for (String name : settings.preload()) {
      ForeignKey foreign = backend.foreignKey(settings.table(), name);
      named.add(referenced(row, name, foreign));
      String field = name.strip().replaceFirst("(?i)(?<=.)_id$", "");
      boolean taken = field.equals(name.strip()) || List.of(schema.fieldNames()).contains(field);
      schema = schema.add(taken ? field + "_row" : field, backend.schema(foreign.table()));
    }
    StructType whole = schema;
    return Lazy.all(named).map(found -> Rows.of(whole, appended(row, found)));
  }

  private static Stream<?> appended(Row row, List<Optional<Row>> more) {
    Stream<?> own = IntStream.range(0, row.length()).mapToObj(row::get);
    return Stream.concat(own, more.stream().map(each -> each.orElse(null)));
  }

  private Lazy<Optional<Row>> referenced(Row row, String name, ForeignKey foreign) {
    TableLoader other =
        loaders.table(foreign.table()).by(foreign.referenced().toArray(String[]::new));
    Object[] key = foreign.columns().stream().map(row::fieldIndex).map(row::get).toArray();
    Lazy<Optional<Row>> match = other.first(key);
    return match.map(
        found -> {
          if (found.isEmpty()
              && !Arrays.asList(key).contains(null)
              && backend.comparesLoosely(foreign)) {
            throw Errors.data(
                "Cannot preload %s of %s: no row of %s spells its key as %s, and a loader compares texts exactly. Give both the same spelling, or use a custom loader.",
                name.strip(), settings.table(), foreign.table(), Arrays.toString(key));
          }
          return found;
        });
  }
}
