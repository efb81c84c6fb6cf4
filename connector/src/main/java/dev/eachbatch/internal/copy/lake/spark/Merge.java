package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import java.util.Optional;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Brings a table's changed rows into its copy, and takes the deleted ones out, in one commit. */
record Merge(TableSyncPlan pair, Readers readers, CachedFrames kept) {
  /** The rows that it has inserted or updated, and deleted. */
  record Done(long written, long deleted) {
    static final Done NOTHING = new Done(0, 0);
  }

  /** The rows of the copy that have a changed key, and how many keys they have. */
  private record Matches(long rows, long keys) {}

  /**
   * Each row of the source is in the copy, or has changed. So if the two together are no more than
   * the source has, none has gone. Empty if the numbers show that the copy is not what its state
   * says; nothing is written then.
   *
   * @param held the rows of the copy
   * @param prepare runs before the copy is changed, and only then
   */
  Optional<Done> run(Changes changes, long held, Runnable prepare) {
    MergeKey key = pair.key.orElseThrow();
    CachedFrames.Counted changed =
        readers.read(pair.source.name(), pair.columns, changes.shares(), kept::keep);
    if (changed.count() != changes.count()) {
      throw Errors.internal(
          "%s had %d changed rows, and the same snapshot now gives %d.",
          pair.source.name(), changes.count(), changed.count());
    }
    Dataset<Row> changedKeys = key.of(changed.rows());
    boolean ambiguous =
        key.ambiguous().filter(sql -> !changedKeys.where(sql).isEmpty()).isPresent();
    String near =
        KeyFilter.bounds(key, changedKeys).map(range -> key.columns()[0] + range).orElse("true");
    Matches matches = changed.count() == 0 ? new Matches(0, 0) : matches(key, changedKeys, near);
    long inserted = changed.count() - matches.keys;
    long deleted = held + inserted - changes.rows();
    // The copy may have a key twice from the time before it was the primary key.
    if (deleted < 0
        || matches.rows > matches.keys
        || (ambiguous && changedKeys.na().drop().distinct().count() < changed.count())) {
      return Optional.empty();
    } else if (inserted == 0
        && deleted == 0
        && pair.added().isEmpty()
        && !differ(key, changed.rows(), near)) {
      return Optional.of(Done.NOTHING);
    }
    prepare.run();
    Dataset<Row> all = changed.rows().selectExpr("*", "false AS gone");
    if (deleted > 0 || ambiguous) {
      GoneKeys finder =
          new GoneKeys(
              key,
              readers,
              kept,
              copyKeys(key).join(changedKeys, key.columns(), "left_anti").union(changedKeys));
      CachedFrames.Counted gone =
          kept.keep(ambiguous ? finder.amongAll() : finder.find(changes.rows(), deleted));
      if (gone.count() != deleted) {
        return Optional.empty();
      }
      all = all.unionByName(gone.rows().selectExpr("*", "true AS gone"), true);
    }
    try (KeyFilter filter =
        new KeyFilter(readers.spark(), key, all, changed.count() + deleted + 1)) {
      pair.copy.merge(all, pair.columns, key, filter);
    }
    return Optional.of(new Done(changed.count(), deleted));
  }

  private Matches matches(MergeKey key, Dataset<Row> changedKeys, String near) {
    Row counts =
        copyKeys(key)
            .where(near)
            .join(changedKeys, key.columns(), "left_semi")
            .selectExpr("count(*)", "count(DISTINCT " + String.join(", ", key.columns()) + ")")
            .head();
    return new Matches(counts.getLong(0), counts.getLong(1));
  }

  /** A row can look changed and not be. The search ends at the first that is. */
  private boolean differ(MergeKey key, Dataset<Row> changed, String near) {
    Dataset<Row> ours =
        changed.selectExpr(ArrayUtils.add(key.columns(), Hashes.of(pair.columns) + " AS hash"));
    return !pair.copy
        .rows(pair.columns)
        .where(near)
        .join(ours, key.columns())
        .where("hash <> " + Hashes.of(pair.columns))
        .isEmpty();
  }

  private Dataset<Row> copyKeys(MergeKey key) {
    return pair.copy
        .rows(Field.schema(key.attributes().stream().map(MappedColumn::field).toList()))
        .toDF(key.columns());
  }
}
