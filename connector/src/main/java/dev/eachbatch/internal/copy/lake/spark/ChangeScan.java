package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.SliceTask;
import dev.eachbatch.internal.copy.job.spark.TableRead;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.job.spark.Worker;
import dev.eachbatch.internal.copy.lake.SyncSql;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.types.Field;
import java.io.ByteArrayOutputStream;
import java.util.Base64;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;

/**
 * Counts the rows of a share, and finds those that have changed. It is the one scan that every run
 * needs.
 *
 * @param mostPlaces how many places of changed rows the driver can keep for it
 * @param failure shared with the other surveys of its table, which need not fail one by one
 */
record ChangeScan(
    TableSlice share, String condition, long mostPlaces, AtomicReference<List<String>> failure)
    implements SliceTask<ChangeScan.SliceChanges> {
  private static final List<Field> ANSWER =
      List.of(Field.ofLong("rows"), Field.ofLong("changed"), Field.ofBytes("places"));

  /**
   * What it found.
   *
   * @param places of the changed rows, in Base64; or empty, if they are many
   * @param error packed; or empty
   */
  record SliceChanges(long rows, long changed, String places, List<String> error) {}

  @Override
  public long rows() {
    return share.rows();
  }

  @Override
  public long bytes() {
    return share.bytes();
  }

  @Override
  public SliceChanges run(Worker worker) {
    try {
      return failure.get() == null ? scan(worker) : new SliceChanges(0, 0, "", failure.get());
    } catch (EachBatchException e) {
      if (worker.killed() || PerTableRunner.endsAll(e)) {
        throw e;
      }
      failure.set(Errors.pack(e));
      return new SliceChanges(0, 0, "", Errors.pack(e));
    }
  }

  /** The changed rows, if it has found any. By their places they cost no second scan. */
  Optional<TableSlice> changed(SliceChanges found) {
    TableRead read = share.table();
    if (found.changed == 0) {
      return Optional.empty();
    } else if (found.places.isEmpty()) {
      return Optional.of(
          share.asking(
              read.asking(SyncSql.only(read.spec().sql(), condition), read.fields(), true)));
    }
    Range.Pages pages = share.pages().orElseThrow();
    // So sparse a leaf is one batch, and counts for no more against maxRowsPerSecond than it gives.
    Leaf sparse =
        pages.leaf().withRowsPerPage((double) found.changed / (pages.to() - pages.from()));
    BatchSql sql =
        SyncSql.only(read.spec().sql(), SyncSql.at(Base64.getDecoder().decode(found.places)));
    return Optional.of(
        new TableSlice(
            read.asking(sql, read.fields(), true),
            Partition.unwalked(new Range.Pages(sparse, pages.from(), pages.to())),
            found.changed,
            share.bytes() / Math.max(1, found.rows) * found.changed));
  }

  private SliceChanges scan(Worker worker) {
    AtomicLong rows = new AtomicLong();
    AtomicLong changed = new AtomicLong();
    ByteArrayOutputStream places = new ByteArrayOutputStream();
    worker.read(
        share.asking(
            share
                .table()
                .skimming(SyncSql.survey(share.table().source(), condition, mostPlaces), ANSWER)),
        batch -> {
          for (int row = 0; row < batch.numRows(); row++) {
            rows.addAndGet(batch.column(0).getLong(row));
            if (changed.addAndGet(batch.column(1).getLong(row)) <= mostPlaces) {
              places.writeBytes(batch.column(2).getBinary(row));
            }
          }
        });
    return new SliceChanges(
        rows.get(),
        changed.get(),
        changed.get() <= mostPlaces ? Base64.getEncoder().encodeToString(places.toByteArray()) : "",
        List.of());
  }
}
