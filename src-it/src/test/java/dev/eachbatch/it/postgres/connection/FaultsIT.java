package dev.eachbatch.it.postgres.connection;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Killer;
import dev.eachbatch.it.fixture.Logs;
import dev.eachbatch.it.fixture.Schema;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Spark's local mode never retries a task, so whatever is survived here is survived inside one. */
class FaultsIT extends InSchema {
  @ParameterizedTest
  @ValueSource(strings = {"index", "pages"})
  void backendsKilledAtRandom(String strategy) throws Exception {
    db.numbers(60_000);
    String[] options = {"batchRows=300", "numPartitions=4", "strategy=" + strategy};
    try (Killer killer = new Killer(db, "^eachbatch (?!snapshot)")) {
      // A kill can hit a backend whose work is done, so only the retries show that one mattered.
      int retries = 0;
      for (int reads = 0; reads < 100 && retries < 15; reads++) {
        String log = Logs.during(() -> assertEachOnce(db.read(options), 60_000));
        retries += log.split("Trying again", -1).length - 1;
      }
      assertThat(killer.kills()).as("kills").isGreaterThanOrEqualTo(10);
      assertThat(retries).as("retries").isGreaterThanOrEqualTo(15);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"where", "indexWhere"})
  void goesOnFromTheFailedBatchOrStep(String stage) throws Exception {
    db.numbers(100);
    try (Gate gate = new Gate(db)) {
      Dataset<Row> rows =
          db.read(Gate.at(75).replace("where", stage), "batchRows=10", "numPartitions=1");
      Cost cost =
          Cost.of(
              db,
              () -> {
                CompletableFuture<List<Long>> result =
                    CompletableFuture.supplyAsync(() -> numbers(rows));
                gate.awaitArrival();
                db.run(
                    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE "
                        + Gate.WAITING);
                gate.open();
                assertEachOnce(result.join(), 100);
              });
      assertThat(cost.fetches()).isEqualTo(10);
      // Nine boundaries, and again at most the three of the failed round trip.
      assertThat(
              db.number(
                  "SELECT sum(rows) FROM extensions.pg_stat_statements WHERE query ~ '^FETCH|boundary$'"))
          .isBetween(9L, 12L);
    }
  }

  @Test
  void aPermanentErrorIsNotRetried() {
    db.numbers(10);
    assertThat(
            Logs.during(
                () ->
                    assertThat(failure(() -> db.read("where=1 / (n - 5) < 9").count()))
                        .contains(".t: division by zero")))
        .doesNotContain("Trying again");
  }

  @Test
  void aServerRestart(@TempDir Path directory) throws Exception {
    try (Cluster server = new Cluster(directory.resolve("data"));
        Schema own = new Schema(server.url());
        Gate gate = new Gate(own)) {
      own.numbers(100);
      Dataset<Row> rows = own.read(Gate.at(55), "batchRows=10");
      CompletableFuture<List<Long>> result = CompletableFuture.supplyAsync(() -> numbers(rows));
      gate.awaitArrival();
      server.restart(data -> {});
      assertEachOnce(result.get(), 100);
    }
  }
}
