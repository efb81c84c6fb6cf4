package dev.eachbatch.it.catalog;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.it.fixture.Cost;
import java.util.List;
import org.junit.jupiter.api.Test;

class DdlIT extends InCatalog {
  @Test
  void createsAltersAndDropsTablesAndSchemas() {
    sql(
        "CREATE TABLE pg.$.a (n INT NOT NULL COMMENT 'key', name VARCHAR(3), gone INT) COMMENT 'made' TBLPROPERTIES ('primaryKey' = 'n')",
        "INSERT INTO pg.$.a VALUES (1, 'x', 0)",
        "ALTER TABLE pg.$.a ADD COLUMN `New` DATE",
        "ALTER TABLE pg.$.a DROP COLUMN GONE",
        "ALTER TABLE pg.$.a RENAME COLUMN name TO label",
        "CREATE NAMESPACE pg.$_more",
        "ALTER TABLE pg.$.a RENAME TO $_more.b");
    String moved = db.name() + "_more.b";
    assertThat(rows(moved)).containsExactly("{\"n\":1,\"label\":\"x\",\"New\":null}");
    assertThat(
            db.column(
                "SELECT concat_ws(' ', obj_description(attrelid, 'pg_class'), col_description(attrelid, 1), format_type(atttypid, atttypmod), (SELECT conname FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p')) FROM pg_attribute WHERE attname = 'label' AND attrelid = '"
                    + moved
                    + "'::regclass"))
        .containsExactly("made key character varying(3) a_pkey");
    assertThat(failure(() -> sql("ALTER TABLE pg.$_more.b ALTER COLUMN n TYPE BIGINT")))
        .contains("Make other changes");
    assertThat(failure(() -> sql("ALTER TABLE pg.$_more.b ADD COLUMN z INT DEFAULT 3")))
        .contains("without a default");
    sql("TRUNCATE TABLE pg.$_more.b");
    assertThat(rows(moved)).isEmpty();
    assertThat(failure(() -> sql("DROP NAMESPACE pg.$_more")))
        .contains("other objects depend on it");
    sql("DROP TABLE pg.$_more.b", "DROP NAMESPACE pg.$_more");
    assertThat(db.column("SELECT to_regnamespace('" + db.name() + "_more') IS NULL"))
        .containsExactly("t");
  }

  @Test
  void aTableIsReplacedWholeOrNotAtAll() {
    sql("CREATE TABLE pg.$.t AS SELECT 1 AS n");
    assertThatThrownBy(
            () ->
                sql(
                    "REPLACE TABLE pg.$.t AS SELECT id, if(id = 5, raise_error('no'), 1) AS v FROM range(9)"))
        .hasMessageContaining("no");
    sql("CREATE OR REPLACE TABLE pg.$.T AS SELECT n + 1 AS m FROM pg.$.t");
    assertThat(rows("t")).containsExactly("{\"m\":2}");
    assertThat(db.number("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema()"))
        .isEqualTo(1);
  }

  @Test
  void withoutAllowDdlOnlyRowsChange() {
    db.numbers(2);
    sql("SET spark.datasource.eachbatch.allowDdl=true");
    for (String statement :
        List.of(
            "DROP TABLE plain.$.t",
            "TRUNCATE TABLE plain.$.t",
            "CREATE TABLE plain.$.u AS SELECT 1 AS n",
            "ALTER TABLE plain.$.t DROP COLUMN v",
            "DROP NAMESPACE plain.$ CASCADE",
            "INSERT OVERWRITE plain.$.t WITH ('truncate' = 'true') VALUES (1, 1)")) {
      assertThat(failure(() -> sql(statement)))
          .as(statement)
          .endsWith("spark.sql.catalog.plain.allowDdl=true.");
    }

    sql("INSERT OVERWRITE plain.$.t VALUES (7, DEFAULT), (8, 1)");
    assertThat(rows("t")).containsExactly("{\"n\":7,\"v\":0}", "{\"n\":8,\"v\":1}");
  }

  @Test
  void aDeleteRunsInBatchesWithinItsBounds() {
    db.run(
        "CREATE TABLE t (a int, n int, PRIMARY KEY (a, n))",
        "INSERT INTO t SELECT g / 1000, g FROM generate_series(0, 49999) g",
        "VACUUM ANALYZE t");
    Cost cost =
        Cost.of(
            db,
            () ->
                sql(
                    "DELETE FROM plain.$.t WHERE a >= 20 AND a < 21 AND n <> 20500",
                    "DELETE FROM plain.$.t WHERE a = 30 AND n = 30001"));
    assertThat(db.number("SELECT count(*) FROM t")).isEqualTo(49_000);
    assertThat(Cost.calls(db, "DELETE FROM")).isBetween(10L, 40L);
    assertThat(cost.statements()).isLessThan(150);
    sql("DELETE FROM plain.$.t WHERE a < 2");
    assertThat(db.number("SELECT min(n) FROM t")).isEqualTo(2000);
  }
}
