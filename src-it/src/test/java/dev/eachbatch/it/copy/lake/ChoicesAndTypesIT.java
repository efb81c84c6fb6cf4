package dev.eachbatch.it.copy.lake;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Database;
import dev.eachbatch.Report;
import dev.eachbatch.it.copy.Exports;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A sync hides and keeps values as an export does. HiddenIT and ExactIT have the many cases. */
class ChoicesAndTypesIT extends InLake {
  @ParameterizedTest
  @EnumSource
  void hidingMoreNeedsNoFlagAndShowingMoreDoes(Lake lake) throws IOException {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, email text, name text, pay int); INSERT INTO t VALUES (1, 'ann@secret', 'Ann', 5)");
    Database masked = Lake.of(db).mask("t.email", "length(email || 'pepper')");
    long first = masked.sync(lake.namespace(db)).tables().get(0).version();
    List<String> files = lake.files(db);
    assertThat(failure(() -> lake.sync(db)))
        .contains("\"email\" of " + db.name() + ".t was masked, and would be shown");
    assertThat(lake.files(db)).isEqualTo(files);

    Report hiding =
        masked.dropColumns("t.pay").mask("t.name", "length(name)::text").sync(lake.namespace(db));
    assertThat(hiding.notes()).anyMatch(note -> note.startsWith("The history of"));
    assertThat(lake.changes(db, first, hiding.tables().get(0).version()))
        .containsExactly("1 | 16 | 3 | update_postimage", "1 | 16 | null | update_preimage");
    assertThat(lines(lake.sql(db, "TABLE #.t"))).containsExactly("1 | 16 | 3");
    assertThat(Exports.bytes(lake.folder(db)) + lake.states(db)).doesNotContain("pepper");
    lake.sync(db, "replaceChoices=true");
    lake.assertCopied(db, "t");
  }

  @Test
  void whatWasHiddenOfOneTableHoldsForAnotherUntilTheChoicesAreReplaced() {
    Lake lake = Lake.ICEBERG;
    db.run(
        "CREATE TABLE t (n int, note text); INSERT INTO t VALUES (1, 'secret'); CREATE TABLE other (n int)");
    Database masked = Lake.of(db).mask("t.note", "NULL");
    masked.sync(lake.namespace(db));
    db.run("ALTER TABLE t RENAME TO old; UPDATE other SET n = 1");
    assertThat(failure(() -> lake.sync(db))).contains(".old was masked in " + db.name() + ".t");
    assertThat(Lake.of(db, "replaceChoices=true").sync(lake.namespace(db)).notes())
        .anyMatch(note -> note.contains(".old is new to the copy"));
    assertThat(lake.sync(db)).containsExactly("old UNCHANGED 1 0 0", "other UNCHANGED 0 0 0");
  }

  @Test
  void aMaskedColumnStaysMaskedUnderItsNewNameUntilItIsDropped() {
    Lake lake = Lake.ICEBERG;
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, email text); INSERT INTO t VALUES (1, 'secret'), (2, 'hush')");
    Database masked = Lake.of(db).mask("t.email", "length(email)");
    long first = masked.sync(lake.namespace(db)).tables().get(0).version();
    db.run("ALTER TABLE t RENAME email TO mail");
    Report renamed = masked.sync(lake.namespace(db));
    assertThat(renamed.notes()).singleElement().asString().contains("stays hidden");
    assertThat(lake.changes(db, first, renamed.tables().get(0).version())).isEmpty();
    db.run("UPDATE t SET mail = 'secrets' WHERE n = 1");
    assertThat(Lake.summary(masked.sync(lake.namespace(db)))).containsExactly("t MERGED 2 1 0");
    assertThat(Exports.rows(lake.sql(db, "TABLE #.t"))).containsExactly("n=1 mail=7", "n=2 mail=4");
    assertThat(masked.verify(lake.namespace(db)).equal()).isTrue();
    db.run("ALTER TABLE t DROP mail");
    masked.sync(lake.namespace(db));
    lake.assertCopied(db, "t");
  }

  @Test
  void twoJobsShareANamespaceOnceThatIsSaid() {
    db.run("CREATE TABLE a (n int); CREATE TABLE b (n int)");
    String namespace = Lake.ICEBERG.namespace(db);
    Lake.bare(db).include("a").sync(namespace);
    assertThat(failure(() -> Lake.bare(db).include("b").sync(namespace)))
        .contains(".b was left out");
    Lake.bare(db, "replaceChoices=true").include("b").sync(namespace);
    for (String table : List.of("a", "b")) {
      assertThat(Lake.summary(Lake.bare(db).include(table).sync(namespace)))
          .containsExactly(table + " UNCHANGED 0 0 0");
    }
  }

  @Test
  void verifyFindsDamageWithoutTheMask() {
    Lake lake = Lake.ICEBERG;
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, email text, v int); INSERT INTO t VALUES (1, 'a', 1)");
    Lake.of(db).mask("t.email", "length(email)").sync(lake.namespace(db));
    lake.sql(db, "UPDATE #.t SET v = 2");
    assertThat(lake.verify(db)).singleElement().asString().contains("DAMAGED", "Not compared");
  }

  @Test
  void aColumnFollowsItsValuesAndKeepsANameOfItsOwn() {
    Lake lake = Lake.ICEBERG;
    db.run(
        "CREATE TABLE t (code numeric, \"Code\" int PRIMARY KEY); INSERT INTO t VALUES (0.5, 1), (2, 2), (3, 3)");
    assertThat(Lake.of(db).sync(lake.namespace(db)).tables().get(0).detail())
        .contains("\"Code\" is copied as \"Code_2\"");
    db.run("UPDATE t SET code = 1e34 WHERE code = 2; DELETE FROM t WHERE code = 3");
    assertThat(lake.verify(db)).singleElement().asString().startsWith("t CHANGED");
    Report widened = Lake.of(db).sync(lake.namespace(db));
    assertThat(widened.notes())
        .singleElement()
        .asString()
        .endsWith("from decimal(38,18) to decimal(38,3).");
    assertThat(Lake.summary(widened)).containsExactly("t RELOADED 2 2 1");
    db.run("INSERT INTO t VALUES ('NaN', 4)");
    lake.sync(db);
    db.run(
        "DELETE FROM t WHERE code > 1; ALTER TABLE t ADD \"CODE\" int; INSERT INTO t VALUES (7, 5, 1)");
    assertThat(lake.sync(db)).containsExactly("t MERGED 2 1 2");
    assertThat(Exports.rows(lake.sql(db, "TABLE #.t")))
        .containsExactly("code=0.5 Code_2=1 CODE_3=null", "code=7 Code_2=5 CODE_3=1");
  }

  @Test
  void aNumberAfterAColumnsNameDoesNotMakeItALeftOutOne() {
    db.run(
        "CREATE TABLE t (n int, phone text, phone_2 text); CREATE TABLE c (n int, code int, \"Code\" int)");
    String namespace = Lake.ICEBERG.namespace(db);
    Database chosen = Lake.of(db).dropColumns("t.phone");
    chosen.sync(namespace);
    assertThat(chosen.dropColumns("c.code").sync(namespace).ok()).isTrue();
    db.run("ALTER TABLE t DROP phone_2");
    assertThat(Lake.details(chosen.dropColumns("c.code").sync(namespace)))
        .contains("t RELOADED It was loaded again, since column \"phone_2\" was dropped.");
  }

  @Test
  void theChangesShowNothingOfAColumnThatIsRenamedAndMaskedOrMaskedMore() {
    Lake lake = Lake.ICEBERG;
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, email text, card text); INSERT INTO t VALUES (1, 'secret', '1234')");
    long first =
        Lake.of(db)
            .mask("t.card", "left(card, 3)")
            .sync(lake.namespace(db))
            .tables()
            .get(0)
            .version();
    db.run("ALTER TABLE t RENAME email TO mail");
    Report hiding =
        Lake.of(db).mask("t.mail", "'x'::text").mask("t.card", "NULL").sync(lake.namespace(db));
    assertThat(hiding.notes()).anyMatch(note -> note.startsWith("The history of"));
    assertThat(lake.changes(db, first, hiding.tables().get(0).version()))
        .containsExactly("1 | null | null | update_preimage", "1 | x | null | update_postimage");
  }

  @Test
  void icebergGetsNoBoundsOfFloatsWhichANanWouldMakeWrong() {
    db.run("CREATE TABLE t AS SELECT g AS n, sin(g) AS x FROM generate_series(1, 5000) g");
    Lake.ICEBERG.sync(db);
    assertThat(
            lines(
                Lake.ICEBERG.sql(
                    db, "SELECT map_keys(lower_bounds), map_keys(upper_bounds) FROM #.t.files")))
        .containsExactly("[1] | [1]");
  }

  @Test
  void deltasOwnPropertiesFollowARenameOrRefuseAndLeaveNoFile() throws IOException {
    Lake lake = Lake.DELTA;
    db.numbers(2);
    lake.sync(
        db,
        "tableProperties.delta.dataSkippingStatsColumns=n,v",
        "tableProperties.delta.appendOnly=true");
    db.run("ALTER TABLE t RENAME v TO w");
    List<String> files = lake.files(db);
    assertThat(failure(() -> lake.sync(db))).contains("it has delta.appendOnly");
    assertThat(lake.files(db)).isEqualTo(files);
    lake.sql(db, "ALTER TABLE #.t SET TBLPROPERTIES ('delta.appendOnly' = 'false')");
    lake.sync(db);
    assertThat(lines(lake.sql(db, "SHOW TBLPROPERTIES #.t")))
        .contains("delta.dataSkippingStatsColumns | `n`,`w`");
  }
}
