package dev.eachbatch.it.copy.parquet;

import static dev.eachbatch.it.copy.Exports.bare;
import static dev.eachbatch.it.copy.Exports.copy;
import static dev.eachbatch.it.copy.Exports.summary;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.Report;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.InSchema;
import java.nio.file.Path;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests which tables, rows and columns an export takes. */
class ChoicesIT extends InSchema {
  @TempDir Path dir;

  @BeforeEach
  void create() {
    db.run(
        """
        CREATE TABLE users (id int PRIMARY KEY, email text, secret text, pay numeric(6,2), grid int[][]);
        INSERT INTO users VALUES (1, 'a@x', 's', 1.5, '{{1},{2}}'), (2, 'b@x', 's', 2.5, NULL);
        CREATE TABLE admins () INHERITS (users);
        INSERT INTO admins VALUES (3, 'c@x', 's');
        CREATE TABLE log (id int, year int, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
        CREATE TABLE log_1 PARTITION OF log FOR VALUES IN (1);
        CREATE TABLE log_2 PARTITION OF log FOR VALUES IN (2) PARTITION BY HASH (id);
        CREATE TABLE log_2a PARTITION OF log_2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        INSERT INTO log VALUES (1, 1), (2, 2), (3, 2), (4, 2);
        CREATE TABLE "Mixed" AS SELECT 1 AS n;
        CREATE VIEW people AS SELECT id FROM users;
        CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM users""");
  }

  private static String[] words(String text) {
    return text == null ? new String[0] : text.split(",", -1);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      value = {
        "$.*; ; \"Mixed\" 1, admins 1, log 4, users 2",
        "$.*,people,$.totals; \"Mixed\",*.a?mins; log 4, people 3, totals 1, users 2",
        "LOG*; ; log 4",
        "log_[1-2]; ; log_1 1, log_2 3",
        "$.*; log,(users|admins); \"Mixed\" 1",
        "log; log_2; log 1",
        "postgres. $ .\"Mixed\" ,users; ; \"Mixed\" 1, users 2"
      })
  void eachRowIsInOneTable(String include, String exclude, String expected) {
    Report report =
        bare(db)
            .include(words(include.replace("$", db.name())))
            .exclude(words(exclude))
            .export(dir.toString());
    assertThat(
            summary(report).stream()
                .map(line -> line.replaceAll("WRITTEN \\d+ ", ""))
                .collect(joining(", ")))
        .isEqualTo(expected);
  }

  @ParameterizedTest
  @ValueSource(strings = {"strategy=auto", "strategy=index"})
  void conditionsAndMasksHoldForHeirsToo(String strategy) {
    db.run("ALTER TABLE admins ADD PRIMARY KEY (id)");
    Database chosen =
        bare(db, strategy)
            .include("users", "admins")
            .where(db.name() + ".users", "id <> 2 -- not Bob")
            .where("users", "users.secret IS NOT NULL")
            .dropColumns("USERS.secret")
            .mask("users.email", "upper(users.email) || secret")
            .mask("*.pay", "NULL");
    chosen.export(dir.toString());
    assertThat(copy(db, dir, "users").schema().catalogString())
        .isEqualTo("struct<id:int,email:string,pay:decimal(6,2),grid:array<array<int>>>");
    assertThat(lines(copy(db, dir, "users"))).containsExactly("1 | A@Xs | null | [[1], [2]]");
    assertThat(lines(copy(db, dir, "admins"))).containsExactly("3 | C@Xs | null | null");
    assertThat(summary(bare(db).verify(dir.toString())))
        .containsExactly("admins EQUAL 1 0", "users EQUAL 1 0");
  }

  static Stream<Arguments> mistakes() {
    return Stream.of(
        mistake(all -> all.include("usres"), "The pattern \"usres\" matches no table."),
        mistake(all -> all.include("mixed"), "Did you mean $.\"Mixed\"?"),
        mistake(all -> all.include("peop*"), "Did you mean $.people?"),
        mistake(all -> all.exclude("*.sessions"), "matches no table"),
        mistake(all -> all.include("a.\"b"), "a quote that is not closed"),
        mistake(all -> all.include("log_[1"), "is not a pattern"),
        mistake(all -> all.include(" "), "has an empty name"),
        mistake(
            all -> all.mask("users.emial", "md5(email)"),
            "Its columns are: id, email, secret, pay, grid"),
        mistake(all -> all.mask("user.email", "md5(email)"), "names none of the chosen tables"),
        mistake(all -> all.mask("email", "md5(email)"), "needs its table"),
        mistake(all -> all.mask("users.email", "md6(email)"), "md6(text) does not exist"),
        mistake(
            all -> all.mask("users.email", "unnest(ARRAY[1, 2])"),
            "set-returning functions are not allowed"),
        mistake(all -> all.mask("users.email", "'a'").mask("*.email", "'b'"), "has two masks"),
        mistake(all -> all.dropColumns("users.secrte"), "is not in $.admins"),
        mistake(all -> all.dropColumns("\"Mixed\".n"), "Every column of $.\"Mixed\" is dropped"),
        mistake(all -> all.where("log_1", "id = 1"), "names none of the chosen tables"),
        mistake(all -> all.mask("(users|log_*).id", "NULL"), "whose rows are exported with $.log"),
        mistake(all -> all.where("(users|log_1)", "id = 1"), "whose rows are exported with $.log"),
        mistake(all -> all.where("log", "yaer = 1"), "column \"yaer\" does not exist"),
        mistake(all -> all.where("log", "true; DROP TABLE log"), "no semicolon"),
        mistake(all -> all.where("log", "true) OR (true"), "brackets do not match"));
  }

