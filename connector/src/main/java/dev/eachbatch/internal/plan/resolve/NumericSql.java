package dev.eachbatch.internal.plan.resolve;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;

/** Measures the values of numeric columns, to find a decimal that holds them. */
public final class NumericSql {
  private NumericSql() {}

  /**
   * Returns two aggregates of a numeric column, or of an array of them: the most digits before the
   * point, and the most after it. They skip NaN and the infinities, and are NULL where there is no
   * number.
   */
  public static List<String> digits(Column column) {
    return List.of(
        most(
            column,
            "CASE WHEN abs(%1$s) < 1 THEN 0 WHEN scale(%1$s) >= 0 THEN length(trunc(abs(%1$s))::text) END"),
        most(column, "min_scale(%s)"));
  }

  /**
   * Returns an aggregate for the greatest value of a measure over the column, or over its arrays'
   * elements.
   */
  public static String most(Column column, String measure) {
    String name = Quote.name(column.name());
    return column.type().element() == null
        ? "max(%s)::int8".formatted(measure.formatted(name))
        : "max((SELECT max(%s) FROM unnest(%s) eachbatch_element))::int8"
            .formatted(measure.formatted("eachbatch_element"), name);
  }
}
