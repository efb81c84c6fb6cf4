package dev.eachbatch.internal.write.staging;

/**
 * The rows of a staging table that are to be published: those of the task attempts that Spark has
 * accepted.
 *
 * @param from their FROM and WHERE clauses, with a space before them
 */
public record AcceptedRows(String table, String from, long count) {
  /** Returns the clauses for the rows of one statement, in the DataFrame's order if asked. */
  public String from(int statement, boolean ordered) {
    return from + " AND statement = " + statement + (ordered ? " ORDER BY place" : "");
  }
}
