package dev.eachbatch.it.copy.parquet;

import static dev.eachbatch.it.copy.Exports.bare;
import static dev.eachbatch.it.copy.Exports.copy;
import static dev.eachbatch.it.copy.Exports.summary;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.Report;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Logs;
import dev.eachbatch.it.fixture.Schema;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What an export hides stays hidden until its owner says otherwise. */
class HiddenIT extends InSchema {
  private static final String MASK = "md5(email || 'pepper')";

  @TempDir Path dir;

  @BeforeEach
  void create() {
    db.run(
        """
        CREATE TABLE users (id int PRIMARY KEY, email text, name text, pay int, tenant int);
        INSERT INTO users VALUES (1, 'ann@secret', 'Ann', 5, 1), (2, 'bob@secret', 'Bob', 6, 2);
        CREATE TABLE events (id int, note text) PARTITION BY LIST (id);
        CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
        CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
        CREATE TABLE vault (code text) PARTITION BY LIST (code);
        CREATE TABLE vault_1 PARTITION OF vault FOR VALUES IN ('secret');
        INSERT INTO events VALUES (1, 'secret'), (2, 'secret'); INSERT INTO vault VALUES ('secret')""");
  }

  /** Returns the database with the usual choices, except those that {@code forgotten} names. */
  private Database without(String forgotten, String... options) {
    Database all = Exports.of(db, options);
    all = forgotten.contains("mask") ? all : all.mask("users.email", MASK);
    all = forgotten.contains("drop") ? all : all.dropColumns("users.pay");
    all = forgotten.contains("where") ? all : all.where("users", "tenant = 1");
    all = forgotten.contains("vault") ? all : all.exclude("vault");
    all = forgotten.contains("partition") ? all : all.exclude("events_2");
    return all.mask("events.note", "NULL");
  }

  private Report export(Database database) {
    return database.export(dir.toString());
  }

  private void assertRefused(Database database, String... differences) throws IOException {
    String before = Exports.bytes(dir);
    EachBatchException error =
        catchThrowableOfType(EachBatchException.class, () -> export(database));
    assertThat(error).isNotNull().hasMessageNotContaining("pepper");
    assertThat(error.getMessage().replace(db.name() + ".", "")).contains(differences);
    assertThat(error.kind()).isEqualTo(Kind.CONFIGURATION);
    assertThat(Exports.bytes(dir)).isEqualTo(before);
  }

  @Test
  void otherChoicesAreRefusedUnlessTheyReplaceTheCopys() throws IOException {
    export(without(""));
    assertThat(Exports.bytes(dir)).doesNotContain("pepper");
    assertRefused(
        without("mask drop where vault partition"),
        "\"email\" of users was masked, and would be shown",
        "\"pay\" of users was dropped, and would be shown",
        "users had the where (tenant = 1), and would have no where",
        "vault was left out",
        "Partition events_2 of events was excluded",
        "replaceChoices=true");
    assertRefused(without("mask").mask("users.email", "email"), "would have another mask");
    assertRefused(without("drop").mask("users.pay", "pay"), "would only be masked");
    assertRefused(
        without("where").where("users", "tenant = 2"), "would have the where (tenant = 2)");
    assertRefused(without("", "where=id = 1"), "events had no where");
    assertRefused(without("").exclude("events_1"), "Partition events_1 of events is in the copy");
    assertRefused(
        bare(db).include("events").exclude("events_2").mask("events.note", "null"),
        "users is in the copy, and is no longer chosen");
    assertThat(failure(() -> without("mask").dryRun(dir.toString()))).contains("would be shown");

    assertThat(export(without("mask", " REPLACECHOICES = True ")).notes())
        .singleElement()
        .asString()
        .contains("By replaceChoices", "\"email\"");
    assertThat(lines(copy(db, dir, "users"))).containsExactly("1 | ann@secret | Ann | 1");
    assertThat(summary(export(without("mask")))).contains("users UNCHANGED 1 0");
  }

