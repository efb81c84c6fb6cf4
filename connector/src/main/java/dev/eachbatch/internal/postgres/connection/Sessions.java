package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.sql.TransactionSql;
import java.util.Optional;
import java.util.function.BooleanSupplier;

/**
 * Makes every session. A session's application_name is "eachbatch", the owner and its purpose.
 *
 * @param owner the Spark application and the task, as far as they are known, each followed by a
 *     space
 * @param snapshotId the snapshot that each transaction imports
 * @param onStandby a statement that fails a transaction on a standby, so that it is retried
 *     elsewhere
 */
public record Sessions(
    Options options, String owner, Optional<String> snapshotId, Optional<String> onStandby) {
  public static Sessions of(Options options) {
    return new Sessions(options, "", Optional.empty(), Optional.empty());
  }

  public static Sessions of(Options options, String applicationId) {
    return new Sessions(options, applicationId + " ", Optional.empty(), Optional.empty());
  }

  public Sessions inTask(int partition) {
    return new Sessions(options, owner + "p" + partition + " ", snapshotId, onStandby);
  }

  public Sessions under(Optional<String> id) {
    return new Sessions(options, owner, id, onStandby);
  }

  /** Uses the snapshotId in the options, if there is one. */
  public Sessions underGivenSnapshot() {
    return under(options.find(Option.SNAPSHOT_ID));
  }

  /**
   * Refuses standbys if {@code only}, for a stream that cannot see there which transactions are
   * open.
   */
  public Sessions onlyOnPrimary(boolean only) {
    return new Sessions(
        options, owner, snapshotId, Optional.of(TransactionSql.ON_PRIMARY).filter(sql -> only));
  }

  /** Retries on a standby, so that a task that writes waits out a failover. */
  public Sessions writable() {
    return new Sessions(options, owner, snapshotId, Optional.of(TransactionSql.WRITABLE));
  }

  /** Makes a session that is cancelled when the calling thread is interrupted. */
  public Session open(String purpose) {
    return open(purpose, Thread.currentThread()::isInterrupted);
  }

  /** Makes a session, which connects at its first statement. */
  public Session open(String purpose, BooleanSupplier cancelled) {
    return new Session(
        this, new ReconnectingConnection(options, "eachbatch " + owner + purpose, cancelled));
  }
}
