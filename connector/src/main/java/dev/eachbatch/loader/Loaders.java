package dev.eachbatch.loader;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.lookup.LoadRequest;
import dev.eachbatch.internal.lookup.LoaderSettings;
import dev.eachbatch.internal.lookup.spark.LoaderBackend;
import dev.eachbatch.internal.lookup.spark.SharedRate;
import dev.eachbatch.internal.model.LookupKey;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Connections;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.spark.compat.StartupSettings;
import java.io.Serializable;
import java.sql.SQLException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Row;
import org.apache.spark.util.TaskCompletionListener;
import org.jspecify.annotations.Nullable;

/**
 * Loads rows by key without one query for each row. Lookups are queued, and each queue runs as one
 * query when one of its values is needed.
 *
 * <p>Loaders work inside a Spark task or without Spark. They hold one connection, so close them
 * after use, and use them from one thread at a time.
 */
public final class Loaders implements AutoCloseable {
  private static final int WINDOW = LookupKey.KEYS_EACH;

  private final LoaderBackend backend;
  private final Map<String, Loader<?, ?>> custom = new HashMap<>();
  private final Map<LoadRequest, Loader<List<Object>, List<Row>>> queues = new HashMap<>();

  /** Maps one input row of {@link #mapPartitions} to its output, in a Spark task. */
  @FunctionalInterface
  public interface Mapper<T, U> extends Serializable {
    Lazy<U> apply(Loaders loaders, T row) throws Exception;
  }

  private Loaders(Options options, @Nullable SharedRate rate) {
    this.backend = new LoaderBackend(options, Optional.ofNullable(rate));
  }

  /**
   * Opens loaders with the options of {@code format("eachbatch")}, except those that name or filter
   * a table. The connection is made when it is first needed.
   */
  public static Loaders open(Map<String, ?> options) {
    return new Loaders(Connections.options(options, StartupSettings::passwordCommands), null);
  }

  /**
   * Returns a function for {@code Dataset.mapPartitions}. It applies the mapper to a thousand rows
   * at a time, loads what they need together, and keeps their order.
   */
  public static <T, U> MapPartitionsFunction<T, U> mapPartitions(
      Map<String, ?> options, Mapper<T, U> mapper) {
    Options checked = Connections.options(options, StartupSettings::passwordCommands);
    SharedRate rate = SharedRate.of(checked).orElse(null);
    return input -> {
      Loaders loaders = new Loaders(checked, rate);
      TaskContext.get()
          .addTaskCompletionListener((TaskCompletionListener) ended -> loaders.close());
      return new MappedRows<>(loaders, mapper, input);
    };
  }

  /** Returns a loader that finds rows by primary key. Write the table's name as in SQL. */
  public TableLoader table(String name) {
    return new TableLoader(
        this, backend, new LoaderSettings(name, List.of(), List.of(), "", List.of()));
  }

  /**
   * Returns a loader that calls your function. The function gets up to a thousand keys, and returns
   * the values of those that have one. Calls with the same name share the first call's loader.
   */
  @SuppressWarnings("unchecked")
  public <K, V> Loader<K, V> custom(String name, Function<Set<K>, Map<K, V>> function) {
    return (Loader<K, V>)
        custom.computeIfAbsent(name, unused -> new Loader<>(function, backend.keysEach()));
  }

  /** Returns the statements that have fetched rows, in order. After 1,000 they are abbreviated. */
  public List<String> queries() {
    return backend.queries();
  }

  /** Closes the connection. Values that are loaded remain usable, and getting any other fails. */
  @Override
  public void close() {
    backend.close();
  }

  Loader<List<Object>, List<Row>> queue(LoadRequest request) {
    return queues.computeIfAbsent(
        request, unused -> new Loader<>(keys -> backend.fetch(request, keys), backend.keysEach()));
  }

  /** Maps a window of rows at a time, so that their lookups are queued before any is loaded. */
  private static final class MappedRows<T, U> implements Iterator<U> {
    private final Loaders loaders;
    private final Mapper<T, U> mapper;
    private final Iterator<T> input;
    private final Deque<Lazy<U>> window = new ArrayDeque<>();

    MappedRows(Loaders loaders, Mapper<T, U> mapper, Iterator<T> input) {
      this.loaders = loaders;
      this.mapper = mapper;
      this.input = input;
    }

    @Override
    public boolean hasNext() {
      return !window.isEmpty() || input.hasNext();
    }

    @Override
    public U next() {
      for (int room = window.isEmpty() ? WINDOW : 0; room > 0 && input.hasNext(); room--) {
        try {
          window.add(mapper.apply(loaders, input.next()));
        } catch (Exception e) {
          throw e instanceof RuntimeException unchecked ? unchecked : threw(e);
        }
      }
      return window.remove().get();
    }
  }

  private static EachBatchException threw(Exception e) {
    return e instanceof SQLException sql
        ? Errors.reworded(PostgresException.of(sql, false), "The mapper threw " + e)
        : new EachBatchException("The mapper threw " + e, e);
  }
}
