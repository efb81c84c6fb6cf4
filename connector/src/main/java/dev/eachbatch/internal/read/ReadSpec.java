package dev.eachbatch.internal.read;

import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.throttle.RowRate;
import java.io.Serializable;
import java.util.List;

/**
 * All that a task needs to read a partition.
 *
 * @param spoilers queries for rows that Spark sorts elsewhere than the key, which void the limit
 * @param whole whether each range must be read by one statement, and so is never halved
 */
public record ReadSpec(
    Options options,
    String table,
    BatchSql sql,
    Settings walkSettings,
    Settings batchSettings,
    long batchRows,
    long limit,
    List<String> spoilers,
    ReadChecks checks,
    boolean whole,
    RowRate rate)
    implements Serializable {

  /** For one task that reads {@link #everything} by one streamed statement. */
  public ReadSpec alone() {
    Settings single = batchSettings.asSingle(options);
    RowRate all = RowRate.of(options, 1);
    return new ReadSpec(
        options, table, sql, walkSettings, single, batchRows, limit, spoilers, checks, true, all);
  }

  /** The same checks, around another statement and batches of another size. */
  public ReadSpec asking(BatchSql other, long rows) {
    return new ReadSpec(
        options,
        table,
        other,
        walkSettings,
        batchSettings,
        rows,
        limit,
        spoilers,
        checks,
        whole,
        rate);
  }

  public Partition everything() {
    return new Partition(List.of(sql.key() == null ? Range.Matching.ALL : Range.Keys.ALL), true);
  }
}
