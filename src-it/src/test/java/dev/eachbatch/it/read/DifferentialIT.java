package dev.eachbatch.it.read;

import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Seeds;
import dev.eachbatch.it.fixture.Sparks;
import java.sql.SQLException;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** Random queries over edge values give the same rows with pushdown on and off. */
class DifferentialIT {
  /** An indexed column, with its stored values and further Spark literals to compare it with. */
  private record Col(
      String name, String type, String literal, List<String> stored, List<String> others) {
    Col(String name, String type, String literal, String stored, String others) {
      this(name, type, literal, List.of(stored.split("\\|", -1)), List.of(others.split("\\|", -1)));
    }

    boolean text() {
      return literal.equals("'%s'");
    }
  }

  private static final String STRINGS = "a|A|ab|a |B|b|Zebra||é|€|\uFFFD|😀|50%|a_b|a\\b|o'c";
  private static final String TIMES =
      "2030-03-31 01:59:59|2030-03-31 02:30:00|2030-03-31 03:10:00|2030-10-27 02:30:00|2030-10-27 00:30:00|2030-10-27 01:30:00|2030-03-31 01:15:00|2024-01-01 00:00:00.000001|1500-01-01 00:00:00|9999-12-31 23:59:59.999|0001-01-01 00:00:00";
  private static final List<Col> COLUMNS =
      List.of(
          new Col("i2", "smallint", "%s", "-32768|32767|0|1|5", "40000|-1|1.5"),
          new Col("i4", "int", "%s", "-2147483648|2147483647|0|1|2", "3000000000|-1"),
          new Col(
              "i8",
              "bigint",
              "%s",
              "4611686018427387904|-4611686018427387904|0|1|2",
              "9223372036854775807|-9223372036854775808"),
          new Col(
              "f4", "real", "float('%s')", "0|-0|0.1|NaN|Infinity|-Infinity|1e-45|3.4e38", "0.2"),
          new Col(
              "f8",
              "float8",
              "double('%s')",
              "0|-0|0.1|NaN|Infinity|-Infinity|5e-324|1e308",
              "0.2"),
          new Col("flag", "boolean", "%s", "true|false", "true"),
          new Col(
              "price",
              "numeric(12,2)",
              "try_cast('%s' AS decimal(12,2))",
              "0|9999999999.99|-9999999999.99|9999999999.98|1.5|NaN",
              "5"),
          new Col(
              "bare",
              "numeric",
              "try_cast('%s' AS decimal(38,18))",
              "0.3333333333333333333333|0.3333333333333333326|1|1.00|1e25|NaN|-Infinity|5e-19|-5e-19|4e-19",
              "0.333333333333333333|0"),
          new Col("icu", "text COLLATE \"en-x-icu\"", "'%s'", STRINGS, "c|%|_"),
          new Col("bytewise", "varchar(9) COLLATE \"C\"", "'%s'", STRINGS, "c|%|\\"),
          new Col("loose", "text COLLATE caseless", "'%s'", STRINGS, "AB"),
          new Col("ci", "extensions.citext", "'%s'", STRINGS, "AB"),
          new Col("padded", "char(5) COLLATE \"C\"", "'%s'", STRINGS + "|a\t", "a    |ab "),
          new Col("level", "tier", "'%s'", "low|mid|high", "gone|LOW|m"),
          new Col(
              "uid",
              "uuid",
              "'%s'",
              "00000000-0000-0000-0000-0000000000ab|f0000000-0000-0000-0000-000000000000",
              "x|00000000-0000-0000-0000-0000000000AB|0|f"),
          new Col("address", "inet", "'%s'", "10.0.0.1|9.0.0.0/8|::1", "10.0.0.1/32|x"),
          new Col("doc", "jsonb", "'%s'", "1|1.0|{\"a\": 1}|null", "{\"a\":1}"),
          new Col("span", "interval", "'%s'", "1 day|24:00:00|1 mon", "x"),
          new Col("both_null", "pair", "'%s'", "(,)|(1,)|(1,2)", "x"),
          new Col(
              "bin", "bytea", "unhex(substr('%s', 3))", "\\x|\\x00|\\x7f|\\x80|\\xff00", "\\xff"),
          new Col(
              "day",
              "date",
              "try_cast('%s' AS date)",
              "infinity|-infinity|9999-12-31|0001-01-01|10000-01-01|0044-03-15 BC|1582-10-10|2024-02-29",
              "2024-03-01|-5000-01-01"),
          new Col(
              "instant",
              "timestamptz",
              "try_cast('%s' AS timestamp)",
              "infinity|-infinity|294276-01-01|10000-01-01 00:00:00|" + TIMES,
              "2024-01-01"),
          new Col(
              "wall",
              "timestamp",
              "try_cast('%s' AS timestamp)",
              "infinity|-infinity|294276-01-01|" + TIMES,
              "2024-01-01|2023-12-31 23:00:00.000001"),
          new Col(
              "clock",
              "time",
              "timestamp'1970-01-01 %s'",
              "00:00:00|12:00:00.000001",
              "11:00:00.000001"));

