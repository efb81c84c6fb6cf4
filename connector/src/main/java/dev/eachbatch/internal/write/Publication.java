package dev.eachbatch.internal.write;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.connection.PendingCommit;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;

/**
 * How the staged rows of a write reach their table, in one transaction. That also marks the staging
 * table, which after a restart is the only sign that it was committed.
 *
 * @param types of the staging table's columns
 */
public record Publication(
    WriteSpec spec,
    Table target,
    StagingSql staging,
    List<String> types,
    Settings settings,
    Step step,
    List<SequenceSql> sequences) {
  /** What is done to the table, with so many rows. It returns how many rows it has changed. */
  interface Step {
    long run(Transaction transaction, StagingSql.Accepted staged, long count);
  }

  /** A stream's micro-batch. */
  public record Epoch(String query, long number) {}

  /** A staging table that tasks can fill. Closing it drops that table. */
  public final class Open implements AutoCloseable {
    private final Lease lease;

    private Open(Lease lease) {
      this.lease = lease;
    }

    /**
     * The rows are those of the attempts that Spark has accepted, by attempt. It returns how many
     * it has changed.
     */
    public long publish(Session session, Map<Long, Long> rows, Optional<Epoch> epoch) {
      Function<PostgresException, EachBatchException> told =
          failure ->
              failure.whileRunning(
                  "Cannot publish the write to " + spec.table() + ", which is as it was");
      try {
        if (epoch.isPresent() && missing(session, staging.commits())) {
          createCommits(session);
        }
      } catch (PostgresException failure) {
        throw told.apply(failure);
      }
      AtomicLong changed = new AtomicLong();
      PendingCommit.once(
          session,
          settings,
          transaction -> changed.set(run(transaction, rows, epoch)),
          () ->
              session.rows(staging.published()).stream()
                  .findFirst()
                  .map(row -> row.flag("published")),
          "the write to " + spec.table(),
          told);
      return changed.get();
    }

    @Override
    public void close() {
      lease.close();
    }
  }

  public Open open(Sessions sessions) {
    try {
      return new Open(new Lease(sessions, staging, List.of(staging.create(types))));
    } catch (PostgresException failure) {
      EachBatchException told =
          failure.during(
              "Cannot stage the write to " + spec.table() + ", which needs CREATE on its schema");
      throw told.kind() != Kind.PERMISSION
          ? told
          : Errors.reworded(
              told,
              told.getMessage()
                  + " An append is staged if it is a stream's insert, or if a constraint ties its rows together; with atomic=false it is not.");
    }
  }

  private long run(Transaction transaction, Map<Long, Long> rows, Optional<Epoch> epoch) {
    long changed = 0;
    transaction.first(List.of("LOCK TABLE " + staging.sql()));
    if (epoch.isEmpty()
        || !transaction
            .rows(staging.commit(epoch.get().query, epoch.get().number, target.name()))
            .isEmpty()) {
      StagingSql.Accepted staged = staging.of(rows.keySet());
      long expected = rows.values().stream().mapToLong(count -> count).sum();
      if (transaction.rows("SELECT count(*)" + staged.rows()).get(0).number("count") != expected) {
        throw PostgresException.permanent(
            Kind.CHANGED,
            "the server has crashed or failed over, which has emptied the staging table. Write again",
            null);
      }
      changed = step.run(transaction, staged, expected);
      sequences.forEach(sequence -> transaction.first(sequence.past(staged)));
    }
    transaction.first(List.of(staging.markPublished()));
    return changed;
  }

  private static boolean missing(Session session, String table) {
    return session.rows(TargetSql.find(table)).get(0).find("oid").isEmpty();
  }

  private void createCommits(Session session) {
    Errors.refuse(
        NewTable.publishing(session, staging.schema()).flag("publishes"),
        "An atomic stream notes its progress in %s, which a publication would take in, and its subscribers lack. Run this on each of them, and then here: %s;",
        staging.commits(),
        staging.createCommits());
    try {
      Transaction.run(
          session,
          session.basic(),
          transaction -> transaction.change(List.of(staging.createCommits())));
    } catch (PostgresException failure) {
      // IF NOT EXISTS does not cover another stream that creates it at the same time.
      if (missing(session, staging.commits())) {
        throw failure;
      }
    }
  }
}
