package dev.eachbatch.internal.copy.lake.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.groupingBy;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.DatabaseJob;
import dev.eachbatch.internal.copy.job.spark.Outcome;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;

/**
 * What the surveys of one table have found.
 *
 * @param rows all that it has
 * @param count those that have changed
 * @param shares give those
 */
record Changes(long rows, long count, List<TableSlice> shares, Optional<EachBatchException> error) {
  /** The places that the driver keeps for a whole job. */
  private static final long MOST_PLACES = 4_000_000;

  /** Beyond this share of the rows, a second scan is as cheap as a visit to each place. */
  private static final long SPARSE = 20;

  /** Surveys these tables in one Spark job, the largest first. */
  static Map<TableSyncPlan, Changes> of(
      DatabaseJob job, List<TableSyncPlan> pairs, String target, Outcome.Listener listener) {
    long total = pairs.stream().mapToLong(pair -> pair.source.target().table().rows()).sum();
    List<Map.Entry<TableSyncPlan, ChangeScan>> all = new ArrayList<>();
    for (TableSyncPlan pair : pairs) {
      AtomicReference<List<String>> failure = new AtomicReference<>();
      for (TableSlice share : pair.source.shares()) {
        long places =
            Math.min(
                share.rows() / Math.max(SPARSE, total / MOST_PLACES),
                share.table().spec().batchRows());
        all.add(Map.entry(pair, new ChangeScan(share, pair.changed(share), places, failure)));
      }
    }
    all.sort(Comparator.comparingLong(each -> -each.getKey().source.target().table().bytes()));
    Map<Integer, ChangeScan.SliceChanges> found =
        job.run(
            pairs.stream().map(pair -> pair.source).toList(),
            all.stream().map(Map.Entry::getValue).toList(),
            ChangeScan.SliceChanges.class,
            target,
            listener,
            some -> {});
    Map<TableSyncPlan, List<Integer>> places =
        IntStream.range(0, all.size())
            .boxed()
            .collect(groupingBy(place -> all.get(place).getKey()));
    Map<TableSyncPlan, Changes> changes = new HashMap<>();
    for (TableSyncPlan pair : pairs) {
      List<Integer> own = places.getOrDefault(pair, List.of());
      changes.put(
          pair,
          sum(
              own.stream().map(place -> all.get(place).getValue()).toList(),
              own.stream().map(place -> requireNonNull(found.get(place))).toList()));
    }
    return changes;
  }

  /** Itself, unless a survey has failed. */
  Changes orThrow() {
    if (error.isPresent()) {
      throw error.get();
    }
    return this;
  }

  private static Changes sum(List<ChangeScan> surveys, List<ChangeScan.SliceChanges> found) {
    return new Changes(
        found.stream().mapToLong(ChangeScan.SliceChanges::rows).sum(),
        found.stream().mapToLong(ChangeScan.SliceChanges::changed).sum(),
        IntStream.range(0, found.size())
            .mapToObj(i -> surveys.get(i).changed(found.get(i)))
            .flatMap(Optional::stream)
            .toList(),
        found.stream()
            .map(ChangeScan.SliceChanges::error)
            .filter(error -> !error.isEmpty())
            .findFirst()
            .map(Errors::unpack));
  }
}
