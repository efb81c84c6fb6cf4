package dev.eachbatch.internal.copy.parquet.spark;

import dev.eachbatch.internal.copy.changes.FingerprintSql;
import dev.eachbatch.internal.copy.job.spark.TableRead;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.job.spark.Worker;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.postgres.types.Field;
import java.io.Serializable;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;

/**
 * A part, and the rows that make it.
 *
 * @param part with no file yet
 */
record PlannedPart(String folder, TableSlice share, Part part) implements Serializable {
  private static final List<Field> COUNTS = List.of(Field.ofLong("rows"), Field.ofLong("written"));

  /**
   * Whether it has just the rows that an earlier part has. If none is newer than that part, each is
   * in it; and if they are as many, none has gone.
   */
  boolean unchanged(Worker worker, Part earlier, long horizon) {
    if (!covers(earlier)) {
      return false;
    }
    TableRead counting =
        share.table().skimming(FingerprintSql.count(share.table().source(), horizon), COUNTS);
    AtomicLong count = new AtomicLong();
    return worker.readWhile(
            share.asking(counting),
            batch ->
                IntStream.range(0, batch.numRows())
                    .allMatch(
                        row ->
                            batch.column(1).getLong(row) == 0
                                && count.addAndGet(batch.column(0).getLong(row)) <= earlier.rows()))
        && count.get() == earlier.rows();
  }

  /**
   * Whether an earlier part has these pages, and got its values in the same way. A stamp ends in
   * that of the masks, which a verification may have been unable to compute.
   */
  boolean covers(Part earlier) {
    return !part.stamp().isEmpty()
        && earlier.stamp().startsWith(part.stamp())
        && earlier.toPage() >= part.toPage();
  }
}
