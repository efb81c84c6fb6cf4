package dev.eachbatch;

import dev.eachbatch.internal.lookup.spark.LookupPlan;
import java.util.List;
import java.util.Optional;
import org.apache.commons.collections4.ListUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/**
 * A join of a DataFrame, streaming or not, with a table. It fetches only the keys that occur, about
 * a thousand to a statement. Each setter returns a new lookup with that setting.
 */
public final class Lookup {
  private final LookupPlan plan;

  Lookup(LookupPlan plan) {
    this.plan = plan;
  }

  /** Joins on a column of the DataFrame and one of the table. Call it again for a wider key. */
  public Lookup on(String column, String tableColumn) {
    return with(
        ListUtils.union(plan.ours(), List.of(column)),
        ListUtils.union(plan.theirs(), List.of(tableColumn)),
        plan.selection(),
        plan.prefix());
  }

  /** The table's columns to add. By default, all but those of the key. */
  public Lookup select(String... columns) {
    return with(plan.ours(), plan.theirs(), Optional.of(List.of(columns)), plan.prefix());
  }

  /** Goes in front of the added columns' names. */
  public Lookup prefix(String text) {
    return with(plan.ours(), plan.theirs(), plan.selection(), text);
  }

  /** Keeps every row, with nulls where the table has no match. */
  public Dataset<Row> left() {
    return plan.join(true);
  }

  /** Keeps the rows that have a match. */
  public Dataset<Row> inner() {
    return plan.join(false);
  }

  private Lookup with(
      List<String> ours, List<String> theirs, Optional<List<String>> selection, String prefix) {
    return new Lookup(
        new LookupPlan(plan.spark(), plan.options(), plan.rows(), ours, theirs, selection, prefix));
  }
}
