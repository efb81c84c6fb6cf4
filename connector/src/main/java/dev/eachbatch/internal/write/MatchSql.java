package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.KeySql;
import java.util.List;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Finds the stored rows that have the keys of the incoming ones. Its queries take only the key's
 * parameters.
 */
record MatchSql(Scope scope, IncomingSql incoming, List<KeyColumn> key, MatchSql.Rules rules) {
  /**
   * How keys are matched.
   *
   * @param bySpelling whether a string finds only its own spelling, and not all that its index
   *     calls equal
   * @param anyDuplicate whether to take one of the rows whose keys only PostgreSQL knows to be
   *     equal
   * @param indexWhere a condition that the stored rows must meet too
   */
  record Rules(boolean bySpelling, boolean anyDuplicate, Optional<String> indexWhere) {}

  /** Returns the same matching for the rows of a staging table. */
  MatchSql staged(Scope touched, String rows) {
    return new MatchSql(
        touched, new IncomingSql(incoming.columns(), Optional.of(rows)), key, rules);
  }

  /**
   * Returns a query for the first columns of the incoming rows, without the duplicates that are
   * dropped.
   */
  String rows(int columns) {
    String rows = incoming.select(columns);
    return rules.anyDuplicate
        ? "SELECT DISTINCT ON (%s) * FROM (%s) given".formatted(keys(this::identity), rows)
        : rows;
  }

  /** Returns the condition that the row {@code target} has the key of the row {@code incoming}. */
  String found() {
    return Conditions.all(
        Stream.of(
                IntStream.range(0, key.size()).mapToObj(this::found),
                rules.indexWhere.stream(),
                Stream.of(scope.condition()))
            .flatMap(conditions -> conditions)
            .toList());
  }

  /** Returns the condition that no stored row has the key of the row {@code incoming}. */
  String absent() {
    return "NOT EXISTS (SELECT FROM %s AS target WHERE %s)".formatted(scope.table(), found());
  }

  /** Returns a query for the first key that has this fault. */
  String first(KeyFault fault) {
    return switch (fault) {
      case MISSING ->
          "SELECT * FROM (%s) incoming WHERE %s LIMIT 1".formatted(rows(key.size()), absent());
      case DUPLICATE ->
          "SELECT %s FROM (%s) incoming WHERE num_nulls(%s) = 0 GROUP BY %s HAVING count(*) > 1 LIMIT 1"
              .formatted(
                  keys(i -> "min(" + IncomingSql.name(i) + "::text)"),
                  rows(key.size()),
                  keys(IncomingSql::name),
                  keys(this::identity));
    };
  }

  /**
   * Returns a query for the position, from 0, of each key that finds rows, and how many it finds.
   */
  String matches() {
    return "SELECT eachbatch_position AS position, count(*) FROM (SELECT *, row_number() OVER () - 1 AS eachbatch_position FROM (%s) given) incoming JOIN %s AS target ON %s GROUP BY 1"
        .formatted(incoming.select(key.size()), scope.table(), found());
  }

  private String found(int i) {
    WrittenColumn column = incoming.columns().get(i);
    String value = "incoming." + IncomingSql.name(i);
    String equal = KeySql.compare(key.get(i).at("target." + key.get(i).sql()), Op.EQ, value);
    return bySpelling(i)
        ? equal
            + " AND "
            + Conditions.opaque(List.of(spelling(column.stored()) + " = " + spelling(value)))
        : column.lookalikes().finds(column.stored(), value, equal);
  }

  /** Returns an expression that is equal for two incoming keys that find the same row. */
  private String identity(int i) {
    KeyColumn column = key.get(i);
    String value = IncomingSql.name(i);
    if (bySpelling(i)) {
      return spelling(value);
    }
    // The subquery has no rows. It only gives the value the collation of the table's column.
    return column.canonical()
        ? value
        : KeySql.collated(
            column.at(
                "coalesce(%s, (SELECT %s FROM %s WHERE false))"
                    .formatted(value, column.sql(), scope.table())));
  }

  /** Whether a key column is read as a string, and equal values of it can differ in their text. */
  private boolean bySpelling(int i) {
    PgType type = key.get(i).type().scalar();
    return rules.bySpelling
        && !key.get(i).canonical()
        && !type.is(WrittenColumn.BY_VALUE)
        && !type.is("float4", "float8", "time", "timetz");
  }

  private static String spelling(String value) {
    return value + "::text COLLATE pg_catalog.\"C\"";
  }

  private String keys(IntFunction<String> each) {
    return IntStream.range(0, key.size()).mapToObj(each).collect(joining(", "));
  }
}
