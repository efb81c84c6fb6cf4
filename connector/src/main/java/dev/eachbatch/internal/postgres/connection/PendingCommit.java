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
 * A transaction whose COMMIT may get no answer.
 *
 * @param life tells the server's present run from others, in which the id may be another's
 */
public record PendingCommit(String id, String life) {
  /** Of one that has yet to commit. */
  public static PendingCommit about(Transaction transaction) {
    TextRow id = transaction.rows(TransactionSql.IDENTIFY).get(0);
    return new PendingCommit(id.text("id"), id.text("life"));
  }

  /**
   * Runs and commits work that must not be done twice. It is tried again after transient failures.
   *
   * @param done tells whether it was committed, if it can, where the server has restarted and
   *     cannot
   * @param told words a failure after which the work is known to be undone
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
   * Commits after these statements. If the outcome is not known, this is handed to {@code
   * unanswered}.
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
   * Empty if the server has restarted since. The caller's retries cover this too, so that they do
   * not multiply.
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

  /** The error for work whose outcome this failure has kept from being learnt. */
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

  /** The failure where only the server's earlier run could have told. */
  public static PostgresException restarted() {
    return PostgresException.permanent(Kind.DATA, "the server has restarted", null);
  }
}
