package dev.eachbatch.it.postgres.connection;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.ReconnectingConnection;
import dev.eachbatch.internal.postgres.connection.RowStream;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Schema;
import java.sql.SQLException;
import java.util.List;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;

/**
 * Rows are taken straight from the driver's buffer, wherever that ends and whatever lies between.
 */
class RowStreamIT {
  @Property(tries = 8, seed = "29")
  void rowsOfAnySizeArriveAmongNotices(
      @ForAll int seed, @ForAll @IntRange(min = 1, max = 40) int noticeEvery) throws SQLException {
    try (Schema db = new Schema()) {
      db.numbers(3000);
      // Most texts are short, and a few are longer than the buffer. Each is full of DataRow's tag.
      db.run(
          """
          CREATE FUNCTION noisy(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
            IF n %% %d = 0 THEN RAISE NOTICE 'row %%', n; END IF;
            RETURN n || repeat('D', (400000 * (abs(hashint4extended(n, %d) %% 10000) / 10000.0::float8) ^ 30)::int);
          END $$"""
              .formatted(noticeEvery, seed));

      assertThat(
              lines(
                  db.read("batchQuery=SELECT noisy(n) AS text FROM batch").selectExpr("md5(text)")))
          .containsExactlyInAnyOrderElementsOf(db.column("SELECT md5(noisy(n)) FROM t"));
    }
  }

  /** No INSERT stores such a text, but a damaged page or an extension can. */
  @Test
  void aTextWithAZeroByteIsReadWhole() throws SQLException {
    try (Schema db = new Schema()) {
      db.run(
          """
          CREATE FUNCTION unchecked(bytea) RETURNS text LANGUAGE internal STRICT AS 'byteasend';
          CREATE TABLE t (n int PRIMARY KEY, a text, b varchar);
          INSERT INTO t VALUES (1, unchecked('\\x610062'), unchecked('\\x0063'))""");
      assertThat(lines(db.read().selectExpr("hex(a) || ' ' || hex(b)")))
          .containsExactly("610062 0063");
    }
  }

  /** The server reports such a setting after the rows. */
  @Test
  void aQueryMayChangeASetting() throws SQLException {
    try (Schema db = new Schema()) {
      db.numbers(300);
      assertEachOnce(
          db.read("batchRows=100", "where=set_config('application_name', 'x' || n, true) <> ''"),
          300);
    }
  }

  @Test
  void theDetailOfAnErrorCanBeKeptOutOfLogs() throws SQLException {
    try (Schema db = new Schema()) {
      db.run("CREATE TABLE t (n int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'secret')");
      for (boolean shown : List.of(true, false)) {
        Dataset<Row> read =
            db.read("batchQuery=SELECT v::json FROM batch", "logServerErrorDetail=" + shown);
        assertThat(ExceptionUtils.getStackTrace(catchThrowable(read::collect)).contains("secret"))
            .isEqualTo(shown);
      }
    }
  }

  @Test
  void aMisuseFailsAndGivesNoWrongAnswer() throws SQLException {
    try (Schema db = new Schema();
        Session session =
            Sessions.of(new Options(db.options(), List.of()), "test").open("test", () -> false)) {
      ReconnectingConnection link = session.link();
      assertThatThrownBy(() -> link.stream("SELECT 1")).hasMessageContaining("its transaction");
      session.begin(session.basic(), List.of());
      RowStream rows = link.stream("SHOW port");
      assertThatThrownBy(() -> link.run(List.of("SELECT 1")))
          .hasMessageContaining("not all been read");
      assertThat(link.read(rows, (bytes, from, to) -> {})).isTrue();
      // SHOW reports no number of rows, so nothing proves that all have come.
      assertThatThrownBy(() -> link.read(rows, (bytes, from, to) -> {}))
          .hasMessageContaining("1 rows have come, but the server says \"SHOW\"");
    }
  }

  @Test
  void batchesShareTheirEntriesInTheServersStatistics() throws SQLException {
    try (Schema db = new Schema()) {
      db.numbers(3000);
      assertThat(Cost.of(db, db.read("batchRows=100")::collect).fetches()).isEqualTo(30);
      assertThat(
              db.number(
                  "SELECT count(*) FROM extensions.pg_stat_statements WHERE query LIKE 'SELECT eachbatch.%'"))
          .isBetween(1L, 3L);
    }
  }
}
