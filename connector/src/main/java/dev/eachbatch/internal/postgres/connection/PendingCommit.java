package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.TransactionSql;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Identifies a transaction, so that its outcome can be asked for if its COMMIT gets no answer.
 *
 * @param life identifies the server's current run. After a restart, the id may be another
 *     transaction's.
 */
public record PendingCommit(String id, String life) {
  /** Identifies an open transaction, at the cost of a round trip. */
  public static PendingCommit about(Transaction transaction) {
    TextRow id = transaction.rows(TransactionSql.IDENTIFY).get(0);
    return new PendingCommit(id.text("id"), id.text("life"));
  }

  /**
   * Runs and commits work that must not be done twice, with retries after transient failures.
   *
   * @param done finds out whether the work was committed, for when the server has restarted and
   *     cannot tell
   * @param told makes the error for a failure after which the work is known to be rolled back
   * @param subject names the work in the error for an unknown outcome
   */
  public static void once(
      Session session,
      Settings settings,
      Consumer<Transaction> work,
      Supplier<Optional<Boolean>> done,
      String subject,
      Function<PostgresException, EachBatchException> told) {
    AtomicReference<@Nullable PendingCommit> last = new AtomicReference<>();
    try {
      Retries.run(
          () -> {
            PendingCommit earlier = last.get();
            if (earlier != null
                && earlier
                    .committed(session, session.basic())
                    .or(done)
                    .orElseThrow(PendingCommit::restarted)) {
              return true;
            }
            last.set(null);
            try (Transaction transaction = new Transaction(session, settings)) {
              work.accept(transaction);
              about(transaction).commit(transaction, List.of(), last::set);
            }
            return true;
          });
    } catch (PostgresException failure) {
      PendingCommit open = last.get();
      throw open == null ? told.apply(failure) : open.unknown(failure, subject);
    }
  }

  /**
   * Runs the statements and commits. If the outcome is unknown, {@code unanswered} is told before
   * the failure is thrown.
   */
  public void commit(
      Transaction transaction, List<String> statements, Consumer<PendingCommit> unanswered) {
    try {
      transaction.commit(statements);
    } catch (PostgresException failure) {
      if (!failure.refused()) {
        unanswered.accept(this);
      }
      throw failure;
    }
  }

  /**
   * Asks whether the transaction committed, and returns empty if the server has restarted since. It
   * tries only once, as the caller retries.
   */
  public Optional<Boolean> committed(Session session, Settings settings) {
    Optional<String> status =
        QueryResult.last(session.tryOnce(settings, List.of(TransactionSql.outcome(id, life))))
            .rows()
            .get(0)
            .find("status");
    if (status.equals(Optional.of("in progress"))) {
      throw PostgresException.passing("a COMMIT whose answer was lost has not ended yet");
    }
    return status.map("committed"::equals);
  }

  /**
   * Returns the error for a commit whose outcome could not be learnt, which tells the user how to
   * find out.
   */
  public EachBatchException unknown(PostgresException failure, String subject) {
    return Errors.reworded(
        failure,
        "%s To find out, look at the table; or, unless the server has crashed or failed over, run: SELECT pg_xact_status('%s');"
            .formatted(
                failure
                    .during(
                        "It is not known whether %s was committed, since its COMMIT got no answer"
                            .formatted(subject))
                    .getMessage(),
                id));
  }

  /** Returns the failure for an outcome that a restart has made unknowable. */
  public static PostgresException restarted() {
    return PostgresException.permanent(Kind.DATA, "the server has restarted", null);
  }
}
