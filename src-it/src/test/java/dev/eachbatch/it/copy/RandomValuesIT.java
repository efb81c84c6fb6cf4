package dev.eachbatch.it.copy;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Report;
import dev.eachbatch.it.copy.lake.Lake;
import dev.eachbatch.it.fixture.RandomValues;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Seeds;
import dev.eachbatch.it.fixture.Sparks;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.time.temporal.ChronoField;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import java.util.TimeZone;
import java.util.stream.IntStream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Copies random values of every type, and puts what Spark reads of the copy back into PostgreSQL,
 * whose text of each must be the same. The JVM, Spark's session, the database and the connection
 * that compares are each in another time zone.
 */
class RandomValuesIT {
  private static final List<String> ZONES =
      List.of("America/New_York", "Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe");

  @TempDir Path directory;

  @ParameterizedTest
  @ValueSource(strings = {"export", "ICEBERG", "DELTA"})
  void noValueChanges(String target) throws Exception {
    boolean export = target.equals("export");
    assumeTrue(export || Lake.available(), "needs Iceberg and Delta: -Pspark-4.0 or -Poldest");
    SparkSession spark = (export ? Sparks.spark() : Lake.spark()).newSession();
    TimeZone usual = TimeZone.getDefault();
    for (long seed : Seeds.of(target.hashCode(), export ? 4 : 1)) {
      Random random = new Random(seed);
      List<String> zones = new ArrayList<>(ZONES);
      Collections.shuffle(zones, random);
      try (Schema db = new Schema()) {
        TimeZone.setDefault(TimeZone.getTimeZone(zones.get(0)));
        spark.conf().set("spark.sql.session.timeZone", zones.get(1));
        String role = db.role("pw");
        db.run(
            "GRANT pg_read_all_data TO %1$s_reader; ALTER ROLE %1$s_reader SET timezone = '%2$s'; SET timezone = '%3$s'"
                .formatted(db.name(), zones.get(2), zones.get(3)));
        RandomValues.create(db, "t");
        Database database = EachBatch.database(spark, Exports.options(db, role)).include("t");
        String copy =
            export ? directory.resolve(db.name()).toString() : Lake.valueOf(target).namespace(db);
        for (double oddShare : List.of(0.0, 0.7)) {
          RandomValues.insert(db, "t", random, 20, oddShare);
          assertThat((export ? database.export(copy) : database.sync(copy)).ok()).isTrue();
          assertSameText(
              db,
              export
                  ? spark.read().parquet(copy + "/" + db.name() + ".t")
                  : spark.table(copy + ".t"));
        }
        assertThat(database.verify(copy)).matches(Report::equal);
      } catch (AssertionError | RuntimeException e) {
        throw new AssertionError("Replay with -Dit.test=RandomValuesIT -Dseed=" + seed, e);
      } finally {
        TimeZone.setDefault(usual);
      }
    }
  }

  private static void assertSameText(Schema db, Dataset<Row> copy) {
    db.run(
        "DROP TABLE IF EXISTS back; CREATE TABLE back (LIKE t)",
        copy.collectAsList().stream()
            .map(
                row ->
                    IntStream.range(0, row.size())
                        .mapToObj(
                            i ->
                                row.isNullAt(i)
                                    ? "NULL"
                                    : "'"
                                        + text(
                                                row.get(i),
                                                i == 0
                                                    ? "int"
                                                    : RandomValues.TYPES.get(i - 1).sql())
                                            .replace("'", "''")
                                        + "'")
                        .collect(joining(", ", "(", ")")))
            .collect(joining(", ", "INSERT INTO back VALUES ", "")));
    for (int i = 0; i < RandomValues.TYPES.size(); i++) {
      // The first day of the year 1 is both a date and the stand-in of -infinity.
      String texts =
          "SELECT replace(c%d::text, '-infinity', '%s') FROM %%s ORDER BY n"
              .formatted(
                  i, RandomValues.TYPES.get(i).sql().equals("date") ? "0001-01-01" : "-infinity");
      assertThat(db.column(texts.formatted("back")))
          .as(RandomValues.TYPES.get(i).sql())
          .isEqualTo(db.column(texts.formatted("t")));
    }
  }

  /**
   * Spells one of Spark's values as input for a PostgreSQL type, with none of the connector's code.
   */
  private static String text(Object value, String type) {
    if (value instanceof scala.collection.Seq) {
      // Row.getList converts a Seq in either version of Scala.
      return RowFactory.create(value).getList(0).stream()
          .map(
              item ->
                  item == null
                      ? "NULL"
                      : item instanceof scala.collection.Seq
                          ? text(item, type)
                          : '"'
                              + text(item, type).replace("\\", "\\\\").replace("\"", "\\\"")
                              + '"')
          .collect(joining(",", "{", "}"));
    } else if (value instanceof byte[] bytes) {
      return type.equals("bytea")
          ? "\\x" + HexFormat.of().formatHex(bytes)
          : new String(bytes, UTF_8);
    } else if (value instanceof BigDecimal number) {
      return number.stripTrailingZeros().toPlainString();
    } else if (value instanceof Boolean flag) {
      return flag ? "1" : "0";
    } else if (value instanceof LocalDate day) {
      return day.equals(LocalDate.of(9999, 12, 31))
          ? "infinity"
          : text(day.atStartOfDay(), type, "");
    } else if (value instanceof Instant instant) {
      return text(LocalDateTime.ofInstant(instant, ZoneOffset.UTC), type, "+00");
    }
    return value instanceof LocalDateTime local ? text(local, type, "") : value.toString();
  }

  private static String text(LocalDateTime local, String type, String offset) {
    if (type.startsWith("time") && !type.startsWith("timestamp")) {
      return (local.getDayOfMonth() == 2 ? "24:00" : local.toLocalTime()) + offset;
    } else if (local.equals(LocalDateTime.of(9999, 12, 31, 23, 59, 59, 999_000_000))) {
      return "infinity";
    } else if (local.equals(LocalDateTime.of(1, 1, 1, 0, 0))) {
      return "-infinity";
    }
    return "%04d-%02d-%02d %s%s%s"
        .formatted(
            local.get(ChronoField.YEAR_OF_ERA),
            local.getMonthValue(),
            local.getDayOfMonth(),
            local.toLocalTime(),
            offset,
            local.getYear() < 1 ? " BC" : "");
  }
}
