package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.JobErrors;
import dev.eachbatch.internal.copy.job.spark.Outcome;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.lake.SyncState;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.functions;

/** Compares one copy with its source, row by row, by hashes. */
record CopyCheck(TableSyncPlan pair, Readers readers, CachedFrames kept) {
  private static final int MOST_KEYS = 5;
  private static final String MARK = "verify has found the copy damaged";

  /**
   * The changes are there if it was surveyed.
   *
   * @param misfit whether the database has a value that the copy's types cannot hold
   */
  Outcome.Table run(Optional<Changes> surveyed, boolean misfit) {
    SyncState state = pair.state.orElseThrow();
    ColumnChanges columns = pair.columnChanges.orElseThrow();
    long held = pair.copy.count();
    if (!columns.added().isEmpty() || !columns.retyped().isEmpty() || !columns.losses().isEmpty()) {
      return outcome("CHANGED", held, "Its columns have changed.");
    } else if (misfit) {
      return state.memory().ofVersionOne()
          ? damaged(
              held,
              "The database has a value that the copy's type cannot hold, and an earlier eachbatch may have rounded it.")
          : outcome("CHANGED", held, "It has a value that the copy's types cannot hold.");
    }
    Dataset<Row> all =
        read(pair.source.shares(), "1 AS source, 0 AS changed, 0 AS copy")
            .union(hashed(pair.copy.rows(pair.columns, pair.source.unchecked()), "0, 0, 1"));
    if (surveyed.isPresent()) {
      all = all.union(read(surveyed.get().orThrow().shares(), "0, 1, 0"));
    }
    Dataset<Row> sums =
        all.groupBy("hash")
            .agg(
                functions.expr("first(key) AS key"),
                functions.expr("sum(source) AS source"),
                functions.expr("sum(changed) AS changed"),
                functions.expr("sum(copy) AS copy"));
    CachedFrames.Counted differing = kept.keep(sums.where("source <> copy"));
    if (differing.count() == 0) {
      return outcome("EQUAL", held, "");
    }
    Dataset<Row> lacking = differing.rows().where("source - changed > copy");
    if (state.settled() && held != state.rows()) {
      return damaged(
          held,
          "It has %d rows, and the last sync left %d%s"
              .formatted(held, state.rows(), keys(differing.rows())));
    } else if (surveyed.isPresent() && !lacking.isEmpty()) {
      return damaged(
          held, "It lacks rows that the database has had since the last sync" + keys(lacking));
    } else if (state.distrust().equals(MARK)) {
      return damaged(held, "An earlier verify has found it damaged" + keys(differing.rows()));
    }
    return outcome("CHANGED", held, "Its rows have changed" + keys(differing.rows()));
  }

  private Dataset<Row> read(List<TableSlice> shares, String marks) {
    return readers
        .read(pair.source.name(), pair.columns, shares, rows -> kept.keep(hashed(rows, marks)))
        .rows();
  }

  private Dataset<Row> hashed(Dataset<Row> rows, String marks) {
    String key =
        pair.key
            .map(
                found ->
                    Stream.of(found.columns())
                        .map(name -> "cast(" + name + " AS string)")
                        .collect(joining(", ", "concat_ws(', ', ", ")")))
            .orElse("''");
    return rows.selectExpr(
        ArrayUtils.addAll(
            new String[] {Hashes.of(pair.columns) + " AS hash", key + " AS key"},
            marks.split(", ", -1)));
  }

  /** The end of a sentence. */
  private String keys(Dataset<Row> rows) {
    return pair.key.isEmpty()
        ? "."
        : rows.select("key").distinct().orderBy("key").takeAsList(MOST_KEYS).stream()
            .map(row -> row.getString(0))
            .collect(
                joining("), (", "; see (" + String.join(", ", pair.source.key()) + ") = (", ")."));
  }

  /** A sync does not look at rows that have not changed, so it must be told. */
  private Outcome.Table damaged(long held, String detail) {
    if (!pair.copy.refresh().state().equals(pair.state)) {
      throw Errors.changed("A sync has changed %s meanwhile. Verify it again.", pair.copy);
    }
    try {
      pair.copy.store(pair.state.orElseThrow().distrusted(MARK));
      return outcome("DAMAGED", held, detail + " The next sync loads it again.");
    } catch (Exception e) {
      return outcome(
          "DAMAGED",
          held,
          "%s Drop %s, and sync again. %s"
              .formatted(detail, pair.copy, JobErrors.of(e, "It cannot be marked").getMessage()));
    }
  }

  private Outcome.Table outcome(String state, long rows, String detail) {
    return new Outcome.Table(
        pair.source.name(),
        state,
        pair.source.strategy(),
        new Outcome.Amount(rows, 0, 0),
        Outcome.Amount.NONE,
        detail);
  }
}
