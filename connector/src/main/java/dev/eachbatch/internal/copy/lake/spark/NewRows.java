package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.lake.spark.format.LakeChange;
import java.util.List;
import java.util.Optional;
import java.util.function.BiFunction;
import java.util.stream.Stream;

/**
 * The rows that tasks have written for one commit.
 *
 * @param keys their keys, if those were wanted and are not too many
 * @param hash the sum of their hashes, if that was wanted
 */
record NewRows(List<LakeChange.NewFile> files, Optional<KeySet> keys, long hash) {
  /** A file gets the rows of up to about this many bytes of the server's disk. */
  private static final long MOST_BYTES = 512 << 20;

  /** Less than this is not worth a task, nor a file. */
  private static final long LEAST_BYTES = 32 << 20;

  private static final long LEAST_TASKS = 8;

  static NewRows of(List<SyncTask.Result> results, Optional<MergeKey> key) {
    return new NewRows(
        results.stream().flatMap(result -> Stream.ofNullable(result.file())).toList(),
        key.flatMap(own -> keys(results, own)),
        results.stream().mapToLong(SyncTask.Result::hash).sum());
  }

  static Optional<KeySet> keys(List<SyncTask.Result> results, MergeKey key) {
    return KeySet.union(key.schema(), results.stream().map(SyncTask.Result::keys).toList());
  }

  /** Makes a task of each run of slices, given the run and its share of them all. */
  static List<SyncTask> tasks(
      List<TableSlice> slices, BiFunction<List<TableSlice>, Double, SyncTask> task) {
    long bytes = Amount.sum(slices, TableSlice::size).bytes();
    List<List<TableSlice>> runs =
        TableSlice.split(
            slices,
            Math.max(bytes / MOST_BYTES + 1, Math.min(LEAST_TASKS, bytes / LEAST_BYTES + 1)));
    return runs.stream().map(run -> task.apply(run, 1.0 / runs.size())).toList();
  }

  long rows() {
    return files.stream().mapToLong(LakeChange.NewFile::rows).sum();
  }
}
