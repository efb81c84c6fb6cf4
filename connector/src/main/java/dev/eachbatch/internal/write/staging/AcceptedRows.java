package dev.eachbatch.internal.write.staging;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;

/**
 * The rows of a staging table that are to be published: those of the task attempts that Spark has
 * accepted.
 *
 * @param from their FROM and WHERE clauses, with a space before them
 */
public record AcceptedRows(String table, String from, long count) {
  /**
   * Fails if some of the rows are gone, and returns whether one of them meets a condition. Every
   * publication begins with this scan.
   */
  public boolean verify(Transaction transaction, String condition) {
    TextRow found =
        transaction
            .rows("SELECT count(*), bool_or(%s) IS TRUE AS met%s".formatted(condition, from))
            .get(0);
    if (found.number("count") != count) {
      throw PostgresException.permanent(
          Kind.CHANGED,
          "the server has crashed or failed over, which has emptied the staging table. Write again",
          null);
    }
    return found.flag("met");
  }

  /** Returns the clauses for the rows of one statement, in the DataFrame's order if asked. */
  public String from(int statement, boolean ordered) {
    return from + " AND statement = " + statement + (ordered ? " ORDER BY place" : "");
  }
}
