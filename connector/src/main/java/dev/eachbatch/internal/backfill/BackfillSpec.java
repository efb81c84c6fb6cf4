package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.LedgerSql;
import dev.eachbatch.internal.backfill.ledger.Watch;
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
import dev.eachbatch.internal.throttle.Throttles;
import java.io.Serializable;
import java.util.List;
import java.util.Optional;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * What one Spark job does of a backfill. Its limits are absolute, so a task that is run twice does
 * no more than one that is run once.
 *
 * @param id the id of the ledger's entry
 * @param deadline in milliseconds of the server's clock, which all executors share
 * @param tuning the tuning that the options include. The tasks end when the ledger has another.
 * @param sweep null unless the backfill goes by pages
 * @param stable null unless an update can move a row to another place in the walk
 * @param census null unless an update can change the key by moving a row
 * @param watch null if the backfill goes by pages, and for work that the driver does itself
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
    List<Quota> quotas,
    long deadline,
    RowRate rate,
    Health health,
    Tuning tuning,
    @Nullable PageSweep sweep,
    @Nullable StableKey stable,
    @Nullable Census census,
    @Nullable Watch watch,
    boolean hasXmin)
    implements Serializable {

  /**
   * How much the job may do in one partition.
   *
   * @param branches the parts of the table that the partition works in; none for the whole table
   * @param least the count of batches that the partition reaches even after the deadline, unless it
   *     has to wait
   * @param most the count of batches at which it stops
   * @param onlyMissed whether the position stays, and only missed rows are done
   */
  record Quota(int partition, List<Branch> branches, long least, long most, boolean onlyMissed)
      implements Serializable {
    /** The branches, with an empty one for the whole table. */
    List<Optional<Branch>> parts() {
      return branches.isEmpty()
          ? List.of(Optional.empty())
          : branches.stream().map(Optional::of).toList();
    }
  }

  public int size() {
    return quotas.size();
  }

  /** Runs one of the quotas. */
  public void run(int index, String applicationId, BooleanSupplier cancelled) {
    try (Session session = open(index, applicationId, cancelled)) {
      new PartitionWorker(session, this, quotas.get(index)).run();
    }
  }

  /** The number of a quota's partition in the ledger. */
  public int partition(int index) {
    return quotas.get(index).partition();
  }

  Session open(int index, String applicationId, BooleanSupplier cancelled) {
    return Sessions.of(options, applicationId)
        .inTask(partition(index))
        .writable()
        .open("backfill " + ledger.name(), cancelled);
  }

  /** Whether an update can give a row another key. */
  boolean rowsMove() {
    return stable != null || census != null;
  }

  /** The throttles for work that the driver does itself. */
  Throttles throttles(Session session) {
    return Throttles.of(session, rate, health, table::name).writing(rate);
  }
}