  private static Schema db;

  @BeforeAll
  static void fill() {
    db = new Schema();
    db.extension("citext");
    db.run(
        """
        SET TimeZone = 'UTC';
        CREATE TYPE tier AS ENUM ('low', 'mid', 'high');
        CREATE TYPE pair AS (a int, b int);
        CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE t AS SELECT generate_series(1, 120) AS n;
        ALTER TABLE t ADD PRIMARY KEY (n)""");
    Random random = new Random(1);
    for (Col column : COLUMNS) {
      StringBuilder sql =
          new StringBuilder(
              "ALTER TABLE t ADD %s %s; CREATE INDEX ON t (%s, n);"
                  .formatted(column.name(), column.type(), column.name()));
      for (int n = 1; n <= 120; n++) {
        if (random.nextInt(6) > 0) {
          sql.append(
              "UPDATE t SET %s = $v$%s$v$ WHERE n = %d;"
                  .formatted(column.name(), pick(random, column.stored()), n));
        }
      }
      db.run(sql.toString());
    }
    // This makes a sum of bigints overflow within a batch or two, but not over the whole table.
    db.run("UPDATE t SET i8 = 0 WHERE abs(i8) > 2 AND n > 1", "VACUUM ANALYZE t");
    // By default, a value that Spark cannot hold is not NULL and sorts beyond every other. So a
    // query that does not fail must answer as if an extreme value that Spark can hold stood in its
    // place.
    db.run(
        """
        CREATE TABLE stand_ins AS TABLE t;
        ALTER TABLE stand_ins ALTER price TYPE numeric(13,2);
        UPDATE stand_ins SET price = 9e10 WHERE price = 'NaN';
        UPDATE stand_ins SET bare = least(greatest(bare, -9e19), 9e19) WHERE bare IS NOT NULL;
        UPDATE stand_ins SET instant = '200000-01-01' WHERE instant = '294276-01-01';
        UPDATE stand_ins SET wall = '200000-01-01' WHERE wall = '294276-01-01'""");
    for (boolean ntz : List.of(false, true)) {
      for (String table : List.of("t", "stand_ins")) {
        Dataset<Row> all =
            db.read(
                "dbtable=" + table,
                "onUnrepresentable=" + (table.equals("t") ? "null" : "fail"),
                rounding(table, ntz),
                "preferTimestampNTZ=" + ntz,
                "pushDownPredicate=false",
                "pushDownAggregate=false",
                "pushDownLimit=false");
        all.localCheckpoint().createOrReplaceTempView("unpushed_" + table + "_" + ntz);
      }
    }
  }

  @AfterAll
  static void drop() throws SQLException {
    db.close();
  }

  @Test
  void sameRows() {
    for (long seed : Seeds.of(19991231, 200)) {
      assertThat(answers(seed, "onUnrepresentable=null", "t")).as("seed %d", seed).isTrue();
    }
  }

  @Test
  void byDefaultTheSameRowsOrARefusal() {
    int answered = 0;
    int refused = 0;
    for (long seed : Seeds.of(20000101, 100)) {
      if (answers(seed, "onUnrepresentable=", "stand_ins")) {
        answered++;
      } else {
        refused++;
      }
    }
    System.out.printf("%d queries answered, %d refused%n", answered, refused);
    if (!Seeds.replaying()) {
      assertThat(100.0 * answered / (answered + refused))
          .as("percentage answered")
          .isBetween(50.0, 95.0);
    }
  }

