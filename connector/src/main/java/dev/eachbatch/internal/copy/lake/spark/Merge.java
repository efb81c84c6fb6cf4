package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.job.spark.SliceFrames;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/**
 * Finds which rows of a copy a merge takes out.
 *
 * <p>The copy has every unchanged row of the source. Each way here keeps at least those, so if it
 * keeps no more than their number, it has kept exactly those.
 *
 * @param held how many rows the copy has
 */
record Merge(SyncedTable table, MergeKey key, Changes changes, long held) {
  /**
   * Whether the changed rows' keys may explain all that leaves the copy, so that none was deleted.
   */
  boolean mayBeOnlyUpdates() {
    return key.isExact() && changes.rows() >= held;
  }

  /**
   * Returns slices of the keys that {@link #byLiveKeys} needs. An exact key needs no test of xmin.
   */
  List<TableSlice> liveKeys() {
    return (key.isExact() ? table.source().slices() : changes.unchanged())
        .stream().map(key::keysOf).toList();
  }

  LeavingRows byChangedKeys(KeySet changedKeys) {
    KeySet changed = changedKeys.quick();
    return LeavingRows.find(
        table.copy(),
        key.schema(),
        (row, places) ->
            changed.contains(row, places) ? LeavingRows.Fate.REPLACED : LeavingRows.Fate.STAYS);
  }

  LeavingRows byLiveKeys(KeySet changedKeys, KeySet liveKeys) {
    KeySet changed = changedKeys.quick();
    // The live keys are only those of the unchanged rows, unless the key is exact.
    KeySet staying = (key.isExact() ? liveKeys.without(changedKeys) : liveKeys).quick();
    return LeavingRows.find(
        table.copy(),
        key.schema(),
        (row, places) -> {
          if (staying.contains(row, places)) {
            return LeavingRows.Fate.STAYS;
          }
          return changed.contains(row, places)
              ? LeavingRows.Fate.REPLACED
              : LeavingRows.Fate.DELETED;
        });
  }

  /** For keys that are too many to send to every task, Spark joins the two sides. */
  LeavingRows byJoin(SliceFrames frames) {
    Dataset<Row> copy = table.copy().locate(key.schema());
    String[] names = Arrays.copyOf(copy.columns(), key.places().size());
    try (CachedFrames cached = new CachedFrames()) {
      Dataset<Row> leaving =
          frames
              .read(
                  table.name(),
                  key.schema(),
                  keys(changes.unchanged()),
                  unchanged -> cached.cache(copy.join(unchanged, names, "left_anti")))
              .rows();
      long deleted =
          frames.read(
              table.name(),
              key.schema(),
              keys(changes.slices()),
              changed -> leaving.join(changed, names, "left_anti").count());
      return new LeavingRows(
          LeavingRows.find(leaving, (row, places) -> LeavingRows.Fate.REPLACED).positions(),
          deleted);
    }
  }

  /** Whether the rows that stay are the source's unchanged ones. */
  boolean isComplete(LeavingRows leaving) {
    return held - leaving.count() == changes.rows() - changes.count();
  }

  private List<TableSlice> keys(List<TableSlice> slices) {
    return slices.stream().map(key::keysOf).toList();
  }
}
