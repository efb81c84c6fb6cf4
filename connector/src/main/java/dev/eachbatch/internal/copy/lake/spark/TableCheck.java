package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.TableResult.State;
import dev.eachbatch.internal.copy.job.spark.JobErrors;
import dev.eachbatch.internal.copy.job.spark.SliceFrames;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.verify.spark.Finding;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.functions;

/** Compares one lake table with its source, by a hash of each row. */
record TableCheck(SyncedTable table, SliceFrames frames, CachedFrames cached) {
  private static final String MARK = "verify has found the copy damaged";

  /**
   * Compares, and marks a damaged copy so that the next sync loads it again.
   *
   * @param changes present if the table's xmin is trusted
   * @param misfit whether the database has a value that the copy's types cannot hold
   */
  Finding run(Optional<Changes> changes, boolean misfit) {
    SyncState state = table.state().orElseThrow();
    Amount size = Amount.ofRows(table.copy().count());
    if (!table.columnChanges().sameSchema()) {
      return Finding.otherColumns(size);
    }
    Finding finding = misfit ? Finding.misfit(size, state.memory()) : compare(state, changes, size);
    return finding.state() == State.DAMAGED
        ? Finding.damaged(size, finding.detail() + mark(state))
        : finding;
  }

  private Finding compare(SyncState state, Optional<Changes> changes, Amount size) {
    Dataset<Row> copied = table.copy().rows(table.columns(), table.source().unchecked());
    Dataset<Row> all = read(table.source().slices(), "source").union(hashed(copied, "copy"));
    if (changes.isPresent()) {
      all = all.union(read(changes.get().slices(), "changed"));
    }
    Dataset<Row> sums =
        all.groupBy("hash")
            .agg(
                functions.expr("first(key) AS key"),
                functions.expr("count_if(side = 'source') AS source"),
                functions.expr("count_if(side = 'changed') AS changed"),
                functions.expr("count_if(side = 'copy') AS copy"));
    CachedFrames.Counted differing = cached.cache(sums.where("source <> copy"));
    if (differing.count() == 0) {
      return Finding.equal(size);
    }
    Dataset<Row> lacking = differing.rows().where("source - changed > copy");
    if (size.rows() != state.rows()) {
      String counts =
          "It has %d rows, and the last sync left %d".formatted(size.rows(), state.rows());
      return Finding.damaged(size, counts + keys(differing.rows()));
    } else if (changes.isPresent() && !lacking.isEmpty()) {
      return Finding.damaged(
          size, "It lacks rows that the database has had since the last sync" + keys(lacking));
    } else if (state.distrust().equals(MARK)) {
      return Finding.damaged(
          size, "An earlier verify has found it damaged" + keys(differing.rows()));
    }
    return Finding.changed(size, "Its rows have changed" + keys(differing.rows()));
  }

  private Dataset<Row> read(List<TableSlice> slices, String side) {
    return frames
        .read(table.name(), table.columns(), slices, rows -> cached.cache(hashed(rows, side)))
        .rows();
  }

  private Dataset<Row> hashed(Dataset<Row> rows, String side) {
    String key =
        Stream.of(MergeKey.of(table.source()).map(MergeKey::columns).orElse(new String[] {"''"}))
            .map(name -> "cast(" + name + " AS string)")
            .collect(joining(", ", "concat_ws(', ', ", ") AS key"));
    return rows.selectExpr(
        Hashes.of(table.columns()) + " AS hash", key, SparkSql.text(side) + " AS side");
  }

  private String keys(Dataset<Row> rows) {
    if (MergeKey.of(table.source()).isEmpty()) {
      return ".";
    }
    List<Row> first = rows.select("key").distinct().orderBy("key").takeAsList(Finding.MOST_KEYS);
    return Finding.seeKeys(
        table.source().key(), first.stream().map(row -> row.getString(0)).toList());
  }

  /** A sync does not look at unchanged rows, so it must be told. Returns the remedy, in words. */
  private String mark(SyncState state) {
    LakeTable copy = table.copy();
    if (!copy.refresh().state().equals(Optional.of(state))) {
      throw Errors.changed("A sync has changed %s meanwhile. Verify it again.", copy);
    }
    try {
      copy.store(state.distrusted(MARK));
      return " The next sync loads it again.";
    } catch (Exception e) {
      return " Drop %s, and sync again. %s"
          .formatted(copy, JobErrors.of(e, "It cannot be marked").getMessage());
    }
  }
}
