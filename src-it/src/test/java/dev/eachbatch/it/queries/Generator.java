package dev.eachbatch.it.queries;

import static java.util.stream.Collectors.joining;

import java.util.ArrayList;
import java.util.Collections;
import java.util.EnumSet;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.Set;

/**
 * Makes random queries. Each operator takes rows with the columns of a {@link Table} and gives such
 * rows, so operators nest in any order.
 */
public final class Generator {
  private static final List<String> COLUMNS = List.of(Table.COLUMNS.split(", ", -1));

  /** A SELECT, and an ORDER BY under which only identical rows tie. */
  private record Rows(String sql, String totalOrder) {
    Rows(String sql) {
      this(sql, Table.COLUMNS);
    }

    /** Returns the column that is likeliest to have an index. */
    String key() {
      return totalOrder.split(",", -1)[0];
    }

    String as(String alias) {
      return "(" + sql + ") " + alias;
    }
  }

  private final Random random;
  private final Set<Table> tables = EnumSet.noneOf(Table.class);
  private Optional<String> cached = Optional.empty();
  private int names;

  private Generator(Random random) {
    this.random = random;
  }

  public static Query query(Random random) {
    return new Generator(random).query();
  }

  private Query query() {
    Rows rows = rows(pick(1, 1, 1, 2, 2, 3));
    String from = " FROM " + rows.as(name());
    int ending = random.nextInt(8);
    String sql =
        switch (ending) {
          case 0 -> top(rows).sql();
          case 1 -> "SELECT count(*), sum(v), max(id), sum(price)" + from;
          case 2 -> "SELECT tag, count(*), count(DISTINCT ref), avg(v)" + from + " GROUP BY tag";
          case 3 -> "SELECT DISTINCT " + someColumns() + from;
          case 4 -> "SELECT count(*) FROM (SELECT id%s LIMIT %d)".formatted(from, pick(5, 90, 900));
          default -> "SELECT " + someColumns() + from;
        };
    return new Query(sql, cached, ending == 0, tables);
  }

  private Rows rows(int depth) {
    if (depth <= 0) {
      return switch (random.nextInt(14)) {
        case 0, 1 -> top(table());
        case 2 -> aggregate(table());
        default -> table();
      };
    }
    Rows input = rows(depth - 1);
    return switch (random.nextInt(17)) {
      case 0, 1, 2 -> join(input, small());
      case 3 -> random.nextBoolean() ? join(small(), input) : whereSubquery(small(), input);
      case 4 -> join(input, rows(depth - 2));
      case 5, 6, 7, 8 -> whereSubquery(input, subject(depth));
      case 15 -> underUnion(input);
      case 9 -> selectSubquery(input, depth);
      case 10 -> setOperation(input, rows(depth - 2));
      case 11 -> twice(input);
      case 12 -> withTwice(input);
      case 13 -> cachedTwice(input);
      case 14 -> window(input);
      default -> random.nextBoolean() ? aggregate(input) : top(input);
    };
  }

  private Rows table() {
    Table table = pick(Table.values());
    tables.add(table);
    String name = pick("", "", Query.CATALOG) + table.sqlName();
    return new Rows(
        "SELECT * FROM " + name + (random.nextInt(5) < 2 ? " WHERE " + predicate(1) : ""),
        table.totalOrder());
  }

  /** Spark makes a runtime filter only from a join side that has a selective filter. */
  private Rows small() {
    return new Rows(
        "SELECT * FROM %s WHERE %s"
            .formatted(
                pick(Engines.FEW, Engines.SOME),
                pick("tag = 'x'", "tag = 'y'", "v < 20", "v > 30", "v <> 7", "v = 49")));
  }

  private String predicate(int depth) {
    if (depth > 0 && random.nextInt(3) == 0) {
      return pick("(%s AND %s)", "(%s OR %s)", "NOT (%s AND %s)")
          .formatted(predicate(depth - 1), predicate(depth - 1));
    }
    return switch (random.nextInt(9)) {
      case 0 -> pick("id", "ref") + pick(" < ", " >= ") + random.nextInt(140);
      case 1 -> pick("ref", "name", "v", "tag") + pick(" IS NULL", " IS NOT NULL", " IS NOT NULL");
      case 2 -> "name" + pick(" < '9'", " >= '4'", " LIKE '%a%b%'");
      case 3 -> "price" + pick(" < ", " > ") + random.nextInt(50) + ".5";
      case 4 -> pick("id", "ref", "v") + pick(" IN", " NOT IN") + " (2, 3, 5, 8, 13, 21, 34)";
      case 5, 6 -> "tag" + pick(" = ", " <> ", " <=> ") + pick("'x'", "'y'");
      default -> "v" + pick(" < ", " > ", " <> ") + (10 + random.nextInt(30));
    };
  }

  private Rows where(Rows input) {
    return new Rows(
        "SELECT * FROM %s WHERE %s".formatted(input.as(name()), predicate(1)), input.totalOrder());
  }

  private Rows join(Rows left, Rows right) {
    String a = name();
    String b = name();
    String kind = pick("INNER", "INNER", "INNER", "SEMI", "SEMI", "ANTI", "LEFT", "RIGHT", "FULL");
    boolean leftOnly = kind.equals("SEMI") || kind.equals("ANTI");
    return new Rows(
        "SELECT %s FROM %s %s JOIN %s ON %s"
            .formatted(
                COLUMNS.stream()
                    .map(column -> (leftOnly ? a : pick(a, a, b)) + "." + column)
                    .collect(joining(", ")),
                left.as(a),
                kind,
                right.as(b),
                match(left, a, b) + pick("", "", "", " AND %s.v <= %s.v".formatted(a, b))));
  }

