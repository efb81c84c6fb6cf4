package dev.eachbatch.internal.postgres.sql;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Ordering;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.model.Table;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** Key columns as SQL, with the operators and the collation of their index. */
public final class KeySql {
  private KeySql() {}

  public static List<String> terms(List<KeyPredicate> terms) {
    return terms.stream().map(KeySql::term).toList();
  }

  /**
   * Returns one condition for a whole range. To scan an index quickly, use the range's {@link
   * Pieces} one by one.
   */
  public static String range(List<KeyColumn> columns, Range.Keys range) {
    return alternatives(Pieces.of(columns, range));
  }

  static String alternatives(List<List<KeyPredicate>> alternatives) {
    return Conditions.any(
        alternatives.stream().map(terms -> Conditions.all(terms(terms))).toList());
  }

  public static String orderBy(List<KeyColumn> columns) {
    return columns.stream().map(KeySql::sortItem).collect(joining(", ", " ORDER BY ", ""));
  }

  /** Returns a select list that names the columns k0, k1 and so on, as {@link #renamed} expects. */
  public static String select(List<KeyColumn> columns) {
    return IntStream.range(0, columns.size())
        .mapToObj(i -> columns.get(i).sql() + " AS k" + i)
        .collect(joining(", "));
  }

  public static List<KeyColumn> renamed(List<KeyColumn> columns, String prefix) {
    return IntStream.range(0, columns.size()).mapToObj(i -> columns.get(i).at(prefix + i)).toList();
  }

  /** Returns the terms that make the columns equal a boundary's values. */
  static List<KeyPredicate> equal(List<KeyColumn> columns, RangeEnd.Boundary boundary) {
    List<KeyPredicate> terms = new ArrayList<>();
    for (int i = 0; i < columns.size(); i++) {
      String value = boundary.values().get(i);
      terms.add(
          value == null
              ? KeyPredicate.of(columns.get(i), Op.IS_NULL)
              : KeyPredicate.of(columns.get(i), Op.EQ, value));
    }
    return terms;
  }

  static String term(KeyPredicate term) {
    KeyColumn column = term.column();
    List<String> values = term.values().stream().map(v -> Quote.value(v, column.type())).toList();
    return switch (term.op()) {
      case IS_NULL -> nullTest(column, true);
      case NOT_NULL -> nullTest(column, false);
      case SAME -> compare(column.at(values.get(0)), Op.EQ, values.get(1));
      case DIFFERENT -> "NOT " + compare(column.at(values.get(0)), Op.EQ, values.get(1));
      case EQ -> values.size() == 1 ? compare(column, Op.EQ, values.get(0)) : anyOf(term);
      case LT, LE, GE, GT -> compare(column, term.op(), values.get(0));
    };
  }

  static String anyOf(KeyPredicate term) {
    PgType type = term.column().type();
    String array =
        term.values().size() == 1
            ? "ARRAY[" + Quote.value(term.values().get(0), type) + "]"
            : Quote.array(term.values(), type.sql());
    return compare(term.column(), Op.EQ, "ANY (" + array + ")");
  }

  public static String compare(KeyColumn column, Op op, String value) {
    return collated(column) + " " + column.ordering().operator(op) + " " + value;
  }

  /**
   * Tests whether the value itself is NULL, as a btree does. Plain IS NULL would test a composite's
   * fields.
   */
  public static String nullTest(KeyColumn column, boolean isNull) {
    if (column.type().kind() == PgType.Kind.COMPOSITE) {
      return column.sql() + (isNull ? " IS NOT DISTINCT FROM NULL" : " IS DISTINCT FROM NULL");
    }
    return column.sql() + (isNull ? " IS NULL" : " IS NOT NULL");
  }

  public static String collated(KeyColumn column) {
    String collation = column.ordering().collation();
    return collation.isEmpty() ? column.sql() : column.sql() + " COLLATE " + collation;
  }

  private static String sortItem(KeyColumn column) {
    String direction =
        column.ordering().has(Ordering.Trait.DEFAULT)
            ? (column.descending() ? " DESC" : "")
            : " USING " + column.ordering().operator(column.descending() ? Op.GT : Op.LT);
    boolean implied =
        column.ordering().has(Ordering.Trait.DEFAULT) && column.nullsFirst() == column.descending();
    return collated(column)
        + direction
        + (implied ? "" : column.nullsFirst() ? " NULLS FIRST" : " NULLS LAST");
  }

  /**
   * Returns statements that fail if a key column was replaced, has another collation or now allows
   * NULL. Column numbers are compared only in the same table, since one that took its name may
   * number them otherwise.
   */
  public static List<String> unchanged(Table table, Key key) {
    if (!table.stored()) {
      return List.of();
    }
    List<String> changes =
        key.columnsIn(table).stream()
            .map(
                column ->
                    "attname = %s AND (attrelid = '%d' AND attnum <> %d OR attcollation <> '%d'%s)"
                        .formatted(
                            Quote.text(column.name()),
                            table.oid(),
                            column.origin().orElseThrow().number(),
                            column.origin().orElseThrow().collation(),
                            column.nullable() ? "" : " OR NOT attnotnull"))
            .toList();
    return List.of(
        "SELECT %s FROM pg_attribute WHERE attrelid = %s::regclass AND %s"
            .formatted(
                RaiseSql.error(
                    Kind.CHANGED,
                    Quote.text("the key column \""),
                    "attname",
                    Quote.text(
                        "\" has changed since the work was planned: it was replaced, has another collation or now allows NULL. Load the table again")),
                Quote.text(table.name()),
                Conditions.any(changes)));
  }
}