  private static Arguments mistake(UnaryOperator<Database> choice, String message) {
    return Arguments.of(choice, message);
  }

  @ParameterizedTest(name = "{1}")
  @MethodSource("mistakes")
  void aMistakeIsRefusedBeforeAnythingIsWritten(UnaryOperator<Database> choice, String message) {
    EachBatchException error =
        catchThrowableOfType(
            EachBatchException.class, () -> choice.apply(Exports.of(db)).export(dir.toString()));
    assertThat(error).hasMessageContaining(message.replace("$", db.name()));
    assertThat(error.kind()).isEqualTo(Kind.CONFIGURATION);
    assertThat(dir).isEmptyDirectory();
    assertThat(db.backends("xact_start IS NOT NULL")).isZero();
  }

  @Test
  void theManifestHasNoKeyOfARowThatIsLeftOut() {
    db.run(
        "CREATE TABLE t (email text PRIMARY KEY, tenant int); INSERT INTO t SELECT 'stranger' || generate_series(1, 5000), 1; ANALYZE t");
    bare(db, "strategy=index", "batchRows=50")
        .include("t")
        .where("t", "tenant = 7")
        .export(dir.toString());
    assertThat(dir.resolve("_manifest.json")).content().doesNotContain("stranger");
  }

  @Test
  void anOptionThatCannotApplyIsNamed() {
    assertThat(failure(() -> bare(db, "maxConnections=1"))).contains("the snapshot keeps one");
    assertThat(failure(() -> bare(db, "query=SELECT 1"))).contains("cannot have the option query");
  }

  @Test
  void aColumnThatTheRoleMayNotReadMustBeDropped() {
    String role = db.role("pw");
    db.run(
        "GRANT SELECT (id, email, pay, grid) ON users TO %1$s_reader; GRANT SELECT ON log TO %1$s_reader"
            .formatted(db.name()));
    assertThat(failure(() -> Exports.of(db, role).export(dir.toString())))
        .contains("may not read", ".\"Mixed\", ", ".admins, ", ".users.secret");
    Database allowed = bare(db, role).include("users", "log").dropColumns("users.secret");
    assertThat(summary(allowed.export(dir.toString())))
        .containsExactly("log WRITTEN 4 4", "users WRITTEN 2 2");
    Report again = allowed.export(dir.toString());
    assertThat(summary(again)).containsExactly("log UNCHANGED 4 0", "users WRITTEN 2 2");
    assertThat(again.toString())
        .contains("Each run writes all of it, since it is not read by pages");
  }

  @Test
  void rowLevelSecurityIsObeyedAndMentioned() {
    String role = db.role("pw");
    db.run(
        "GRANT pg_read_all_data TO %s_reader; ALTER TABLE log ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON log USING (id < 3)"
            .formatted(db.name()));
    Database log = bare(db, role).include("log");
    assertThat(log.export(dir.toString()).notes())
        .singleElement()
        .asString()
        .contains("Row-level security applies");
    db.run("ALTER POLICY few ON log USING (id > 2)");
    log.export(dir.toString());
    assertThat(numbers(copy(db, dir, "log"))).containsExactlyInAnyOrder(3L, 4L);
  }

  @Test
  void aNewTableThatTheRoleMayNotReadDoesNotStopVerify() {
    String role = db.role("pw");
    db.run("GRANT SELECT ON users TO %s_reader".formatted(db.name()));
    bare(db, role).include("u*").export(dir.toString());
    db.run("CREATE TABLE unseen (n int)");
    assertThat(summary(bare(db, role).verify(dir.toString())))
        .containsExactly("unseen CHANGED 0 0", "users EQUAL 2 0");
  }

  @Test
  void aHypertableIsOneTable() {
    db.run(
        "CREATE SCHEMA IF NOT EXISTS _timescaledb_internal; CREATE TABLE t (n int PRIMARY KEY)",
        "CREATE TABLE _timescaledb_internal.%1$s (PRIMARY KEY (n)) INHERITS (t); INSERT INTO _timescaledb_internal.%1$s VALUES (1), (2)"
            .formatted(db.name()));
    assertThat(summary(bare(db).include("t").export(dir.toString())))
        .containsExactly("t WRITTEN 2 2");
  }
}
