package dev.eachbatch.it.plan;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Batch;
import dev.eachbatch.it.fixture.Schema;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.ShrinkingMode;
import net.jqwik.api.constraints.IntRange;

/** Random tables, keys and batch sizes. */
class EveryRowOnceIT {
  /**
   * A column type, what its index says of it, and awkward values; some equal, though spelt apart.
   */
  private record Kind(String type, String indexed, List<String> values) {
    Kind(String type, String indexed, String... values) {
      this(type, indexed, List.of(values));
    }
  }

  private static final List<Kind> KINDS =
      List.of(
          new Kind("bigint", "%s", "-9223372036854775808", "9223372036854775807", "0", "-1", "7"),
          new Kind("smallint", "(%s / 2)", "-32768", "32767", "0", "1", "2", "3"),
          new Kind("numeric", "%s", "1", "1.0", "1.00", "NaN", "Infinity", "-1e-30", "2"),
          new Kind(
              "float8",
              "%s",
              "0",
              "-0",
              "NaN",
              "-Infinity",
              "0.1",
              "0.10000000000000002",
              "5e-324"),
          new Kind("real", "%s", "0.1", "0.100000009", "3.4028235e38", "-0", "0"),
          new Kind(
              "text COLLATE \"en-x-icu\"",
              "%s",
              "a",
              "A",
              "b",
              "",
              "o'c",
              "back\\",
              "\\'",
              "한",
              "?",
              "{fn x}"),
          new Kind("text COLLATE \"en-x-icu\"", "%s COLLATE \"C\"", "a", "B", "c", "D", "é"),
          new Kind(
              "varchar(9) COLLATE \"en-x-icu\"", "%s varchar_pattern_ops", "a", "B", "c", "D", "é"),
          new Kind("text COLLATE caseless", "%s", "a", "A", "b", "B", "c"),
          new Kind("text", "lower(%s)", "a", "A", "b", "B", "c"),
          new Kind("char(3)", "%s", "a", "ab", "abc", "ab ", ""),
          new Kind("extensions.citext", "%s", "a", "A", "B", "b", "c", "D"),
          new Kind(
              "uuid",
              "%s",
              "00000000-0000-0000-0000-000000000000",
              "ffffffff-ffff-ffff-ffff-ffffffffffff",
              "80000000-0000-0000-0000-000000000000"),
          new Kind("tier", "%s", "low", "mid", "high"),
          new Kind("tier_domain", "%s", "low", "mid", "high"),
          new Kind("positive", "%s", "1", "2", "3"),
          new Kind(
              "timestamptz",
              "%s",
              "infinity",
              "-infinity",
              "2030-10-27 00:30:00.000001+00",
              "2030-10-27 01:30+00",
              "0044-03-15 BC"),
          new Kind(
              "timestamp",
              "%s",
              "2030-03-31 02:30",
              "2030-03-31 03:30",
              "2030-03-31 02:30:00.000001"),
          new Kind("date", "%s", "infinity", "4713-01-01 BC", "2024-02-03", "2024-03-02"),
          new Kind("interval", "%s", "1 day", "24 hours", "-1 day +2 hours", "1 mon", "30 days"),
          new Kind("bytea", "%s", "\\x", "\\x00", "\\x5c27", "\\xff"),
          new Kind("bit(3)", "%s", "000", "011", "101", "100"),
          new Kind("boolean", "%s", "t", "f"),
          new Kind("inet", "%s", "10.0.0.1", "10.0.0.1/8", "::1"),
          new Kind("int[]", "%s", "{}", "{1}", "{1,NULL}", "{1,2}"),
          new Kind("jsonb", "%s", "1", "1.0", "{\"a\": \"?\"}", "[]", "null"),
          new Kind("pair", "%s", "(1,2)", "(1,)", "(,)", "(,2)"));

  private static final List<String> ORDERS =
      List.of("", " DESC", " NULLS FIRST", " DESC NULLS LAST");
  private static final List<String> REVERSED =
      List.of(" DESC", "", " DESC NULLS LAST", " NULLS FIRST");

