package dev.eachbatch.it.postgres.types;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.RandomValues;
import dev.eachbatch.it.fixture.Seeds;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.TimeZone;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;

/** Random values of every type are read and written back, with each party in another time zone. */
class WrittenBackIT extends InSchema {
  private static final List<String> ZONES =
      List.of("Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Sao_Paulo");

  @Test
  void theyKeepTheirTextOrAreRefused() {
    RandomValues.create(db, "t");
    db.run("CREATE TABLE copy (LIKE t INCLUDING ALL)");
    String reader = db.role("pw");
    db.run(
        "GRANT ALL ON t, copy TO %1$s_reader; GRANT CREATE ON SCHEMA %1$s TO %1$s_reader"
            .formatted(db.name()));
    TimeZone usual = TimeZone.getDefault();
    int refused = 0;
    int kept = 0;
    try {
      for (long seed : Seeds.of(24, 6)) {
        Random random = new Random(seed);
        List<String> zones = new ArrayList<>(ZONES);
        Collections.shuffle(zones, random);
        TimeZone.setDefault(TimeZone.getTimeZone(zones.get(0)));
        spark().conf().set("spark.sql.session.timeZone", zones.get(1));
        db.run(
            "TRUNCATE t, copy",
            "ALTER ROLE %s_reader SET timezone = '%s'".formatted(db.name(), zones.get(2)));
        RandomValues.insert(db, "t", random, 20, random.nextBoolean() ? 0 : 0.4);
        List<String> before = RandomValues.texts(db, "t");
        String writer = "sessionInitStatement=SET TIME ZONE '" + zones.get(3) + "'";
        // A refusal names the column and the remedy, which must then work.
        List<String> strings = new ArrayList<>();
        while (true) {
          Dataset<Row> rows = db.read(reader, "customSchema=" + String.join(", ", strings));
          Throwable thrown = catchThrowable(() -> write(rows, "overwrite", writer, "dbtable=copy"));
          if (thrown == null) {
            write(rows, "append", writer, "operation=upsert");
            write(rows, "overwrite", writer);
            break;
          }
          String message =
              failure(
                  () -> {
                    throw thrown;
                  });
          assertThat(message)
              .as("-Dseed=" + seed)
              .contains("STRING")
              .containsPattern("column \"c\\d+\" holds");
          String column = message.replaceFirst("(?s).*?column \"(c\\d+)\".*", "$1 STRING");
          assertThat(strings).as("-Dseed=" + seed).doesNotContain(column);
          strings.add(column);
        }
        refused += strings.size();
        kept += strings.isEmpty() ? 1 : 0;
        assertThat(RandomValues.texts(db, "copy")).as("-Dseed=" + seed).isEqualTo(before);
        assertThat(RandomValues.texts(db, "t")).as("-Dseed=" + seed).isEqualTo(before);
      }
    } finally {
      TimeZone.setDefault(usual);
      spark().conf().set("spark.sql.session.timeZone", "UTC");
    }
    assertThat(Seeds.replaying() || (refused > 0 && kept > 0))
        .as("some cases need the remedy, and some do not")
        .isTrue();
  }

  private void write(Dataset<Row> rows, String mode, String... options) {
    rows.write().format("eachbatch").options(db.options(options)).mode(mode).save();
  }
}
