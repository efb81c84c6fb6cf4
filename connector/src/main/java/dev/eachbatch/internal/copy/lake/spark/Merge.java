package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.SliceFrames;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import java.util.Optional;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Writes a table's changed rows to its copy and removes the deleted ones, in one commit. */
record Merge(SyncedTable table, MergeKey key, SliceFrames frames, CachedFrames cached) {
  /** The number of rows that a merge has inserted or updated, and the number it has deleted. */
  record Counts(long written, long deleted) {
    static final Counts NOTHING = new Counts(0, 0);
  }

  /** The number of the copy's rows that have a changed key, and of their distinct keys. */
  private record Matches(long rows, long keys) {}

  /**
   * Runs the merge. Each source row is in the copy or has changed, so the counts tell how many were
   * deleted.
   *
   * @param held the number of rows in the copy
   * @param prepare runs before the copy is changed, and only if it will be
   * @return empty, with nothing written, if the counts show that the copy's state is wrong
   */
  Optional<Counts> run(Changes changes, long held, Runnable prepare) {

    CachedFrames.Counted changed =
        frames.read(table.source().name(), table.columns(), changes.slices(), cached::cache);
    if (changed.count() != changes.count()) {
      throw Errors.internal(
          "%s had %d changed rows, and the same snapshot now gives %d.",
          table.source().name(), changes.count(), changed.count());
    }
    Dataset<Row> changedKeys = key.of(changed.rows());
    boolean ambiguous =
        key.ambiguous().filter(sql -> !changedKeys.where(sql).isEmpty()).isPresent();
    String near =
        KeyFilter.bounds(key, changedKeys).map(range -> key.columns()[0] + range).orElse("true");
    Matches matches = changed.count() == 0 ? new Matches(0, 0) : matches(changedKeys, near);
    long inserted = changed.count() - matches.keys;
    long deleted = held + inserted - changes.rows();
    // The copy may have a key twice, from before that was the primary key.
    if (deleted < 0
        || matches.rows > matches.keys
        || (ambiguous && changedKeys.na().drop().distinct().count() < changed.count())) {
      return Optional.empty();
    }
    boolean sameKeys = inserted == 0 && deleted == 0;
    if (sameKeys && table.columnChanges().added().isEmpty() && !differ(changed.rows(), near)) {
      return Optional.of(Counts.NOTHING);
    }
    prepare.run();
    Dataset<Row> all = changed.rows().selectExpr("*", "false AS gone");
    if (deleted > 0 || ambiguous) {
      Dataset<Row> unchanged = copyKeys().join(changedKeys, key.columns(), "left_anti");
      GoneKeys finder = new GoneKeys(key, frames, cached, unchanged.union(changedKeys));
      CachedFrames.Counted gone =
          cached.cache(ambiguous ? finder.amongAll() : finder.find(changes.rows(), deleted));
      if (gone.count() != deleted) {
        return Optional.empty();
      }
      all = all.unionByName(gone.rows().selectExpr("*", "true AS gone"), true);
    }
    try (KeyFilter filter =
        new KeyFilter(frames.spark(), key, all, changed.count() + deleted + 1)) {
      table.copy().merge(all, table.columns(), key, filter);
    }
    return Optional.of(new Counts(changed.count(), deleted));
  }

  private Matches matches(Dataset<Row> changedKeys, String near) {
    Row counts =
        copyKeys()
            .where(near)
            .join(changedKeys, key.columns(), "left_semi")
            .selectExpr("count(*)", "count(DISTINCT " + String.join(", ", key.columns()) + ")")
            .head();
    return new Matches(counts.getLong(0), counts.getLong(1));
  }

  /** Returns whether any value differs, since a new xmin does not prove that a row has changed. */
  private boolean differ(Dataset<Row> changed, String near) {
    Dataset<Row> ours =
        changed.selectExpr(ArrayUtils.add(key.columns(), Hashes.of(table.columns()) + " AS hash"));
    return !table
        .copy()
        .rows(table.columns())
        .where(near)
        .join(ours, key.columns())
        .where("hash <> " + Hashes.of(table.columns()))
        .isEmpty();
  }

  private Dataset<Row> copyKeys() {
    return table
        .copy()
        .rows(Field.schema(key.attributes().stream().map(MappedColumn::field).toList()))
        .toDF(key.columns());
  }
}
