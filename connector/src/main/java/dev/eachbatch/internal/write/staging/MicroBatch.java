package dev.eachbatch.internal.write.staging;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;

/**
 * One micro-batch of a stream. The table eachbatch_commits notes the last one that each stream has
 * published, so that one that Spark repeats after a restart is written only once.
 */
public record MicroBatch(String queryId, long epoch) {
  /** Creates eachbatch_commits in a schema that lacks it. The table's layout is a stored format. */
  static void prepare(Session session, String schema) {
    String commits = commits(schema);
    if (DdlSql.oid(session, commits).isPresent()) {
      return;
    }
    String create =
        "CREATE TABLE IF NOT EXISTS %s (query_id text PRIMARY KEY, epoch bigint NOT NULL, table_name text NOT NULL, version int NOT NULL DEFAULT 1)"
            .formatted(commits);
    Errors.refuse(
        NewTable.replication(session, schema).flag("publishes"),
        "An atomic stream notes its progress in %s, which a publication would take in, and its subscribers lack. Run this on each of them, and then here: %s;",
        commits,
        create);
    try {
      Transaction.run(session, session.basic(), transaction -> transaction.change(List.of(create)));
    } catch (PostgresException failure) {
      // IF NOT EXISTS does not cover another stream that creates the table at the same time.
      if (DdlSql.oid(session, commits).isEmpty()) {
        throw failure;
      }
    }
  }

  /** Notes this micro-batch, and returns false if it has been published before. */
  boolean claim(Transaction transaction, String schema, String table) {
    return !transaction
        .rows(
            "INSERT INTO %s AS old VALUES (%s, %d, %s) ON CONFLICT (query_id) DO UPDATE SET epoch = excluded.epoch WHERE old.epoch < excluded.epoch RETURNING 1"
                .formatted(commits(schema), Quote.text(queryId), epoch, Quote.text(table)))
        .isEmpty();
  }

  private static String commits(String schema) {
    return Quote.name(schema) + ".eachbatch_commits";
  }
}
