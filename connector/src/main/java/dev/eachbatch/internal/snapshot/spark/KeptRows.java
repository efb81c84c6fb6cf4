package dev.eachbatch.internal.snapshot.spark;

import dev.eachbatch.internal.spark.compat.KeptBlocks;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** The rows that Spark has kept from earlier stages and will combine with a new stage's rows. */
final class KeptRows {
  /** The snapshots of each cache or shuffle, by the action that discards its rows. */
  private final Map<Runnable, Set<AsyncSnapshot>> discardable = new HashMap<>();

  private final List<AsyncSnapshot> permanent = new ArrayList<>();

  void addCache(CacheSnapshot cache, Set<AsyncSnapshot> snapshots) {
    discardable.put(cache::empty, snapshots);
  }

  void addShuffle(int id, AsyncSnapshot snapshot) {
    KeptBlocks blocks = new KeptBlocks();
    discardable.put(() -> blocks.discardShuffle(id), Set.of(snapshot));
  }

  /** Adds rows that cannot be discarded, such as a broadcast or what an iterator has returned. */
  void addPermanent(AsyncSnapshot snapshot) {
    permanent.add(snapshot);
  }

  /** Discards the rows of other moments than this snapshot's. Returns an error if there are any. */
  Optional<String> discardStale(AsyncSnapshot snapshot) {
    discardable.values().removeIf(kept -> kept.stream().allMatch(snapshot::agreesWith));
    discardable.keySet().forEach(Runnable::run);
    if (!permanent.stream().allMatch(snapshot::agreesWith)) {
      return Optional.of(
          "Some of the rows that this action needs were read earlier and kept, and the database has changed since, so the result would mix two moments. Run the action on a new DataFrame, such as df.select(\"*\").");
    } else if (!discardable.isEmpty()) {
      return Optional.of(
          "Some of these rows were cached or shuffled at an earlier moment, and the database has changed since, so the rest could repeat or miss rows. The earlier rows have been discarded. Run the action again.");
    }
    return Optional.empty();
  }
}
