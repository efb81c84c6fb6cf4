package dev.eachbatch.it.plan;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.InSchema;
import java.io.IOException;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Mistakes fail at load(), with one sentence that names the cause. */
class ErrorsIT extends InSchema {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '~',
      value = {
        "dbtable=nowhere | Table nowhere does not exist in",
        "dbtable=mixed | .\"Mixed\"?",
        "key=creatd_at | Key column \"creatd_at\" is not in",
        "batchRows=0 | Option batchRows is \"0\": give a whole number from 1",
        "batch_rows=5 | There is no option \"batch_rows\". Did you mean batchRows?",
        "where=nope > 1 | column \"nope\" does not exist",
        "where=true); DROP TABLE t; -- | its brackets do not match",
        "dbtable=t; DROP TABLE t | no semicolon inside it",
        "indexWhere=n > | syntax error",
        "batchQuery=SELECT n, n FROM batch | two columns are named \"n\"",
        "batchQuery=DELETE FROM batch RETURNING n | syntax error",
        "batchQuery=SELECT n FROM t | select from the relation batch",
        "where= Where n < 5 | without the word WHERE",
        "indexWhere=WHERE n < 5 | without the word WHERE",
        "dbtable=public.`t` | not with a backtick",
        "Predicates=n < 2,n >= 2 | Join the conditions with OR",
        "wideNumeric=wide | Option wideNumeric",
        "customSchema=n MAP<INT,INT> | which its type int4 cannot be read as",
        "customSchema=n NOTATYPE | write columns and Spark types",
        "sessionInitStatement=BEGIN | it leaves a transaction open",
        "url=jdbc:mysql://localhost/db | is not a PostgreSQL URL"
      })
  void failsEarly(String option, String expected) {
    db.numbers(3);
    db.run("CREATE TABLE \"Mixed\" (n int)");
    assertThatThrownBy(() -> db.read(option))
        .isInstanceOf(EachBatchException.class)
        .hasMessageContaining(expected);
    assertThat(db.number("SELECT count(*) FROM t")).isEqualTo(3);
    await("the connection is closed", () -> db.backends("true") == 0);
  }

  @Test
  void anUnreachableHost() throws IOException {
    int port = Cluster.freePort();
    assertThatThrownBy(() -> db.read("url=postgresql://me:secret@127.0.0.1:" + port + "/db"))
        .hasMessageStartingWith("Cannot connect to 127.0.0.1:" + port + "/db: ")
        .hasMessageNotContaining("secret");
  }

  @Test
  void aTableThatMayNotBeRead() {
    db.numbers(3);
    assertThat(failure(() -> db.read(db.role("pw"))))
        .contains("permission denied for table t", "GRANT SELECT");
  }

  @Test
  void aColumnThatChangesItsTypeUnderAPlan() {
    db.numbers(3);
    Dataset<Row> rows = db.read();
    rows.collectAsList();
    db.run("ALTER TABLE t ALTER v TYPE real");
    assertThat(failure(rows::collectAsList)).contains("type has changed");
    assertThat(failure(() -> rows.select("v").collectAsList()))
        .contains("Column \"v\"", "changed its type");
    assertEachOnce(rows.select("n"), 3);
  }

  @Test
  void aReadWritesNothing() {
    db.numbers(3);
    db.run("CREATE SEQUENCE s");
    assertThat(failure(() -> db.read("where=nextval('s') > 0").collectAsList()))
        .contains("read-only transaction");
  }
}
