package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.plan.resolve.NumericSql;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.KeyText;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;

/** Builds the query that measures a batch's values, to find Spark types that hold them all. */
final class MeasureSql {
  /** The query returns this many numbers for each column. */
  static final int EACH = 3;

  /** Spark's timestamps end here, about 30 years before PostgreSQL's. */
  private static final String LAST = "'294247-01-10 04:00:54.775807+00'";

  private MeasureSql() {}

  /** Returns whether PostgreSQL allows values in the column that its usual Spark type lacks. */
  static boolean applies(Column column, boolean anyBytes) {
    PgType type = column.type();
    return type.element() != null
        || type.is("numeric", "timetz", "timestamp", "timestamptz")
        || (anyBytes && isText(column));
  }

  static boolean isText(Column column) {
    return column.type().is("text", "varchar", "bpchar");
  }

  /**
   * Returns a query for one text of comma-separated numbers for each batch. A column has three: its
   * most digits before the point, its most after it, and 1 if a value fits no usual type.
   *
   * @param anyAsNull whether onUnrepresentable=null applies, so that such a value does not count
   */
  static BatchSql of(BatchSql rows, List<Column> columns, boolean anyAsNull) {
    StringJoiner numbers = new StringJoiner(", ", "array_to_string(ARRAY[", "]::int8[], ',', '0')");
    for (Column column : columns) {
      boolean numeric = column.type().scalar().is("numeric");
      (numeric ? NumericSql.digits(column) : List.of("0", "0")).forEach(numbers::add);
      numbers.add(hasMisfit(column, anyAsNull));
    }
    Select select = new Select(List.of(numbers.toString()), List.of(), 0, Map.of(), false);
    return new BatchSql(rows.source(), rows.key(), select);
  }

  private static String hasMisfit(Column column, boolean anyAsNull) {
    PgType scalar = column.type().scalar();
    String test = "%1$s IS NULL AND false";
    if (scalar.is("timetz")) {
      test = "extract(timezone FROM %1$s) <> 0";
    } else if (!anyAsNull && scalar.is("numeric")) {
      test = "%1$s IS NOT NULL AND scale(%1$s) IS NULL";
    } else if (!anyAsNull && scalar.is("timestamp", "timestamptz")) {
      test = "isfinite(%1$s) AND %1$s > " + LAST;
    } else if (!anyAsNull && isText(column)) {
      test = "%1$s::text COLLATE pg_catalog.\"C\" !~ " + Quote.text(KeyText.UTF_8);
    }
    String values = NumericSql.most(column, "(" + test + ")::int");
    String bounds = anyAsNull ? "+" : "{" + column.dimensions() + "}";
    return column.type().element() == null
        ? values
        : "greatest(%s, max((array_dims(%s) !~ %s)::int))"
            .formatted(
                values, Quote.name(column.name()), Quote.text("^(\\[1:[0-9]+\\])" + bounds + "$"));
  }
}
