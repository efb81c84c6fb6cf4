package dev.eachbatch.it;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.fasterxml.jackson.databind.ObjectMapper;
import dev.eachbatch.it.backfill.BackfillIT;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.CommitCutter;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Manual;
import dev.eachbatch.it.fixture.PySpark;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Shop;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class PythonIT extends InSchema {
  private static final String BUNDLE = PySpark.BUNDLE;

  @TempDir Path directory;

  @ParameterizedTest
  @ValueSource(ints = {0, 1})
  void theModuleComesWithThePackage(int which) throws Exception {
    assumeTrue(
        which == 1 || Boolean.getBoolean("more"),
        "the newest PySpark runs these calls through Spark Connect");
    db.numbers(100);
    try (PySpark python = new PySpark(which, directory)) {
      assertThat(
              python.finish(
                  python.submit(PySpark.PACKAGES, "src-it/src/test/python/api.py", db.url())))
          .contains("all passed with pyspark.sql.session");
    }
  }

  @Test
  void theRecipesRunWithTheBundle() throws Exception {
    try (Shop shop = new Shop()) {
      assertRecipes(shop, ".*");
    }
    assertThat(directory.resolve("out/snapshots/shop/orders/_SUCCESS")).exists();
  }

  @Test
  void aPandasUdfFillsAColumnOfPgvector() throws Exception {
    assumeTrue(Boolean.getBoolean("pgvector"), "needs a server with pgvector, as .ci/run gives it");
    try (Shop shop = new Shop();
        Connection connection = DriverManager.getConnection(shop.url())) {
      assertRecipes(shop, "docs/computing.md");
      assertThat(
              Schema.column(
                  connection,
                  "SELECT concat_ws(' ', pg_typeof(embedding), embedding) FROM users WHERE id = 12"))
          .containsExactly("vector [18,1,1]");
    }
  }

  /** Runs the cells of the pages that match, and compares their output with the manual's. */
  private void assertRecipes(Shop shop, String pages) throws Exception {
    String printed;
    try (PySpark python = new PySpark(0, directory)) {
      printed =
          python.finish(
              python.submit(
                  List.of(
                      "--master",
                      "local[2]",
                      "--conf",
                      "spark.sql.shuffle.partitions=2",
                      "--conf",
                      "spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog",
                      "--conf",
                      "spark.sql.catalog.lake.type=hadoop",
                      "--conf",
                      "spark.sql.catalog.lake.warehouse=" + directory.resolve("lake"),
                      "--jars",
                      BUNDLE + "," + Path.of("target/dependency/iceberg-4.1.jar").toAbsolutePath(),
                      "--py-files",
                      BUNDLE),
                  "src-it/src/test/python/manual.py",
                  Manual.ROOT.resolve(Manual.PYTHON).toString(),
                  Manual.ROOT.resolve(Manual.SAMPLE).toString(),
                  shop.url(),
                  pages));
    }
    List<String> outputs = List.of(Manual.CELL.split(printed, -1));
    List<Manual.Example> examples =
        Manual.examples("python").stream()
            .filter(example -> example.page().matches(pages))
            .toList();
    assertThat(outputs).as(printed).hasSize(1 + examples.size());
    for (int i = 0; i < examples.size(); i++) {
      Manual.Example example = examples.get(i);
      assertThat(outputs.get(i + 1).strip())
          .as("%s:%n%s", example.page(), example.code())
          .isEqualTo(example.output());
    }
  }

  @Test
  void aClusterLosesExecutorsAndSpeculatesAndTheResultsAreExact() throws Exception {
    db.numbers(4000);
    db.run("CREATE TABLE u AS TABLE t", "CREATE TABLE appended (id bigint)");

    try (PySpark python = new PySpark(0, directory);
        CommitCutter lossy = new CommitCutter(db, "LOCK TABLE")) {

      // Spark speculates only on another host, so each worker has a loopback address of its own.
      List<Process> workers = new ArrayList<>();
      String master = python.cluster(workers, 1, "127.0.0.1", "127.0.0.2");
      Process job;
      try (Gate gate = new Gate(db)) {
        job =
            python.submit(
                Stream.concat(
                        PySpark.PACKAGES.stream(),
                        Stream.of(
                            "--master",
                            master,
                            "--conf",
                            "spark.speculation=true",
                            "--conf",
                            "spark.speculation.quantile=0.5",
                            "--conf",
                            "spark.speculation.efficiency.enabled=false",
                            "--conf",
                            "spark.sql.shuffle.partitions=2"))
                    .toList(),
                "src-it/src/test/python/cluster_job.py",
                db.url(),
                lossy.url());
        python.await(job, () -> db.backends(Gate.WAITING) == 2);
        db.run("UPDATE t SET v = 10", "DELETE FROM u WHERE n % 2 = 0");
        PySpark.killExecutor(workers.get(0));
      }
      python.await(job, () -> python.output().contains("exported"));
      try (Gate gate = new Gate(db)) {
        Files.createFile(directory.resolve("raise"));
        python.await(job, () -> db.backends(Gate.WAITING) == 2);
        PySpark.killExecutor(workers.get(1));
      }
      python.await(job, () -> python.output().contains("raised"));
      try (Gate gate = new Gate(db)) {
        Files.createFile(directory.resolve("again"));
        python.await(job, () -> db.backends("application_name LIKE '% p0 backfill again'") == 2);
      }
      python.await(job, () -> python.output().contains("found"));
      try (Gate gate = new Gate(db)) {
        Files.createFile(directory.resolve("overwrite"));
        // Two waiting backends mean that the task and its speculative attempt have both staged
        // rows.
        python.await(job, () -> db.backends(Gate.WAITING) == 2);
        PySpark.killExecutor(workers.get(0));
      }
      python.await(job, () -> python.output().contains("written"));
      assertThat(lossy.cuts()).isEqualTo(1);
      assertThat(db.column("SELECT concat_ws(' ', count(*), count(DISTINCT id)) FROM appended"))
          .containsExactly("3000 3000");
      String staging =
          "SELECT count(*) FROM pg_tables WHERE schemaname = current_schema() AND tablename ~ 'staging'";
      try (Gate gate = new Gate(db)) {
        Files.createFile(directory.resolve("killed"));
        python.await(job, () -> db.backends(Gate.WAITING) > 0);
        List<ProcessHandle> children = job.descendants().toList();
        job.destroyForcibly().waitFor();
        children.forEach(ProcessHandle::destroyForcibly);
      }
      Schema.await("the driver's backends are gone", () -> db.backends("true") == 0);
      assertThat(db.number(staging)).isEqualTo(1);
      db.read()
          .limit(0)
          .write()
          .format("eachbatch")
          .options(db.options("dbtable=u"))
          .mode("append")
          .save();
      assertThat(db.number(staging)).isZero();
      assertThat(db.column("SELECT concat_ws(' ', count(*), sum(v)) FROM u"))
          .containsExactly("4000 48000");
      assertThat(python.output().lines())
          .containsSubsequence(
              "t 4000 8002000 0",
              "u 4000 8002000 0",
              "raised 4000",
              "raised again 4000",
              "found 4000 48000");

      Process command;
      try (Gate gate = new Gate(db)) {
        command =
            python.sparkSubmit(
                "job",
                List.of(
                    "--master",
                    master,
                    "--conf",
                    "spark.speculation=true",
                    "--conf",
                    "spark.speculation.efficiency.enabled=false",
                    "--conf",
                    "spark.speculation.quantile=0.5",
                    BUNDLE,
                    "export",
                    db.url(),
                    directory + "/copy",
                    "-t",
                    "t",
                    "-t",
                    "u",
                    "--json",
                    "-o",
                    "batchRows=50",
                    "--where",
                    Gate.at(701).replace("where=", "t=")));
        // The second waiting backend belongs to a speculative attempt.

        python.await(command, () -> db.backends(Gate.WAITING) == 2);
        PySpark.killExecutor(workers.get(0));
      }
      assertThat(new ObjectMapper().readTree(python.finish(command)).findValuesAsText("rows"))
          .containsExactly("4000", "4000");
      Exports.assertCopied(db, directory.resolve("copy"), "t");
      Exports.assertCopied(db, directory.resolve("copy"), "u");
    }
    assertThat(BackfillIT.values(db)).containsExactly("12 x 4000");
  }

  @Test
  void aClientOfSparkConnectHasTheModuleAndTheProcedures() throws Exception {
    db.numbers(100);
    int port = Cluster.freePort();
    try (PySpark python = new PySpark(0, directory)) {
      List<String> server = new ArrayList<>(PySpark.PACKAGES);
      server.addAll(
          List.of(
              "--master",
              "local[2]",
              "--conf",
              "spark.connect.grpc.binding.address=127.0.0.1",
              "--conf",
              "spark.connect.grpc.binding.port=" + port,
              "--class",
              "org.apache.spark.sql.connect.service.SparkConnectServer",
              "spark-internal"));
      Process started = python.sparkSubmit("server", server);
      // The test waits for the port, because the client's own retries come at ever longer
      // intervals.
      python.awaitPort(started, port);
      Process client =
          python.run(
              "src-it/src/test/python/connect.py", "sc://127.0.0.1:" + port, db.url(), db.name());
      assertThat(python.finish(client).lines())
          .containsExactly("read 50 3775", "backfill DONE", "open 2", "kept True", "rows 110");
      python.environment.putAll(
          Map.of("SPARK_REMOTE", "sc://127.0.0.1:" + port, "PYTHONPATH", BUNDLE));
      try (Schema own = new Schema()) {
        own.numbers(100);
        assertThat(python.finish(python.run("src-it/src/test/python/api.py", own.url())))
            .contains("all passed with pyspark.sql.connect.session");
      }
      assertThat(Files.readString(directory.resolve("server.err")))
          .contains("eachbatch")
          .doesNotContain("pepper");
    }
    assertThat(BackfillIT.values(db)).containsExactly("1 x 110");
  }

  @Test
  void theBundleExportsOnSparkThreeAndOtherReadersOpenItsFiles() throws Exception {
    db.run(
        """
     CREATE TABLE t AS SELECT n, n % 3 = 0 AS flag, (n / 8.0)::numeric(9,3) AS price, -n::numeric AS wide, 'é' || n % 7 AS note, date '2020-01-01' + n AS day,
       timestamp '2020-01-01' + n * interval '1 s' AS at, CASE WHEN n % 2 = 0 THEN ARRAY[n, NULL] END AS cells FROM generate_series(1, 50000) n;
     CREATE TABLE empty (n int, at timestamptz)""");
    String copy = directory + "/copy/" + db.name();
    try (PySpark three = new PySpark(1, directory);
        PySpark readers = new PySpark(0, directory)) {
      assertThat(
              three.finish(
                  three.sparkSubmit(
                      "job", List.of(BUNDLE, "export", db.url(), "copy", "-t", db.name() + ".*"))))
          .contains("copy has 50,000 rows");
      assertThat(
              readers
                  .finish(
                      readers.run(
                          "src-it/src/test/python/readers.py", copy + ".t", copy + ".empty"))
                  .lines())
          .containsExactly(
              "50000 n flag price wide note day at cells",
              "1 False 0.125 -1.000000000000000000 é1 2020-01-02 2020-01-01 00:00:01 None",
              "2 False 0.250 -2.000000000000000000 é2 2020-01-03 2020-01-01 00:00:02 [2, None]",
              "0 n at");
    }
  }
}
