package dev.eachbatch.it.read;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.CountResult;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.fixture.InSchema;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class CountIT extends InSchema {
  /** A count token in format version 1, with 30 rows counted up to the key 31. */
  private static final String VERSION_1 =
      "{\"position\":{\"version\":1,\"table\":\"%s.t\",\"key\":\"n\",\"values\":[\"31\"],\"after\":false},\"rows\":\"e2a40307-66d5-3587-b9d8-ff11e0a260f3\",\"count\":30,\"done\":false}";

  @BeforeEach
  void fill() {
    db.numbers(100);
  }

  @Test
  void stopsAtADeadlineAndResumes() {
    CountResult result = null;
    List<Long> counts = new ArrayList<>();
    do {
      result =
          db.table("batchRows=30")
              .count()
              .maxRunTime(Duration.ZERO)
              .resumeFrom(result == null ? null : result.token())
              .run();
      counts.add(result.count());
    } while (!result.done());
    assertThat(counts).containsExactly(30L, 60L, 90L, 100L);
    db.run("INSERT INTO t VALUES (101)");
    assertThat(db.table().count().resumeFrom(result.token()).run()).isEqualTo(result);
  }

  @Test
  void stopsOnACondition() {
    CountResult result =
        db.table("batchRows=10", "where=n % 2 = 0")
            .count()
            .stopWhen(soFar -> soFar.count() >= 12)
            .run();
    assertThat(result.count()).isEqualTo(15);
    assertThat(result.done()).isFalse();
  }

  @Test
  void opensATokenOfVersion2() {
    String json =
        VERSION_1
            .replace(":1,", ":2,")
            .replace(
                "false},",
                "false,\"oid\":%d,\"order\":\"<\",\"trail\":null},"
                    .formatted(db.number("SELECT 't'::regclass::oid")));
    assertThat(db.table().count().resumeFrom(token(json)).run().count()).isEqualTo(100);
  }

  @Test
  void opensATokenOfVersion1() {
    assertThat(db.table().count().resumeFrom(token(VERSION_1)).run().count()).isEqualTo(100);
  }

  @Test
  void refusesAnotherCountsToken() {
    String token = db.table("batchRows=10").count().maxRunTime(Duration.ZERO).run().token();
    db.run("CREATE TABLE other (n int PRIMARY KEY)");
    assertThat(failure(() -> db.table("dbtable=other").count().resumeFrom(token).run()))
        .contains("is for table " + db.name() + ".t");
    assertThat(failure(() -> db.table("key=n DESC").count().resumeFrom(token).run()))
        .contains("with key (n DESC)");
    assertThat(failure(() -> db.table("where=n > 1").count().resumeFrom(token).run()))
        .contains("another query, where");
    assertThat(failure(() -> db.table().count().resumeFrom(token.substring(0, 30)).run()))
        .contains("is not a count token");
    assertThat(
            failure(
                () -> db.table().count().resumeFrom(token(VERSION_1.replace(":1,", ":3,"))).run()))
        .contains("format version 3");
  }

  @Test
  void refusesTheTokenOfAnEarlierTableOfThatName() {
    String token = db.table("batchRows=10").count().maxRunTime(Duration.ZERO).run().token();
    db.run("DROP TABLE t");
    db.numbers(5);
    assertThat(failure(() -> db.table().count().resumeFrom(token).run()))
        .contains("another table of that name");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "[\"31\"] | []",
        "[\"31\"] | [\"31\",\"1\"]",
        "[\"31\"] | null",
        "\"values\" | \"lost\"",
        "\"after\" | \"lost\"",
        "\"count\" | \"lost\"",
        ":30 | :-30"
      })
  void refusesADamagedToken(String part, String damaged) {
    String token = token(VERSION_1.replace(part, damaged));
    assertThat(failure(() -> db.table().count().resumeFrom(token).run()))
        .contains("The count token is damaged");
  }

  @Test
  void countsAsOfASnapshot() {
    try (Snapshot snapshot = EachBatch.snapshot(spark(), db.options())) {
      db.run("DELETE FROM t WHERE n > 50");
      assertThat(db.table("batchRows=7", "snapshotId=" + snapshot.id()).count().run().count())
          .isEqualTo(100);
    }
    assertThat(db.table("batchRows=7", "snapshot=true").count().run().count()).isEqualTo(50);
  }

  private String token(String json) {
    return Base64.getUrlEncoder().encodeToString(json.formatted(db.name()).getBytes(UTF_8));
  }
}
