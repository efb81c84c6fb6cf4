package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.Tuning;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.throttle.Health;
import dev.eachbatch.internal.throttle.RowRate;
import java.io.Serializable;
import java.util.List;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * What one Spark job does of a backfill. Its limits are absolute, so a task that is run twice does
 * no more than one that is run once.
 *
 * @param id the ledger entry's
 * @param tuning that is part of its options. Its tasks end when the ledger has another.
 * @param sweep null unless it goes by pages
 * @param moved null unless an update can move a row past it
 * @param deadline by the server's clock, which all executors share
 */
public record BackfillSpec(
    Options options,
    LedgerSql ledger,
    String id,
    long tableOid,
    List<String> keyChecks,
    WalkSpec table,
    Work work,
    ChangeSql change,
    Settings settings,
    List<Assignment> shares,
    long deadline,
    RowRate rate,
    Health health,
    Tuning tuning,
    @Nullable PageSweep sweep,
    @Nullable MovedRows moved)
    implements Serializable {
  /**
   * One partition's part in it.
   *
   * @param least the count of batches that it reaches even after the deadline, unless it has to
   *     wait
   * @param most the count of batches at which it stops
   */
  record Assignment(int partition, @Nullable Branch branch, long least, long most)
      implements Serializable {}

  /** Runs one of the shares. */
  public void run(int index, String applicationId, BooleanSupplier cancelled) {
    Assignment share = shares.get(index);
    try (Session session =
        Sessions.of(options, applicationId)
            .inTask(share.partition())
            .writable()
            .open("backfill " + ledger.name(), cancelled)) {
      new PartitionWorker(session, this, share).run();
    }
  }
}
