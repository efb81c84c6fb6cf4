package dev.eachbatch.loader;

import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import org.dataloader.DataLoader;
import org.dataloader.DataLoaderFactory;
import org.dataloader.DataLoaderOptions;
import org.jspecify.annotations.Nullable;

/**
 * Queues keys, loads them together, and caches the last 10,000 values. A key with no value is
 * cached too, but a failure is not. Get one from {@link Loaders#custom}.
 */
public final class Loader<K, V> {
  private static final int MOST_CACHED = 10_000;

  private final DataLoader<K, V> loader;

  /** The weight of each cached key (1, or its collection's size), least recently used first. */
  private final Map<K, Integer> cached = new LinkedHashMap<>(16, 0.75f, true);

  private long weight;
  private final Queue queue = new Queue();

  Loader(Function<Set<K>, Map<K, V>> function, int mostKeys) {
    this.loader =
        DataLoaderFactory.newMappedDataLoader(
            keys -> CompletableFuture.completedFuture(weighed(function.apply(keys))),
            DataLoaderOptions.newOptions().setMaxBatchSize(mostKeys).build());
  }

  /**
   * Queues a key and returns its future value, without running a query. A null key has no value.
   */
  public Lazy<Optional<V>> find(@Nullable K key) {
    if (key == null) {
      return Lazy.of(Optional.empty());
    }
    weigh(key, cached.getOrDefault(key, 1));
    return Lazy.awaiting(loader.load(key).thenApply(Optional::ofNullable), queue);
  }

  private Map<K, V> weighed(Map<K, V> values) {
    values.forEach(
        (key, value) ->
            weigh(key, value instanceof Collection<?> rows ? Math.max(1, rows.size()) : 1));
    return values;
  }

  private void weigh(K key, int now) {
    weight += now - Objects.requireNonNullElse(cached.put(key, now), 0);
  }

  private final class Queue implements Lazy.Blocker {
    private List<Runnable> waiting = new ArrayList<>();

    @Override
    public boolean load() {
      if (loader.dispatchDepth() == 0) {
        return false;
      }
      List<Runnable> tasks = waiting;
      waiting = new ArrayList<>();
      // The function runs on this thread, and each key's future gets its value or its failure.
      var unused = loader.dispatch();
      for (var oldest = cached.entrySet().iterator(); weight > MOST_CACHED; oldest.remove()) {
        Map.Entry<K, Integer> entry = oldest.next();
        weight -= entry.getValue();
        loader.clear(entry.getKey());
      }
      tasks.forEach(Runnable::run);
      return true;
    }

    @Override
    public void then(Runnable task) {
      waiting.add(task);
    }
  }
}