  @Test
  void hidingMoreOrOtherWordsNeedNoFlagAndANewTableIsNamed() {
    export(without(""));
    db.run(
        "CREATE TABLE fresh (n int); CREATE TABLE unwanted (n int); ALTER TABLE users ADD more int",
        "CREATE TABLE events_3 PARTITION OF events FOR VALUES IN (3)");
    Report report =
        export(
            without("mask where")
                .mask(db.name() + ".USERS.email", "MD5( email||'pepper' )")
                .where("users", "TENANT=1")
                .mask("users.name", "length(name)")
                .dropColumns("users.tenant")
                .exclude("unwanted"));
    assertThat(lines(copy(db, dir, "users").drop("email"))).containsExactly("1 | 3 | null");
    assertThat(report.notes()).anyMatch(note -> note.startsWith(db.name() + ".fresh is new"));
    assertThat(report.tables())
        .extracting(Report.Table::detail)
        .containsExactly("", "It is new.", "");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '~',
      value = {
        "ALTER TABLE events DETACH PARTITION events_1 | \"note\" of events_1 was masked in events",
        "ALTER TABLE vault DETACH PARTITION vault_1 | vault_1 was left out",
        "CREATE TABLE late PARTITION OF events DEFAULT; ALTER TABLE events DETACH PARTITION late | of which it may be a detached partition",
        "CREATE TABLE late PARTITION OF vault DEFAULT; ALTER TABLE vault DETACH PARTITION late | may be a detached partition of vault",
        "CREATE TABLE emails AS SELECT id, email FROM users; ALTER TABLE users DROP email | emails is new, and may have been hidden",
        "ALTER TABLE users ADD old text; UPDATE users SET old = email; ALTER TABLE users DROP email | \"old\" of users is new",
        "ALTER TABLE users RENAME id TO x; ALTER TABLE users RENAME tenant TO id; ALTER TABLE users RENAME x TO tenant | tests \"tenant\", which is now the name of another column",
        "ALTER TABLE users ADD old int; UPDATE users SET old = pay; ALTER TABLE users DROP pay, ADD pay int | \"old\" of users is new",
        "ALTER TABLE users RENAME TO old; CREATE TABLE users (LIKE old) | old had the where (tenant = 1) in users",
        "ALTER TABLE vault RENAME TO open; CREATE TABLE vault () | open was left out",
        "ALTER TABLE events_2 RENAME TO late; CREATE TABLE events_2 () | Partition late of events was excluded",
        "CREATE TABLE open (code text) PARTITION BY LIST (code); ALTER TABLE vault DETACH PARTITION vault_1; ALTER TABLE open ATTACH PARTITION vault_1 DEFAULT | Partition vault_1 of open was excluded",
        "CREATE TABLE x AS SELECT id, email AS old, name, pay, tenant, '' AS email FROM users; DROP TABLE users; ALTER TABLE x RENAME TO users | \"old\" of users is new",
        "CREATE TABLE x AS SELECT id, email AS name, name AS email, pay, tenant FROM users; DROP TABLE users; ALTER TABLE x RENAME TO users | \"name\" of users is in the place of \"email\"",
        "CREATE TABLE late PARTITION OF events DEFAULT; ALTER TABLE events DETACH PARTITION late; ALTER TABLE events ADD x int | of which it may be a detached partition",
        "ALTER TABLE users ADD low text GENERATED ALWAYS AS (lower(email)) STORED | \"low\" of users is generated from \"email\""
      })
  void aMigrationDoesNotBringOutWhatWasHidden(String migration, String difference)
      throws IOException {
    export(without(""));
    db.run(migration);
    assertRefused(without(""), difference);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "RENAME email TO old; RENAME pay TO wage | id old name tenant",
        "RENAME email TO old; ADD email text | id old name tenant email",
        "RENAME email TO x; RENAME name TO email; RENAME x TO name | id name email tenant",
        "DROP email; DROP pay | id name tenant"
      })
  void whatIsHiddenStaysSoThroughARenameOrADrop(String migration, String columns)
      throws IOException {
    export(without(""));
    db.run("ALTER TABLE users " + migration.replace(";", "; ALTER TABLE users"));
    for (String state : List.of("WRITTEN 1 1", "UNCHANGED 1 0")) {
      assertThat(summary(export(without("")))).contains("users " + state);
      assertThat(copy(db, dir, "users").columns()).containsExactly(columns.split(" ", -1));
      assertThat(lines(copy(db, dir, "users")))
          .singleElement()
          .asString()
          .doesNotContain("secret")
          .contains(
              migration.contains("DROP")
                  ? "Ann"
                  : db.column("SELECT md5('ann@secretpepper')").get(0));
      assertThat(without("").verify(dir.toString()).equal()).isTrue();
    }
    assertThat(export(without("")).notes().toString())
        .contains(migration.contains("DROP") ? "has been dropped" : "stays hidden");
    if (!migration.contains("DROP")) {
      assertRefused(without("mask"), "would be shown");
    }
  }

  @Test
  void hidingWhatAMigrationBroughtOutNeedsNoFlag() {
    export(without(""));
    db.run(
        "ALTER TABLE users RENAME email TO old; ALTER TABLE users ADD email text, ADD twice int GENERATED ALWAYS AS (2 * pay) STORED",
        "ALTER TABLE events DETACH PARTITION events_1; ALTER TABLE vault DETACH PARTITION vault_1");
    export(
        without("")
            .mask("users.old", "length(old)")
            .dropColumns("users.twice", "events_1.note")
            .exclude("vault_1"));
    assertThat(lines(copy(db, dir, "users"))).containsExactly("1 | 10 | Ann | 1 | null");
  }

  @Test
  void aTableThatMovesIntoTheChosenSchemaWasHidden() throws Exception {
    try (Schema other = new Schema()) {
      other.run("CREATE TABLE private (n int)");
      export(without(""));
      other.run("ALTER TABLE private SET SCHEMA " + db.name());
      assertRefused(without(""), "private was left out");
    }
  }

  @Test
  void rowLevelSecurityNeitherComesNorGoesUnasked() throws IOException {
    String role = db.role("pw");
    db.run("GRANT pg_read_all_data TO %s_reader".formatted(db.name()));
    export(without("", role));
    db.run("ALTER TABLE users ENABLE ROW LEVEL SECURITY");
    assertRefused(
        without("", role), "users had all its rows, and row-level security now hides some");
    export(without("", role, "replaceChoices=true"));
    assertRefused(without(""), "users was under row-level security");
    assertRefused(
        without("", role, "sessionInitStatement=SET app.tenant = 2"),
        "depends on the role and its settings");
  }

  /** A dump and a restore give each table another oid. */
  @Test
  void afterARestoreTheNamesHold() throws IOException {
    export(without(""));
    db.run("DROP TABLE users, events, vault");
    create();
    assertRefused(without("mask vault"), "would be shown", "vault was left out");
    db.run("CREATE TABLE renamed (n int)");
    assertRefused(without(""), "renamed is new, and may have been hidden under another name");
    db.run("DROP TABLE renamed");
    assertThat(summary(export(without(""))))
        .containsExactly("events WRITTEN 1 1", "users WRITTEN 1 1");
  }

  @Test
  void ourOwnTablesAreCopiedOnlyIfTheyAreNamed() {
    db.table("dbtable=users", "ledgerTable=progress", "maxFailedRows=5")
        .backfill("bad")
        .set("pay = email::int")
        .run();
    db.run("CREATE TABLE eachbatch_commits (query_id text)");
    assertThat(db.column("SELECT error FROM progress_failures").toString()).contains("secret");
    assertThat(summary(export(without(""))))
        .containsExactly("events WRITTEN 1 1", "users WRITTEN 1 1");
    assertThat(summary(export(without("", "replaceChoices=true").include("progress"))))
        .contains("progress WRITTEN 1 1")
        .hasSize(3);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "email::int",
        "email || 'pepper'::int",
        "md5(email 'x' 'pepper')",
        "email || \"pepper\"",
        "md5(email || 'pepper'",
        "md5(email || $$pepper$$)::int"
      })
  void anErrorQuotesNeitherAHiddenValueNorAMask(String mask) {
    String log =
        Logs.during(
            () -> {
              EachBatchException error =
                  catchThrowableOfType(
                      EachBatchException.class,
                      () ->
                          export(
                              bare(db, "strategy=index")
                                  .include("users")
                                  .mask("users.email", mask)));
              assertThat(ExceptionUtils.getStackTrace(error))
                  .contains("users")
                  .doesNotContain("pepper", "secret");
            });
    assertThat(log).doesNotContain("pepper", "secret");
  }

  @Test
  void verifySaysThatACopyHasOnlySomeRows() {
    export(bare(db).where("users", "id = 1"));
    assertThat(bare(db).verify(dir.toString()).notes())
        .singleElement()
        .asString()
        .contains("only the chosen rows of " + db.name() + ".users");
  }

  @Test
  void verifyComparesAMaskedColumnOnlyWithItsMask() {
    export(without(""));
    List<String> someRows =
        Stream.of("events", "users")
            .map(
                table ->
                    "The copy has only the chosen rows of %s.%s. The others were not compared."
                        .formatted(db.name(), table))
            .toList();
    Report masked = without("").verify(dir.toString());
    assertThat(masked).matches(Report::equal);
    assertThat(masked.notes()).containsExactlyInAnyOrderElementsOf(someRows);
    db.run("UPDATE users SET email = 'other'");
    Report unmasked = bare(db).verify(dir.toString());
    assertThat(unmasked.tables().get(1).toString())
        .endsWith("EQUAL Not compared, since verify was not given the mask: email.");
    assertThat(unmasked.notes())
        .filteredOn(note -> !someRows.contains(note))
        .singleElement()
        .asString()
        .contains("Masked columns were not compared");
    assertThat(unmasked).matches(Report::ok).matches(report -> !report.equal());
    assertThat(without("").verify(dir.toString()))
        .matches(Report::ok)
        .matches(report -> !report.equal());
    db.run("UPDATE users SET name = 'other'");
    assertThat(summary(bare(db).verify(dir.toString()))).contains("users CHANGED 1 0");
    assertThat(failure(() -> bare(db).mask("users.email", "email").verify(dir.toString())))
        .contains("was not made with this mask");
    assertThat(failure(() -> bare(db).where("users", "tenant = 2").verify(dir.toString())))
        .contains("was made with other");
    assertThat(failure(() -> without("").mask("users.name", "NULL").verify(dir.toString())))
        .contains("was made with other");
  }

  @Test
  void otherPatternsDoNotEraseTheOnlyCopyOfADroppedTable() throws IOException {
    export(bare(db).include("users", "events"));
    db.run("DROP TABLE events");
    assertRefused(bare(db).include("users"), "events is only in the copy now");
  }

  @Test
  void swappedColumnsAreFoundInATableThatHadLostOne() throws IOException {
    db.run("CREATE TABLE u (id int, old int, email text, name text); ALTER TABLE u DROP old");
    Database masked = bare(db).include("u").mask("u.email", "NULL");
    export(masked);
    db.run("DROP TABLE u; CREATE TABLE u (id int, name text, email text)");
    assertRefused(masked, "\"name\" of u is in the place of \"email\"");
    db.run("DROP TABLE u; CREATE TABLE u (id int, email text, name text)");
    assertThat(export(masked).ok()).isTrue();
  }

  @Test
  void aFirstRunThatFailedCanBeCorrectedAndStillRemembersItsMask() throws IOException {
    assertThat(failure(() -> export(bare(db).include("users").mask("users.email", "email::int"))))
        .contains("withheld");
    assertRefused(bare(db).include("users"), "would be shown");
    assertThat(summary(export(bare(db).include("users").mask("users.email", MASK))))
        .containsExactly("users WRITTEN 2 2");
  }

  @Test
  void aSchemaThatIsRebuiltMayGainATableWhileWhatIsExcludedStays() {
    export(Exports.of(db).exclude("vault"));
    db.run("DROP TABLE users, events; CREATE TABLE users (id int); CREATE TABLE fresh (n int)");
    assertThat(summary(export(Exports.of(db).exclude("vault")))).contains("fresh WRITTEN 0 0");
  }
}
