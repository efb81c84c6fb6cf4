package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.sql.TransactionSql;
import java.util.Optional;
import java.util.function.BooleanSupplier;

/**
 * Makes every session. Its purpose follows "eachbatch" and the owner in application_name.
 *
 * @param owner the Spark application and the task, as far as they are known, each with a space
 * @param snapshotId what each transaction sees
 * @param onStandby a statement that fails a transaction on a standby, to be tried again elsewhere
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

  /** Under the snapshotId of the options, if they have one. */
  public Sessions underGivenSnapshot() {
    return under(options.find(Option.SNAPSHOT_ID));
  }

  /** For a stream, which may count on rows that a standby lacks. */
  public Sessions onlyOnPrimary(boolean only) {
    return new Sessions(
        options, owner, snapshotId, Optional.of(TransactionSql.ON_PRIMARY).filter(sql -> only));
  }

  /** For a task that writes, and waits out a failover. */
  public Sessions writable() {
    return new Sessions(options, owner, snapshotId, Optional.of(TransactionSql.WRITABLE));
  }

  /** A session that ends when the calling thread is interrupted. */
  public Session open(String purpose) {
    return open(purpose, Thread.currentThread()::isInterrupted);
  }

  /** It connects when it first has to. */
  public Session open(String purpose, BooleanSupplier cancelled) {
    return new Session(
        this, new ReconnectingConnection(options, "eachbatch " + owner + purpose, cancelled));
  }
}
