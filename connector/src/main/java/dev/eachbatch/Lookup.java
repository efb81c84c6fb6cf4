package dev.eachbatch;

import dev.eachbatch.internal.lookup.spark.LookupPlan;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/**
 * A join of a batch or streaming DataFrame with a table. It fetches only the keys that occur, about
 * a thousand to a statement. Each setter returns a new lookup. Get one from {@link
 * EachBatch#lookup}.
 */
public final class Lookup {
  private final LookupPlan plan;

  Lookup(LookupPlan plan) {
    this.plan = plan;
  }

  /** Joins a column of the DataFrame to one of the table. Call it once for each key column. */
  public Lookup on(String column, String tableColumn) {
    return new Lookup(plan.on(column, tableColumn));
  }

  /** Chooses the table's columns to add. The default is all columns outside the key. */
  public Lookup select(String... columns) {
    return new Lookup(plan.withSelection(List.of(columns)));
  }

  /** Puts this text in front of the added columns' names. */
  public Lookup prefix(String text) {
    return new Lookup(plan.withPrefix(text));
  }

  /** Returns the left join: every row, with nulls where the table has no match. */
  public Dataset<Row> left() {
    return plan.join(true);
  }

  /** Returns the inner join: only the rows that have a match. */
  public Dataset<Row> inner() {
    return plan.join(false);
  }
}
