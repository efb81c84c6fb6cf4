package dev.eachbatch.it.copy;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.it.copy.lake.Lake;
import dev.eachbatch.it.fixture.Logs;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Seeds;
import dev.eachbatch.it.fixture.Sparks;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import java.util.function.UnaryOperator;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Copies again and again, with random migrations in between and now and then a choice forgotten. A
 * marked secret must never be in a byte of the copy, a report, an error or the log.
 */
class RandomSecretsIT {
  private static final String SECRET = "SECRET";

  /** Each migration is paired with its undo. None copies a hidden value to a shown column. */
  private static final List<List<String>> MIGRATIONS =
      List.of(
          List.of(
              "ALTER TABLE users RENAME email TO old; ALTER TABLE users ADD email text",
              "ALTER TABLE users DROP email; ALTER TABLE users RENAME old TO email"),
          twice(
              "ALTER TABLE users RENAME email TO x; ALTER TABLE users RENAME name TO email; ALTER TABLE users RENAME x TO name"),
          List.of(
              "ALTER TABLE users RENAME TO old; CREATE TABLE users (LIKE old)",
              "DROP TABLE users; ALTER TABLE old RENAME TO users"),
          twice(
              "ALTER TABLE vault RENAME TO x; ALTER TABLE notes RENAME TO vault; ALTER TABLE x RENAME TO notes"),
          twice(
              "ALTER TABLE events RENAME kind TO x; ALTER TABLE events RENAME n TO kind; ALTER TABLE events RENAME x TO n"),
          List.of(
              "ALTER TABLE events DETACH PARTITION events_2",
              "ALTER TABLE events ATTACH PARTITION events_2 FOR VALUES IN (2)"),
          List.of(
              "ALTER TABLE events_2 RENAME TO events_9; CREATE TABLE events_2 (n int)",
              "DROP TABLE events_2; ALTER TABLE events_9 RENAME TO events_2"),
          List.of("ALTER TABLE heirs NO INHERIT users", "ALTER TABLE heirs INHERIT users"),
          List.of(
              "ALTER TABLE users ADD loud text GENERATED ALWAYS AS (upper(email)) STORED",
              "ALTER TABLE users DROP loud"),
          List.of(
              "ALTER TABLE users RENAME TO x; CREATE TABLE users AS SELECT n, email AS mail, '' AS email, name FROM x",
              "DROP TABLE users; ALTER TABLE x RENAME TO users"),
          List.of("UPDATE users SET n = n + 1", ""),
          List.of("INSERT INTO events_1 VALUES (1, 1, 'shown')", ""),
          List.of("ALTER TABLE notes ADD IF NOT EXISTS more int", ""),
          List.of("VACUUM FULL users", ""));

  @TempDir Path directory;
  private int copied;
  private int refused;

  private static List<String> twice(String swap) {
    return List.of(swap, swap);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aSecretIsNeverShown(boolean sync) throws Exception {
    assumeTrue(!sync || Lake.available(), "needs Iceberg: -Pspark-4.0 or -Poldest");
    SparkSession spark = (sync ? Lake.spark() : Sparks.spark()).newSession();
    spark.conf().set("spark.sql.parquet.compression.codec", "none");
    spark.conf().set("spark.sql.iceberg.compression-codec", "uncompressed");
    for (long seed : Seeds.of(24, sync ? 2 : 6)) {
      try (Schema db = new Schema()) {
        runCase(db, spark, sync, new Random(seed));
      } catch (AssertionError | RuntimeException e) {
        throw new AssertionError("Replay with -Dit.test=RandomSecretsIT -Dseed=" + seed, e);
      }
    }
    if (!Seeds.replaying()) {
      assertThat(Math.min(copied, refused)).isGreaterThan(2);
    }
  }

  private void runCase(Schema db, SparkSession spark, boolean sync, Random random)
      throws IOException {
    db.run(
        """
        CREATE TABLE users (n int, email text, name text);
        CREATE TABLE heirs () INHERITS (users);
        CREATE TABLE events (n int, kind int, note text) PARTITION BY LIST (kind);
        CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
        CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
        CREATE TABLE notes AS SELECT 'shown' AS note;
        CREATE TABLE vault AS SELECT '#' AS note;
        INSERT INTO users VALUES (1, '#', 'shown'); INSERT INTO heirs TABLE users;
        INSERT INTO events VALUES (1, 1, 'shown'), (1, 2, '#')"""
            .replace("#", SECRET));
    boolean listed = random.nextBoolean();
    List<UnaryOperator<Database>> choices =
        List.of(
            pick(
                random,
                all -> all.mask("users.email", "md5(email || '" + SECRET + "')"),
                all -> all.mask("*.email", "NULL"),
                all -> all.dropColumns("users.email")),
            pick(
                random,
                all -> all.where("events", "kind = 1"),
                all -> all.exclude("events_2"),
                all -> all.mask("events.note", "length(note)")),
            all -> listed ? all.include("(users|heirs|old|notes|events*)") : all.exclude("vault"));
    Path folder = sync ? Lake.ICEBERG.folder(db) : directory.resolve(db.name());
    for (int run = 0; run < 9; run++) {
      List<String> migration =
          run == 0 ? List.of("", "") : MIGRATIONS.get(random.nextInt(MIGRATIONS.size()));
      db.run(migration.get(0));
      int forgotten = run > 0 && random.nextInt(4) == 0 ? random.nextInt(choices.size()) : -1;
      Database chosen = EachBatch.database(spark, Exports.options(db));
      for (int i = 0; i < choices.size(); i++) {
        chosen = i == forgotten ? chosen : choices.get(i).apply(chosen);
      }
      // Without a pattern, the copy would take the other tests' schemas too.
      Database database = forgotten == 2 || !listed ? chosen.include(db.name() + ".*") : chosen;
      StringBuilder said = new StringBuilder();
      said.append(
          Logs.during(
              () -> {
                try {
                  said.append(
                      sync
                          ? database.sync(Lake.ICEBERG.namespace(db))
                          : database.export(folder.toString()));
                  copied++;
                } catch (EachBatchException e) {
                  assertThat(e.kind()).as(e.getMessage()).isEqualTo(Kind.CONFIGURATION);
                  said.append(ExceptionUtils.getStackTrace(e));
                  refused++;
                }
              }));
      String bytes = Exports.bytes(folder) + (sync ? Lake.ICEBERG.states(db) : "");
      assertThat(bytes.contains("shown")).as("the files can be searched").isTrue();
      assertThat((bytes + said).contains(SECRET))
          .as("a secret is shown after %s, with choice %d forgotten", migration.get(0), forgotten)
          .isFalse();
      db.run(migration.get(1));
    }
  }

  @SafeVarargs
  private static UnaryOperator<Database> pick(Random random, UnaryOperator<Database>... choices) {
    return choices[random.nextInt(choices.length)];
  }
}
