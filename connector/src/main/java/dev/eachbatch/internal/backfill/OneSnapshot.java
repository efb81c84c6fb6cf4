package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.TransactionSql;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/**
 * A brief read-only transaction whose queries all see the same rows, and which holds only the locks
 * of its latest query: a rollback to a savepoint releases locks, and keeps the snapshot.
 */
final class OneSnapshot {
  private final Session session;

  private OneSnapshot(Session session) {
    this.session = session;
  }

  static <T> T read(Session session, Settings settings, Function<OneSnapshot, T> work) {
    List<String> begin =
        new ArrayList<>(new TransactionSql(session.options()).begin(settings, Optional.empty()));
    begin.add(1, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ");
    begin.add("SAVEPOINT unlocked");
    session.link().expect(settings);
    boolean ended = false;
    try {
      session.link().run(begin);
      T result = work.apply(new OneSnapshot(session));
      session.end(List.of());
      ended = true;
      return result;
    } finally {
      if (!ended) {
        session.close();
      }
    }
  }

  List<TextRow> rows(String query) {
    return QueryResult.last(session.link().run(List.of("ROLLBACK TO unlocked", query))).rows();
  }
}
