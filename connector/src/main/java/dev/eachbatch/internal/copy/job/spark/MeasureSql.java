package dev.eachbatch.internal.copy.job.spark;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.plan.resolve.NumericSql;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.KeyText;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** Measures a batch's values, to find the types that hold them all. */
final class MeasureSql {
  /** How many numbers there are for each column. */
  static final int EACH = 3;

  /** The last moment that Spark's timestamps have. */
  private static final String LAST = "'294247-01-10 04:00:54.775807+00'";

  private MeasureSql() {}

  /** Whether Spark's usual type for the column cannot hold all the values that it allows. */
  static boolean applies(Column column, boolean anyBytes) {
    PgType type = column.type();
    return type.element() != null
        || type.is("numeric", "timetz", "timestamp", "timestamptz")
        || (anyBytes && type.is("text", "varchar", "bpchar"));
  }

  /**
   * One text for each batch, of numbers and commas. Each column has the most digits before the
   * point and after it, and 1 if it has a value that no decimal or other usual type holds.
   *
   * @param anyAsNull whether a value that its type cannot hold is to be read as NULL, and is no
   *     matter
   */
  static BatchSql of(BatchSql rows, List<Column> columns, boolean anyAsNull) {
    String numbers =
        columns.stream()
            .flatMap(
                column ->
                    Stream.concat(
                        (column.type().scalar().is("numeric")
                                ? NumericSql.digits(column)
                                : List.of("0", "0"))
                            .stream(),
                        Stream.of(odd(column, anyAsNull))))
            .collect(joining(", ", "array_to_string(ARRAY[", "]::int8[], ',', '0')"));
    return new BatchSql(
        rows.source(), rows.key(), new Select(List.of(numbers), List.of(), 0, Map.of(), false));
  }

  private static String odd(Column column, boolean anyAsNull) {
    PgType scalar = column.type().scalar();
    String test = "%1$s IS NULL AND false";
    if (scalar.is("timetz")) {
      test = "extract(timezone FROM %1$s) <> 0";
    } else if (!anyAsNull && scalar.is("numeric")) {
      test = "%1$s IS NOT NULL AND scale(%1$s) IS NULL";
    } else if (!anyAsNull && scalar.is("timestamp", "timestamptz")) {
      test = "isfinite(%1$s) AND %1$s > " + LAST;
    } else if (!anyAsNull && column.type().is("text", "varchar", "bpchar")) {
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
