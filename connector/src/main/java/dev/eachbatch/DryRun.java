package dev.eachbatch;

import static java.util.stream.Collectors.joining;

import java.util.List;
import java.util.Locale;

/**
 * What a backfill would do. {@code toString} gives a report for people to read.
 *
 * @param sql the statements of the next batch
 * @param explain PostgreSQL's plans for those statements
 * @param estimatedRows how many rows are left to scan, before {@code where}
 * @param estimatedBatches how many batches are left: at {@code batchRows} if that is set, and else
 *     as batches grow with the backfill's speed
 * @param advice what is slow or unbounded about the backfill, each with its remedy
 */
public record DryRun(
    String sql, String explain, long estimatedRows, long estimatedBatches, List<String> advice) {
  @Override
  public String toString() {
    return String.format(
            Locale.ROOT,
            "%s%n%n%s%n%nAbout %,d rows to scan, in %,d %s.",
            sql,
            explain,
            estimatedRows,
            estimatedBatches,
            estimatedBatches == 1 ? "batch" : "batches")
        + advice.stream().map(line -> "\n" + line).collect(joining());
  }
}