  /**
   * Builds a join condition, mostly on the outer rows' indexed column, which a runtime filter
   * needs. An expression on the inner side makes Spark copy the outer plan when it decorrelates a
   * subquery.
   */
  private String match(Rows rows, String outer, String inner) {
    String column = random.nextInt(4) == 0 ? pick("id", "ref", "name") : rows.key();
    String value =
        column.equals("name")
            ? pick("%s.name", "lower(%s.name)", "lower(%s.name)")
            : pick("%s.id", "%s.ref", "%s.id + 1", "%s.ref + 1", "%s.id * 2");
    return outer + "." + column + " = " + value.formatted(inner);
  }

  private Rows whereSubquery(Rows input, Rows subject) {
    String outer = name();
    String inner = name();
    String from = " FROM " + subject.as(inner);
    String correlated = from + " WHERE " + match(input, outer, inner);
    String not = pick("", "NOT ");
    String condition =
        switch (random.nextInt(10)) {
          case 0, 1 -> "id %sIN (SELECT %s%s)".formatted(not, pick("id", "ref"), from);
          case 2 -> "name %sIN (SELECT name%s)".formatted(not, from);
          case 3 -> "id %s (SELECT max(ref)%s)".formatted(pick("<", "=", ">"), from);
          case 4 -> "(SELECT count(*)%s) %s 0".formatted(correlated, pick("=", ">"));
          case 5 -> "%sEXISTS (SELECT 1%s)".formatted(not, correlated);
          case 6, 7 -> "v %sIN (SELECT max(v)%s GROUP BY tag)".formatted(not, correlated);
          default ->
              "%sEXISTS (SELECT 1%s GROUP BY tag HAVING count(*) > 0)".formatted(not, correlated);
        };
    return new Rows(
        "SELECT * FROM %s WHERE %s%s"
            .formatted(input.as(outer), condition, pick("", "", "", " OR " + predicate(0))),
        input.totalOrder());
  }

  /** Spark pushes a semi join through a UNION ALL, and so copies the plan of its right side. */
  private Rows underUnion(Rows input) {
    String column = input.key();
    return new Rows(
        "SELECT * FROM (%s UNION ALL %s) %s WHERE %s IN (SELECT %s FROM %s)"
            .formatted(small().sql(), small().sql(), name(), column, column, input.as(name())));
  }

  private Rows selectSubquery(Rows input, int depth) {
    String outer = name();
    String inner = name();
    return new Rows(
        "SELECT id, ref, name, int((SELECT %s FROM %s%s)) AS v, tag, price FROM %s"
            .formatted(
                pick("count(*)", "max(v)"),
                subject(depth).as(inner),
                random.nextInt(4) == 0 ? "" : " WHERE " + match(input, outer, inner),
                input.as(outer)));
  }

  /** Returns the rows that a subquery reads. */
  private Rows subject(int depth) {
    return random.nextInt(4) == 0 ? rows(depth - 2) : small();
  }

  private Rows setOperation(Rows left, Rows right) {
    return new Rows(
        "(%s) %s (%s)"
            .formatted(
                left.sql(),
                pick("UNION ALL", "UNION ALL", "UNION ALL", "UNION", "EXCEPT", "INTERSECT ALL"),
                right.sql()));
  }

  /** Uses the same rows twice, so that one use may be narrowed while the other must not be. */
  private Rows twice(Rows input) {
    Rows other =
        switch (random.nextInt(4)) {
          case 0 -> input;
          case 1 -> where(input);
          default -> join(input, small());
        };
    return random.nextBoolean() ? join(input, other) : setOperation(input, other);
  }

  private Rows withTwice(Rows input) {
    String name = name();
    return new Rows(
        "WITH %s AS (%s) %s"
            .formatted(name, input.sql(), twice(new Rows("SELECT * FROM " + name)).sql()));
  }

  private Rows cachedTwice(Rows input) {
    if (cached.isPresent()) {
      return where(input);
    }
    cached = Optional.of(input.sql());
    return twice(new Rows("SELECT * FROM " + Query.CACHED));
  }

  /** Each window function gives tied rows the same value, so their order does not matter. */
  private Rows window(Rows input) {
    return new Rows(
        "SELECT id, ref, name, int(%s OVER (PARTITION BY %s ORDER BY %s) %% 50) AS v, tag, price FROM %s"
            .formatted(
                pick("rank()", "dense_rank()", "sum(v)", "count(*)"),
                pick("id", "ref", "tag"),
                pick("id", "v DESC", "name"),
                input.as(name())));
  }

  private Rows aggregate(Rows input) {
    String group = pick("id", "ref", "v");
    return new Rows(
        "SELECT %s AS id, int(count(*) %% 150) AS ref, %s AS name, int(sum(v) %% 50) AS v, tag, max(price) AS price FROM %s GROUP BY %s, tag"
            .formatted(group, pick("min(name)", "string(NULL)"), input.as(name()), group));
  }

  private Rows top(Rows input) {
    String order =
        random.nextInt(3) == 0
            ? input.totalOrder().replace(",", " DESC,") + " DESC"
            : input.totalOrder();
    return new Rows(
        "SELECT * FROM %s ORDER BY %s LIMIT %d"
            .formatted(input.as(name()), order, pick(7, 60, 170)),
        input.totalOrder());
  }

  private String someColumns() {
    List<String> columns = new ArrayList<>(COLUMNS);
    Collections.shuffle(columns, random);
    return String.join(", ", columns.subList(0, 1 + random.nextInt(columns.size())));
  }

  private String name() {
    return "r" + names++;
  }

  @SafeVarargs
  private <T> T pick(T... choices) {
    return choices[random.nextInt(choices.length)];
  }
}
