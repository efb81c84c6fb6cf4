package dev.eachbatch.internal.archive;

import dev.eachbatch.internal.backfill.Definition;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.walk.StepSizer;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.KeyText;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/** Finds the values that a column's usual Spark type would alter or cannot hold. */
public final class FitSql {
  /** Spark's timestamps end here, about 30 years before PostgreSQL's. */
  private static final String LAST = "'294247-01-10 04:00:54.775807+00'";

  private FitSql() {}

  /**
   * Returns a condition that a row's value is one, or empty if the column can have none.
   *
   * @param decimal the digits that the usual type of a numeric holds
   * @param anyBytes whether text may be invalid UTF-8
   */
  public static Optional<String> misfit(Column column, Digits decimal, boolean anyBytes) {
    String value = Quote.name(column.name());
    Optional<String> scalar = scalar(column, decimal, anyBytes);
    if (column.type().element() == null) {
      return scalar.map(test -> test.replace("@", value));
    }
    List<String> tests =
        new ArrayList<>(List.of("array_ndims(%s) <> %d".formatted(value, column.dimensions())));
    IntStream.rangeClosed(1, column.dimensions())
        .forEach(depth -> tests.add("array_lower(%s, %d) <> 1".formatted(value, depth)));
    scalar.ifPresent(
        test ->
            tests.add(
                "EXISTS (SELECT FROM unnest(%s) eachbatch_item WHERE %s)"
                    .formatted(value, test.replace("@", "eachbatch_item"))));
    return Optional.of(Conditions.any(tests));
  }

  /**
   * Returns, for each condition, whether one of the first rows that are to be archived meets it.
   */
  public static List<Boolean> survey(
      Session session, Definition definition, List<String> misfits, long rows) {
    List<String> outputs = new ArrayList<>();
    List<String> found = new ArrayList<>();
    for (String misfit : misfits) {
      String name = "misfit" + outputs.size();
      outputs.add(
          ", CASE WHEN %s THEN %s END AS %s"
              .formatted(misfit, Conditions.opaque(definition.table().source().filters()), name));
      found.add("bool_or(%1$s) AS %1$s".formatted(name));
    }
    StepSizer sizer = new StepSizer(definition.settings().timeout(), session.link()::elapsed);
    List<TextRow> answers = new ArrayList<>();
    for (Optional<Branch> branch :
        misfits.isEmpty() ? List.<Optional<Branch>>of() : definition.reach()) {
      WalkSql walk = definition.table().in(branch).sql();
      answers.addAll(
          sizer.take(
              rows / definition.reach().size() + 1,
              most ->
                  session.rows(
                      definition.settings(),
                      "SELECT %s FROM (%s) first_rows"
                          .formatted(
                              String.join(", ", found),
                              walk.rows(Range.Keys.ALL, most, String.join("", outputs))))));
    }
    return IntStream.range(0, misfits.size())
        .mapToObj(i -> answers.stream().anyMatch(row -> row.flag("misfit" + i)))
        .toList();
  }

  /** The condition has @ for the value. */
  private static Optional<String> scalar(Column column, Digits decimal, boolean anyBytes) {
    PgType type = column.type().scalar();
    if (type.is("numeric")) {
      int scale = Column.scale(column.typmod());
      if (column.typmod() >= 0
          && scale <= decimal.places()
          && ((column.typmod() - 4) >> 16) - scale <= decimal.whole()) {
        return Optional.of("@ = 'NaN'");
      }
      // NaN is greater than any number.
      return Optional.of(
          "(abs(@) >= 1e%d OR min_scale(@) > %d)".formatted(decimal.whole(), decimal.places()));
    } else if (type.is("timestamp", "timestamptz")) {
      return Optional.of("(@ = '-infinity' OR @ > " + LAST + ")");
    } else if (type.is("date")) {
      return Optional.of("NOT isfinite(@)");
    } else if (type.is("timetz")) {
      return Optional.of("extract(timezone FROM @) <> 0");
    }
    return Optional.of("@::text COLLATE pg_catalog.\"C\" !~ " + Quote.text(KeyText.UTF_8))
        .filter(unused -> anyBytes && type.is("text", "varchar", "bpchar"));
  }
}
