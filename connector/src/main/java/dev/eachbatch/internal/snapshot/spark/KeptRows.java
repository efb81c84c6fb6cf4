package dev.eachbatch.internal.snapshot.spark;

import dev.eachbatch.internal.spark.compat.KeptBlocks;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** The rows that Spark has kept, to which a stage adds its own, and the moments that they show. */
final class KeptRows {
  private final Map<Runnable, Set<AsyncSnapshot>> discardable = new HashMap<>();
  private final List<AsyncSnapshot> others = new ArrayList<>();

  void cache(CacheSnapshot cache, Set<AsyncSnapshot> moments) {
    discardable.put(cache::empty, moments);
  }

  void shuffle(int id, AsyncSnapshot moment) {
    KeptBlocks blocks = new KeptBlocks();
    discardable.put(() -> blocks.discardShuffle(id), Set.of(moment));
  }

  void other(AsyncSnapshot moment) {
    others.add(moment);
  }

  /** The error, if the stage's moment would mix with another. What is stale is then discarded. */
  Optional<String> mixture(AsyncSnapshot moment) {
    List<Runnable> stale =
        discardable.entrySet().stream()
            .filter(part -> !part.getValue().stream().allMatch(moment::agreesWith))
            .map(Map.Entry::getKey)
            .toList();
    stale.forEach(Runnable::run);
    if (!others.stream().allMatch(moment::agreesWith)) {
      return Optional.of(
          "Some of the rows that this action needs were read earlier and kept, and the database has changed since, so the result would mix two moments. Run the action on a new DataFrame, such as df.select(\"*\").");
    }
    return Optional.of(
            "Some of these rows were cached or shuffled at an earlier moment, and the database has changed since, so the rest could repeat or miss rows. The earlier rows have been discarded. Run the action again.")
        .filter(error -> !stale.isEmpty());
  }
}
