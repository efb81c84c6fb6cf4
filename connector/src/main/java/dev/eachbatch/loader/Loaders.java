package dev.eachbatch.loader;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.lookup.spark.LoaderBackend;
import dev.eachbatch.internal.lookup.spark.LoaderBackend.LoaderSettings;
import dev.eachbatch.internal.lookup.spark.SharedRate;
import dev.eachbatch.internal.model.LookupKey;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Connections;
import dev.eachbatch.internal.postgres.connection.PostgresException;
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
 * Queues lookups by key, and runs each queue as one query when a value is needed. It works inside a
 * task or outside Spark, holds one connection, and is for one thread at a time.
 */
public final class Loaders implements AutoCloseable {
  private static final int WINDOW = LookupKey.KEYS_EACH;

  private final LoaderBackend backend;
  private final Map<String, Loader<?, ?>> custom = new HashMap<>();
  private final Map<LoaderBackend.LoadRequest, Loader<List<Object>, List<Row>>> queues =
      new HashMap<>();

  /** From one input of {@link #mapPartitions} to its output. It runs in Spark's tasks. */
  @FunctionalInterface
  public interface Mapper<T, U> extends Serializable {
    Lazy<U> apply(Loaders loaders, T row) throws Exception;
  }

  private Loaders(Options options, @Nullable SharedRate rate) {
    this.backend = new LoaderBackend(options, Optional.ofNullable(rate));
  }

  /** Takes the options of {@code format("eachbatch")}, but no table. It connects on demand. */
  public static Loaders open(Map<String, ?> options) {
    return new Loaders(Connections.options(options), null);
  }

  /**
   * A function for {@code Dataset.mapPartitions} that forces a thousand rows at a time, and keeps
   * their order.
   */
  public static <T, U> MapPartitionsFunction<T, U> mapPartitions(
      Map<String, ?> options, Mapper<T, U> mapper) {
    Options checked = Connections.options(options);
    SharedRate rate = SharedRate.of(checked).orElse(null);
    return input -> {
      Loaders loaders = new Loaders(checked, rate);
      TaskContext.get()
          .addTaskCompletionListener((TaskCompletionListener) ended -> loaders.close());
      return new Iterator<U>() {
        private final Deque<Lazy<U>> window = new ArrayDeque<>();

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
      };
    };
  }

  /** The loader of a table, written as in SQL, by its primary key. */
  public TableLoader table(String name) {
    return new TableLoader(
        this, backend, new LoaderSettings(name, List.of(), List.of(), "", List.of()));
  }

  /**
   * A loader of your own. The function is given up to a thousand keys, and returns the values of
   * those that have one. Calls with the same name share one queue, and the first one's function.
   */
  @SuppressWarnings("unchecked")
  public <K, V> Loader<K, V> custom(String name, Function<Set<K>, Map<K, V>> function) {
    return (Loader<K, V>)
        custom.computeIfAbsent(name, unused -> new Loader<>(function, backend.keysEach()));
  }

  /** The statements that have fetched rows, in order. Past a thousand, only the table is kept. */
  public List<String> queries() {
    return backend.queries();
  }

  /** Closes the connection. Values that were loaded remain; forcing any other is an error. */
  @Override
  public void close() {
    backend.close();
  }

  Loader<List<Object>, List<Row>> queue(LoaderBackend.LoadRequest request) {
    return queues.computeIfAbsent(
        request, unused -> new Loader<>(keys -> backend.fetch(request, keys), backend.keysEach()));
  }

  private static EachBatchException threw(Exception e) {
    return e instanceof SQLException sql
        ? Errors.reworded(PostgresException.of(sql, false), "The mapper threw " + e)
        : new EachBatchException("The mapper threw " + e, e);
  }
}