  /** Checks one query's answer. Returns false if the query met a value that Spark cannot hold. */
  private static boolean answers(long seed, String onUnrepresentable, String oracle) {
    Random random = new Random(seed);
    Col focus = pick(random, COLUMNS);
    boolean ntz = random.nextBoolean();
    String where = random.nextInt(5) == 0 ? "" : " WHERE " + predicate(random, focus, 2);
    String query =
        switch (random.nextInt(8)) {
          case 0 ->
              "SELECT count(*), " + aggregates(random) + " FROM %s" + where.replace("%", "%%");
          case 1 ->
              "SELECT "
                  + shown(focus, focus.name())
                  + ", "
                  + aggregates(random)
                  + " FROM %s"
                  + where.replace("%", "%%")
                  + " GROUP BY "
                  + focus.name();
          case 2 ->
              "SELECT "
                  + shown(focus, focus.name())
                  + " FROM (SELECT DISTINCT "
                  + focus.name()
                  + " FROM %s"
                  + where.replace("%", "%%")
                  + ")";
          case 3 ->
              "SELECT "
                  + shown(focus, "min(" + focus.name() + ")")
                  + ", "
                  + shown(focus, "max(" + focus.name() + ")")
                  + " FROM %s"
                  + where.replace("%", "%%");
          case 4 ->
              "SELECT n FROM %s"
                  + where.replace("%", "%%")
                  + " ORDER BY "
                  + focus.name()
                  + pick(random, List.of(" NULLS LAST, n", " DESC NULLS FIRST, n DESC", ", n"))
                  + " LIMIT "
                  + (1 + random.nextInt(60));
          default -> "SELECT n FROM %s" + where.replace("%", "%%");
        };
    String key = random.nextBoolean() ? "key=" + focus.name() + ", n" : "key=";
    String[] options = {
      key,
      onUnrepresentable,
      rounding(oracle, ntz),
      "preferTimestampNTZ=" + ntz,
      "numPartitions=2",
      "batchRows=" + pick(random, List.of(15, 50))
    };
    String story =
        "%s with %s. Replay it with -Dseed=%d"
            .formatted(query.formatted("t"), List.of(options), seed);
    List<String> pushed;
    try {
      pushed = lines(db.sql(query.formatted("t"), options));
    } catch (Exception e) {
      if (Sparks.isUnrepresentable(e)) {
        return false;
      }
      throw new AssertionError(story, e);
    }
    assertThat(pushed)
        .as("%s", story)
        .containsExactlyInAnyOrderElementsOf(
            lines(spark().sql(query.formatted("unpushed_" + oracle + "_" + ntz))));
    return true;
  }

  /**
   * Rounds against stand-ins, which cannot imitate too many places, and in half the other cases.
   */
  private static String rounding(String oracle, boolean ntz) {
    return oracle.equals("t") && ntz ? "customSchema=" : "customSchema=bare DECIMAL(38,18)";
  }

  private static String predicate(Random random, Col focus, int depth) {
    if (depth > 0 && random.nextInt(5) < 2) {
      String left = predicate(random, focus, depth - 1);
      String right =
          predicate(random, random.nextBoolean() ? focus : pick(random, COLUMNS), depth - 1);
      return pick(random, List.of("(%s AND %s)", "(%s OR %s)", "NOT (%s AND %s)", "NOT (%s OR %s)"))
          .formatted(left, right);
    }
    String name = focus.name();
    return switch (random.nextInt(focus.text() ? 10 : 8)) {
      case 0 -> name + pick(random, List.of(" IS NULL", " IS NOT NULL"));
      case 1 ->
          Stream.generate(() -> literal(random, focus))
              .limit(pick(random, List.of(2, 3, 14)))
              .collect(
                  joining(
                      ", ",
                      name + pick(random, List.of(" IN (", " NOT IN (", " IN (NULL, ")),
                      ")"));
      case 2 ->
          name
              + pick(random, List.of(" < ", " = ", " <=> "))
              + pick(
                      random,
                      COLUMNS.stream()
                          .filter(
                              other ->
                                  other.literal().equals(focus.literal())
                                      && other.name().equals("flag") == name.equals("flag"))
                          .toList())
                  .name();
      case 8, 9 ->
          pick(random, List.of("startswith", "endswith", "contains"))
              + "("
              + name
              + ", "
              + literal(random, focus)
              + ")";
      default ->
          name
              + pick(random, List.of(" = ", " = ", " < ", " <= ", " > ", " >= ", " <> ", " <=> "))
              + literal(random, focus);
    };
  }

  private static String aggregates(Random random) {
    Col any = pick(random, COLUMNS);
    String number = pick(random, List.of("i2", "i4", "i8", "price", "bare"));
    return pick(
        random,
        List.of(
            "count("
                + any.name()
                + "), "
                + shown(any, "min(" + any.name() + ")")
                + ", "
                + shown(any, "max(" + any.name() + ")"),
            "sum(" + number + "), count(" + any.name() + ")",
            "avg(" + pick(random, List.of("i2", "i4", "price", "bare")) + "), sum(price), max(n)"));
  }

  /** Whether 0.0 or -0.0 stands for both depends on the order of the rows, even within Spark. */
  private static String shown(Col column, String value) {
    return column.name().matches("f\\d")
        ? value + " + 0"
        : column.name().equals("bin") ? "hex(" + value + ")" : value;
  }

  private static String literal(Random random, Col column) {
    String value = pick(random, random.nextInt(4) == 0 ? column.others() : column.stored());
    String literal = column.literal().formatted(value.replace("\\", "\\\\").replace("'", "\\'"));
    return column.name().equals("wall") && random.nextBoolean()
        ? literal.replace("timestamp", "timestamp_ntz")
        : literal;
  }

  private static <T> T pick(Random random, List<T> choices) {
    return choices.get(random.nextInt(choices.size()));
  }
}
