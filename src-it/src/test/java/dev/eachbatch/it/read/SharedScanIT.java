package dev.eachbatch.it.read;

import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.InSchema;
import java.nio.file.Path;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Spark copies parts of a plan after it has built their scans, so two nodes can hold one scan. */
class SharedScanIT extends InSchema {
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void oneNodesRuntimeFilterDoesNotNarrowAnother(boolean adaptive, @TempDir Path directory) {
    db.numbers(20_000);
    SparkSession session = spark().newSession();
    session.conf().set("spark.sql.adaptive.enabled", adaptive);
    session.read().format("eachbatch").options(db.options()).load().createOrReplaceTempView("big");
    String small = directory.resolve("a").toString();
    session
        .sql("SELECT int(id), if(id <= 3, 'x', 'y') AS tag FROM range(1, 11)")
        .write()
        .parquet(small);
    session.read().parquet(small).createOrReplaceTempView("a");

    Dataset<Row> count =
        session.sql(
            """
            SELECT count(*) FROM big WHERE NOT EXISTS (
              SELECT 1 FROM a WHERE tag = 'x' AND a.id + 1 = big.n GROUP BY tag HAVING count(*) > 0)""");
    assertThat(numbers(count)).containsExactly(19_997L);
    assertThat(numbers(count)).containsExactly(19_997L);
  }
}
