package dev.eachbatch.it.write;

import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.function.Function;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Writes to 400 partitions with two indexes each, which one statement would take 1,200 locks on.
 */
class ManyPartitionsIT extends InWrite {
  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      quoteCharacter = '~',
      value = {
        "RANGE (k) ; text COLLATE \"und-x-icu\" ; format('FROM (%L) TO (%L)', CASE i % 2 WHEN 0 THEN 'a' ELSE 'A' END || i + 100, CASE i % 2 WHEN 0 THEN 'A' ELSE 'a' END || i + 101) ; concat(if(id % 2 = 0, 'A', 'a'), id % 400 + 100, '!')",
        "HASH (k) ; int ; format('WITH (MODULUS 400, REMAINDER %s)', i) ; int(id)"
      })
  void eachTransactionLocksAFew(String by, String type, String bounds, String key)
      throws Exception {
    db.run(
        "CREATE TABLE t (n int, k %s, v int, PRIMARY KEY (n, k)) PARTITION BY %s; CREATE INDEX ON t (v)"
            .formatted(type, by),
        "DO $$ BEGIN FOR i IN 0..399 LOOP EXECUTE 'CREATE TABLE t' || i || ' PARTITION OF t FOR VALUES ' || "
            + bounds
            + "; END LOOP; END $$",
        // Each statement that changes a row notes how many relations its transaction has locked.
        "CREATE TABLE seen (locks int)",
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN INSERT INTO seen SELECT count(DISTINCT relation) FROM pg_locks WHERE pid = pg_backend_pid(); RETURN NULL; END $$");
    String rows = "SELECT id AS n, " + key + " AS k, %d AS v FROM range(%d, %d)";
    Function<List<Integer>, String> some =
        numbers ->
            rows.replaceFirst(
                "%d AS v.*", "%d AS v FROM range(%d, %d)".formatted(numbers.toArray()));
    save("append", some.apply(List.of(0, 0, 1000)));
    db.run("CREATE TRIGGER noted AFTER INSERT OR UPDATE OR DELETE ON t EXECUTE FUNCTION note()");
    save("append", some.apply(List.of(1, 500, 1500)), "operation=upsert");
    save("append", some.apply(List.of(2, 0, 600)), "operation=update", "onMissingRow=fail");
    save("append", some.apply(List.of(0, 100, 550)), "operation=delete", "onMissingRow=fail");
    assertThat(db.column("SELECT v || ' x ' || count(*) FROM t GROUP BY v ORDER BY v"))
        .containsExactly("1 x 900", "2 x 150");
    if (!spark().version().startsWith("3.") && by.startsWith("RANGE")) {
      SparkSession session = spark().newSession();
      session.conf().set("spark.sql.catalog.pg", "dev.eachbatch.spark.EachBatchCatalog");
      session.conf().set("spark.sql.catalog.pg.url", db.url());
      session.sql("DELETE FROM pg." + db.name() + ".t WHERE v = 1");
      assertThat(db.number("SELECT count(*) FROM t")).isEqualTo(150);
    }
    assertThat(db.number("SELECT max(locks) FROM seen")).isBetween(10L, 150L);
  }
}
