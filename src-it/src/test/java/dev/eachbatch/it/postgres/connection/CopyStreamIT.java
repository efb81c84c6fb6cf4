package dev.eachbatch.it.postgres.connection;

import static dev.eachbatch.it.fixture.Sparks.lines;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.Schema;
import java.sql.SQLException;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;

/**
 * Rows are taken straight from the driver's buffer, wherever that ends and whatever lies between.
 */
class CopyStreamIT {
  @Property(tries = 8, seed = "29")
  void rowsOfAnySizeArriveAmongNotices(
      @ForAll int seed, @ForAll @IntRange(min = 1, max = 40) int noticeEvery) throws SQLException {
    try (Schema db = new Schema()) {
      db.numbers(3000);
      // Most texts are short, and a few are longer than the buffer. Each is full of CopyData's tag.
      db.run(
          """
          CREATE FUNCTION noisy(n int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
            IF n %% %d = 0 THEN RAISE NOTICE 'row %%', n; END IF;
            RETURN n || repeat('d', (400000 * (abs(hashint4extended(n, %d) %% 10000) / 10000.0::float8) ^ 30)::int);
          END $$"""
              .formatted(noticeEvery, seed));

      assertThat(
              lines(
                  db.read("batchQuery=SELECT noisy(n) AS text FROM batch").selectExpr("md5(text)")))
          .containsExactlyInAnyOrderElementsOf(db.column("SELECT md5(noisy(n)) FROM t"));
    }
  }
}
