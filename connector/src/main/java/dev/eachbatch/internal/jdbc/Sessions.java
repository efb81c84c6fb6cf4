package dev.eachbatch.internal.jdbc;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.sql.TransactionSql;
import java.util.Optional;
import java.util.function.BooleanSupplier;

/**
 * Makes every session. Its purpose follows "eachbatch" and the owner in application_name.
 *
 * @param owner the Spark application and the task, as far as they are known, each with a space
 * @param snapshotId what each transaction sees
 * @param primaryOnly whether a transaction that meets a standby is tried on a new connection
 */
public record Sessions(
    Options options, String owner, Optional<String> snapshotId, boolean primaryOnly) {
  public static Sessions of(Options options) {
    return new Sessions(options, "", Optional.empty(), false);
  }

  public static Sessions of(Options options, String applicationId) {
    return new Sessions(options, applicationId + " ", Optional.empty(), false);
  }

  public Sessions inTask(int partition) {
    return new Sessions(options, owner + "p" + partition + " ", snapshotId, primaryOnly);
  }

  public Sessions under(Optional<String> id) {
    return new Sessions(options, owner, id, primaryOnly);
  }

  /** Under the snapshotId of the options, if they have one. */
  public Sessions underGivenSnapshot() {
    return under(options.find(Option.SNAPSHOT_ID));
  }

  public Sessions onlyOnPrimary(boolean only) {
    return new Sessions(options, owner, snapshotId, only);
  }

  /** A session that ends when the calling thread is interrupted. */
  public Session open(String purpose) {
    return open(purpose, Thread.currentThread()::isInterrupted);
  }

  /** It connects when it first has to. */
  public Session open(String purpose, BooleanSupplier cancelled) {
    Optional<String> init = new TransactionSql(options).sessionInit();
    return new Session(
        this, new Link(options.endpoint(), init, "eachbatch " + owner + purpose, cancelled));
  }
}