  @Property(tries = 60, seed = "20240229", shrinking = ShrinkingMode.OFF)
  void byAnyKey(@ForAll long seed) throws SQLException {
    Random random = new Random(seed);
    try (Schema db = new Schema()) {
      db.extension("citext");
      db.run(
          """
          CREATE TYPE tier AS ENUM ('low', 'mid', 'high');
          CREATE DOMAIN tier_domain AS tier;
          CREATE DOMAIN positive AS int CHECK (VALUE > 0);
          CREATE TYPE pair AS (a int, b int);
          CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
          CREATE TABLE t (n int PRIMARY KEY)""");
      int rows = random.nextInt(50);
      db.run("INSERT INTO t SELECT generate_series(1, " + rows + ")");
      boolean backward = random.nextBoolean();
      List<String> index = new ArrayList<>();
      List<String> key = new ArrayList<>();
      List<String> plain = new ArrayList<>();
      for (int i = 0, columns = 1 + random.nextInt(3); i < columns; i++) {
        Kind kind = KINDS.get(random.nextInt(KINDS.size()));
        String column = "k" + (columns - 1 - i);
        fill(db, column, kind, rows, random);
        int order = random.nextInt(ORDERS.size());
        String indexed = kind.indexed().formatted(column);
        plain.add(indexed.startsWith(column) ? column : indexed);
        index.add(indexed + ORDERS.get(order));
        key.add(plain.get(i) + (backward ? REVERSED : ORDERS).get(order));
      }
      boolean tieBreaker = random.nextBoolean();
      db.run(
          "CREATE INDEX ON t (" + String.join(", ", index) + ", n)",
          random.nextBoolean() ? "ANALYZE t" : "");
      String keyOption =
          "key=" + String.join(", ", key) + (tieBreaker ? (backward ? ", n DESC" : ", n") : "");
      int batchRows = 1 + random.nextInt(8);
      String[] options = {
        keyOption, "batchRows=" + batchRows, "numPartitions=" + (1 + random.nextInt(3))
      };

      assertEachOnce(
          db.read(
                  keyOption,
                  options[1],
                  options[2],
                  random.nextBoolean() ? "where=n > 0" : "where=")
              .select("n"),
          rows);
      assertThat(db.table(options).count().run().count()).as(keyOption).isEqualTo(rows);
      List<Long> nested = new ArrayList<>();
      for (Batch batch : db.table(options).batches()) {
        long size = db.number("SELECT count(*) FROM t WHERE " + batch.condition());
        assertThat(size).as(batch.sql()).isBetween(1L, tieBreaker ? batchRows : (long) rows);
        for (Batch part : size > 4 ? batch.batches(3) : List.of(batch)) {
          db.column("SELECT n FROM (" + part.sql() + ") q")
              .forEach(n -> nested.add(Long.valueOf(n)));
        }
      }
      assertEachOnce(nested, rows);
      long distinct =
          db.number(
              "SELECT count(*) FROM (SELECT DISTINCT " + String.join(", ", plain) + " FROM t) q");
      String[] skipping = {
        "key=" + String.join(", ", key),
        "batchRows=" + batchRows,
        "numPartitions=1",
        "distinctKeys=true"
      };
      assertThat(db.read(skipping).count()).as(keyOption).isEqualTo(distinct);
      assertThat(db.table(skipping).count().run().count()).as(keyOption).isEqualTo(distinct);
    }
  }

  @Property(tries = 12, seed = "20240229", shrinking = ShrinkingMode.OFF)
  void byPages(
      @ForAll @IntRange(max = 4000) int rows,
      @ForAll @IntRange(min = 1, max = 900) int batchRows,
      @ForAll boolean partitioned)
      throws SQLException {
    try (Schema db = new Schema()) {
      db.run(
          partitioned
              ? """
                CREATE TABLE t (n int, pad text) PARTITION BY HASH (n);
                CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
                CREATE TABLE t1 (pad text, n int);
                ALTER TABLE t ATTACH PARTITION t1 FOR VALUES WITH (MODULUS 2, REMAINDER 1)"""
              : "CREATE TABLE t (n int, pad text)",
          "INSERT INTO t SELECT g, repeat('x', g % 90) FROM generate_series(1, " + rows + ") g",
          "UPDATE t SET pad = '' WHERE n % 3 = 0");
      assertEachOnce(db.read("batchRows=" + batchRows, "numPartitions=3"), rows);
    }
  }

  private static void fill(Schema db, String column, Kind kind, int rows, Random random) {
    boolean nullable = random.nextBoolean();
    StringBuilder sql = new StringBuilder("ALTER TABLE t ADD " + column + " " + kind.type() + ";");
    for (int n = 1; n <= rows; n++) {
      if (!nullable || random.nextInt(4) > 0) {
        String value = kind.values().get(random.nextInt(kind.values().size()));
        sql.append("UPDATE t SET %s = $v$%s$v$ WHERE n = %d;".formatted(column, value, n));
      }
    }
    db.run(sql.toString(), nullable ? "" : "ALTER TABLE t ALTER " + column + " SET NOT NULL");
  }
}
