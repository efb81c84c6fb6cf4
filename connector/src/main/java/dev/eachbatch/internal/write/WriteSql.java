package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.TransactionSql;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * The statements that write a batch of rows. Each parameter is an array that holds one column of
 * them. Staged rows need none.
 *
 * @param values the columns that are written, those of the key first
 * @param defaults those that get their default, whatever is sent for them
 * @param staged the FROM and WHERE that give the rows of a staging table; or empty
 */
public record WriteSql(
    String table,
    List<Value> values,
    Set<Column> defaults,
    List<KeyColumn> key,
    Rules rules,
    String staged) {
  /** The types whose own equality is the one that we want. */
  private static final String[] BY_VALUE = {
    "bool", "int2", "int4", "int8", "numeric", "uuid", "date", "timestamp", "timestamptz", "bytea"
  };

  /**
   * One column.
   *
   * @param via the type that it is sent as, which PostgreSQL converts to the column's
   * @param modifier of the type that it is sent as, such as the length of a varchar; or -1
   */
  public record Value(
      Column column,
      Lookalikes lookalikes,
      Optional<PgType> via,
      int modifier,
      Generated generated) {
    PgType sent() {
      return via.orElse(column.type());
    }

    /** What was sent, as the column's type. */
    String parsed(String sent) {
      return via.isPresent() ? sent + "::" + column.type().sql() : sent;
    }

    String stored() {
      return "target." + Quote.name(column.name());
    }

    String assigned(String incoming) {
      return lookalikes.assigned(stored(), incoming);
    }
  }

  /** Whether PostgreSQL gives a column its values. */
  public enum Generated {
    NO,
    /** An insert may override them, and an update may not. */
    IDENTITY,
    /** From other columns. It is sent only as a key. */
    COMPUTED
  }

  /**
   * How rows are matched.
   *
   * @param spelled whether a string finds only its own spelling, and not all that its index calls
   *     equal
   * @param anyDuplicate whether to take one of the rows whose keys only PostgreSQL knows to be
   *     equal
   * @param onConflict whether an insert passes over conflicts, or an upsert meets the rows that are
   *     inserted meanwhile
   * @param indexWhere a condition of the rows that the key finds; or empty
   * @param updateWhere one of {@code old} and {@code new}, without which a row is left alone; or
   *     empty
   * @param routed whether {@link RouteSql} confines each statement to a few partitions
   */
  record Rules(
      boolean spelled,
      boolean anyDuplicate,
      boolean onConflict,
      String indexWhere,
      String updateWhere,
      boolean routed) {}

  /** The same, for the rows of a staging table. */
  WriteSql from(String rows) {
    return new WriteSql(table, values, defaults, key, rules, rows);
  }

  /** Whether an update has a column to set. */
  boolean assigns() {
    return assignable().findAny().isPresent();
  }

  String statement(Operation operation) {
    return switch (operation) {
      case INSERT -> insert();
      case UPDATE -> update();
      case UPSERT -> upsert();
      case DELETE -> delete();
    };
  }

  private String insert() {
    return insertIf("true");
  }

  /**
   * Likewise, in place of all that a FROM item has. In one statement, a foreign key that refers to
   * a row is content if that comes back.
   */
  String insertInPlaceOf(String rows) {
    return "WITH gone AS (DELETE FROM %s RETURNING 1) %s"
        .formatted(rows, insertIf("(SELECT count(*) FROM gone) >= 0"));
  }

  private String insertIf(String condition) {
    return "INSERT INTO %s%s FROM (%s) incoming WHERE %s%s"
        .formatted(
            table,
            inserted(),
            incoming(values.size()),
            condition,
            rules.onConflict ? " ON CONFLICT DO NOTHING" : "");
  }

  /**
   * The statements that fail if the staged rows may hold a lookalike of a value that they replace.
   */
  List<String> overwriteChecks(String rows) {
    return IntStream.range(0, values.size())
        .boxed()
        .flatMap(i -> values.get(i).lookalikes().overwriteChecks(rows, parsed(i), staged).stream())
        .toList();
  }

  /** The same in half the server's time, or less. It takes rows in place of parameters. */
  String copy(boolean binary) {
    return "COPY %s (%s) FROM STDIN%s"
        .formatted(table, names(values), binary ? " (FORMAT binary)" : "");
  }

  /** A query with the columns that are written, and no rows. */
  String describe() {
    return CatalogSql.describe(names(values), "ONLY " + table, "target");
  }

  private String update() {
    return "WITH incoming AS (%s) %s".formatted(incoming(values.size()), updating());
  }

  /**
   * ON CONFLICT alone would check the NOT NULL of columns that are not written, draw from sequences
   * and lock unchanged rows, all for rows that exist. Here it only meets those inserted meanwhile.
   */
  private String upsert() {
    String conflict =
        " ON CONFLICT (%s)%s DO %s"
            .formatted(
                names(values.subList(0, key.size())),
                rules.indexWhere.isEmpty() ? "" : " WHERE " + rules.indexWhere,
                assigns()
                    ? "UPDATE SET "
                        + assignments(this::excluded)
                        + " WHERE "
                        + changed(this::excluded)
                    : "NOTHING");
    String insert =
        "INSERT INTO %s AS target%s FROM incoming WHERE %s%s"
            .formatted(table, inserted(), absent(), rules.onConflict ? conflict : "");
    return assigns()
        ? "WITH incoming AS (%s), updated AS (%s RETURNING 1), inserted AS (%s RETURNING 1) SELECT (SELECT count(*) FROM updated) + (SELECT count(*) FROM inserted)"
            .formatted(incoming(values.size()), updating(), insert)
        : "WITH incoming AS (%s) %s".formatted(incoming(values.size()), insert);
  }

  /** This and the two checks take only the key's parameters. */
  private String delete() {
    return "DELETE FROM %s AS target USING (%s) incoming WHERE %s"
        .formatted(table, incoming(key.size()), found());
  }

  /**
   * Locks the rows that {@link #update} or {@link #upsert} would change; with only the key, those
   * of {@link #delete}.
   */
  String lock() {
    return TransactionSql.silently(
        "SELECT FROM (%s) incoming JOIN %s AS target ON %s%s FOR NO KEY UPDATE OF target"
            .formatted(
                incoming(values.size()),
                table,
                found(),
                !assigns() ? "" : " AND " + changed(i -> "incoming.c" + i)));
  }

  /** For each column, a query of its parameter alone that fails if the value does not fit. */
  List<String> probes() {
    return values.stream()
        .map(
            value ->
                "SELECT num_nulls(array_in(?::text::cstring, %s::regtype, %d))"
                    .formatted(Quote.text(value.sent().sql()), value.modifier()))
        .toList();
  }

  /** Returns a key that no row has. */
  String missing() {
    return "SELECT * FROM (%s) incoming WHERE %s LIMIT 1".formatted(incoming(key.size()), absent());
  }

  /** Returns a key that comes twice. */
  String duplicate() {
    return "SELECT %s FROM (%s) incoming WHERE num_nulls(%s) = 0 GROUP BY %s HAVING count(*) > 1 LIMIT 1"
        .formatted(
            keys(i -> "min(c" + i + "::text)"),
            incoming(key.size()),
            keys(i -> "c" + i),
            keys(this::identity));
  }

  /** The list of columns and the select list of an INSERT, without those that get their default. */
  private String inserted() {
    List<Integer> given =
        IntStream.range(0, values.size())
            .filter(i -> !isDefault(i) && values.get(i).generated() != Generated.COMPUTED)
            .boxed()
            .toList();
    return given.isEmpty()
        ? " SELECT"
        : " (%s) OVERRIDING SYSTEM VALUE SELECT %s"
            .formatted(
                names(given.stream().map(values::get).toList()),
                given.stream().map(i -> "c" + i).collect(joining(", ")));
  }

  private boolean isDefault(int i) {
    return defaults.contains(values.get(i).column());
  }

  private String updating() {
    IntFunction<String> incoming = i -> "incoming.c" + i;
    return "UPDATE %s AS target SET %s FROM incoming WHERE %s AND %s"
        .formatted(table, assignments(incoming), found(), changed(incoming));
  }

  private String incoming(int columns) {
    String rows =
        IntStream.range(0, columns)
            .mapToObj(i -> parsed(i) + " AS c" + i)
            .collect(joining(", ", "SELECT ", staged));
    return rules.anyDuplicate
        ? "SELECT DISTINCT ON (%s) * FROM (%s) given".formatted(keys(this::identity), rows)
        : rows;
  }

  private String parsed(int i) {
    Value value = values.get(i);
    return value.parsed(staged.isEmpty() ? Quote.unnest("?", value.sent()) : "c" + i);
  }

  private IntStream assignable() {
    return IntStream.range(key.size(), values.size())
        .filter(i -> values.get(i).generated() == Generated.NO);
  }

  private String keys(IntFunction<String> each) {
    return IntStream.range(0, key.size()).mapToObj(each).collect(joining(", "));
  }

  /** What is equal in two incoming keys that find the same row. */
  private String identity(int i) {
    KeyColumn column = key.get(i);
    if (bySpelling(i)) {
      return spelling("c" + i);
    }
    // The subquery only lends its column's collation.
    return column.canonical()
        ? "c" + i
        : KeySql.collated(
            column.at(
                "coalesce(c%d, (SELECT %s FROM %s WHERE false))"
                    .formatted(i, column.sql(), table)));
  }

  /** True of the types that are read as strings, where equal values can differ in their text. */
  private boolean bySpelling(int i) {
    PgType type = key.get(i).type().scalar();
    return rules.spelled
        && !key.get(i).canonical()
        && !type.is(BY_VALUE)
        && !type.is("float4", "float8", "time", "timetz");
  }

  private static String spelling(String value) {
    return value + "::text COLLATE pg_catalog.\"C\"";
  }

  private String found() {
    return Conditions.all(
        Stream.concat(
                IntStream.range(0, key.size()).mapToObj(this::found),
                Stream.of(rules.indexWhere, rules.routed ? RouteSql.PLACE : "")
                    .filter(sql -> !sql.isEmpty()))
            .toList());
  }

  private String found(int i) {
    String incoming = "incoming.c" + i;
    String equal = KeySql.compare(key.get(i).at("target." + key.get(i).sql()), Op.EQ, incoming);
    if (bySpelling(i)) {
      return equal
          + " AND "
          + Conditions.opaque(List.of(spelling(stored(i)) + " = " + spelling(incoming)));
    }
    return values.get(i).lookalikes().finds(stored(i), incoming, equal);
  }

  private String absent() {
    return "NOT EXISTS (SELECT FROM %s AS target WHERE %s)".formatted(table, found());
  }

  private String assignments(IntFunction<String> incoming) {
    return assignable()
        .mapToObj(
            i -> Quote.name(values.get(i).column().name()) + " = " + assigned(i, incoming.apply(i)))
        .collect(joining(", "));
  }

  private String assigned(int i, String incoming) {
    return isDefault(i) ? "DEFAULT" : values.get(i).assigned(incoming);
  }

  private String changed(IntFunction<String> incoming) {
    String differs =
        Conditions.any(
            assignable()
                .mapToObj(i -> isDefault(i) ? "true" : differs(i, incoming.apply(i)))
                .toList());
    return rules.updateWhere.isEmpty()
        ? differs
        : "%s AND EXISTS (SELECT FROM (SELECT target.*) old, (SELECT %s) new WHERE %s)"
            .formatted(
                differs,
                IntStream.range(0, values.size())
                    .mapToObj(
                        i -> incoming.apply(i) + " AS " + Quote.name(values.get(i).column().name()))
                    .collect(joining(", ")),
                rules.updateWhere);
  }

  /** Most types are compared as text: json has no equality, citext and interval a loose one. */
  private String differs(int i, String incoming) {
    Column column = values.get(i).column();
    PgType scalar = column.type().scalar();
    String differs;
    if (column.type().is("numeric") && column.typmod() >= 0) {
      differs =
          "%s IS DISTINCT FROM round(%s, %d)"
              .formatted(stored(i), incoming, Column.scale(column.typmod()));
    } else if (scalar.is(BY_VALUE)) {
      differs = stored(i) + " IS DISTINCT FROM " + incoming;
    } else {
      String cast = scalar.is("bpchar") ? "" : "::text";
      differs =
          "%s%s COLLATE pg_catalog.\"C\" IS DISTINCT FROM %s%s"
              .formatted(stored(i), cast, incoming, cast);
    }
    Lookalikes lookalikes = values.get(i).lookalikes();
    return lookalikes.kinds().isEmpty()
        ? differs
        : differs + " AND (" + lookalikes.same(stored(i), incoming) + ") IS NOT TRUE";
  }

  private String stored(int i) {
    return values.get(i).stored();
  }

  private String excluded(int i) {
    return "excluded." + Quote.name(values.get(i).column().name());
  }

  private static String names(List<Value> values) {
    return values.stream().map(value -> Quote.name(value.column().name())).collect(joining(", "));
  }
}
