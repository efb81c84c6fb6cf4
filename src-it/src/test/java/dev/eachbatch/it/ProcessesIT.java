package dev.eachbatch.it;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.EachBatch;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Forked;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Sparks;
import dev.eachbatch.it.stream.StreamIT;
import dev.eachbatch.loader.Loaders;
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.core.config.Configurator;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.StreamingQuery;
import org.apache.spark.sql.streaming.Trigger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests that need a JVM of their own. Each nested class is such a JVM's main class. */
class ProcessesIT extends InSchema {
  @TempDir Path directory;

  @Test
  void hugeRowsAtTheEndOfTinyOnesFitASmallHeap() throws Exception {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, 'x' AS body FROM generate_series(1, 300000) g; ALTER TABLE t ADD PRIMARY KEY (n); ANALYZE t",
        "INSERT INTO t SELECT g, body FROM generate_series(300001, 301500) g, (SELECT repeat('y', 1 << 20) AS body OFFSET 0) b",
        "CREATE VIEW large AS SELECT repeat('z', (149 + n) << 20) AS body FROM t WHERE n = 1",
        "CREATE VIEW wide AS SELECT b AS b1, b AS b2, b AS b3, b AS b4, b AS b5 FROM (SELECT repeat('z', (59 + n) << 20) AS b FROM t WHERE n = 1) b",
        "CREATE VIEW giant AS SELECT repeat('z', (799 + n) << 20) AS body FROM t WHERE n = 1");
    assertThat(
            Forked.finish(
                Forked.start(directory, SmallHeap.class, "768m", Map.of(), db.url()), directory))
        .contains(
            "[301500," + (300_000 + (1500L << 20)) + "]",
            "column \"body\" holds a value of 150 MB, which is too large",
            "a row is too large for the 768 MB heap")
        .containsPattern("wide, batch .*: a row is too large")
        .containsPattern("giant, batch .*: a row is too large");
  }

  public static final class SmallHeap {
    public static void main(String[] args) throws IOException {
      try (SparkSession spark = spark()) {
        Function<String, Dataset<Row>> read =
            table ->
                spark
                    .read()
                    .format("eachbatch")
                    .option("url", args[0])
                    .option("dbtable", table)
                    .load();
        for (String view : List.of("large", "wide", "giant")) {
          System.out.println(failure(() -> read.apply(view).selectExpr("hash(*)").first()));
        }
        System.out.println(
            read.apply("t").selectExpr("count(*)", "sum(octet_length(body))").first());
      }
    }
  }

  @Test
  void anExportSurvivesAKilledDriver() throws Exception {
    db.numbers(1000);
    try (Gate gate = new Gate(db)) {
      Process driver =
          Forked.start(
              directory,
              Exporter.class,
              "1g",
              Map.of(),
              db.url(),
              Gate.at(650).substring("where=".length()));
      try {
        await(
            "the export has begun", () -> Files.exists(directory.resolve("checkpoint/offsets/0")));
        await(
            "the third micro-batch is under way",
            () -> Files.exists(directory.resolve("checkpoint/offsets/2")));
        gate.awaitArrival();
      } finally {
        driver.destroyForcibly().waitFor();
      }
    }
    await("its backends are gone", () -> db.backends("true") == 0);
    Cost cost =
        Cost.of(
            db,
            () ->
                assertThat(
                        catchThrowable(() -> assertEachOnce(StreamIT.export(db, directory), 1000)))
                    .isNull());
    assertThat(cost.fetchedRows()).isEqualTo(500);
  }

  public static final class Exporter {
    public static void main(String[] args) throws Exception {
      spark()
          .readStream()
          .format("eachbatch")
          .options(
              Map.of(
                  "url",
                  args[0],
                  "dbtable",
                  "t",
                  "where",
                  args[1],
                  "maxRowsPerTrigger",
                  "250",
                  "batchRows",
                  "50"))
          .load()
          .writeStream()
          .trigger(Trigger.AvailableNow())
          .option("checkpointLocation", "checkpoint")
          .start("out")
          .awaitTermination();
    }
  }

  @Test
  void executorsInOtherProcessesShareTheSnapshotAndNothingShowsThePassword() throws Exception {
    db.numbers(4000);
    String password = "marker" + UUID.randomUUID();
    String url = db.role(password).substring("url=".length());
    db.run("GRANT SELECT ON t TO " + db.name() + "_reader");
    Path jars = Files.createDirectories(directory.resolve("home/jars"));
    Files.createFile(jars.resolveSibling("RELEASE"));
    int i = 0;
    for (String jar : System.getProperty("java.class.path").split(File.pathSeparator, -1)) {
      if (jar.endsWith(".jar")) {
        Files.createSymbolicLink(jars.resolve(i++ + ".jar"), Path.of(jar));
      }
    }
    Map<String, String> environment =
        Map.of(
            "SPARK_HOME",
            jars.getParent().toString(),
            "SPARK_SCALA_VERSION",
            scala.util.Properties.versionNumberString().substring(0, 4),
            "TEST_URL",
            url,
            "TEST_PASSWORD",
            password);
    try (Background transfers = Background.transfers(db, 4000)) {
      String output =
          Forked.finish(Forked.start(directory, Clustered.class, "1g", environment), directory);
      assertThat(output)
          .contains(
              "balances: [[0,4000], [0,4000], [0,4000], [0,4000]]", "division by zero", "key: (n)");
      assertThat(transfers.rounds()).isGreaterThan(10);
    }
    List<Path> written;
    try (Stream<Path> files = Files.walk(directory)) {
      written = files.filter(file -> Files.isRegularFile(file) && !file.startsWith(jars)).toList();
    }
    assertThat(written.toString()).contains("events/", "offsets/0", "spark.log", "stderr");
    for (Path file : written) {
      assertThat(Files.readString(file, StandardCharsets.ISO_8859_1).contains(password))
          .as("the password is in " + file)
          .isFalse();
    }
  }

  public static final class Clustered {
    public static void main(String[] args) throws Exception {
      Configurator.setLevel("dev.eachbatch", Level.TRACE);
      Configurator.setRootLevel(Level.INFO);
      try (SparkSession spark =
          Sparks.builder("local-cluster[2,1,1024]")
              .config("spark.eventLog.enabled", "true")
              .config("spark.eventLog.compress", "false")
              .config(
                  "spark.eventLog.dir",
                  Files.createDirectory(Path.of("events")).toAbsolutePath().toString())
              .config("spark.executor.extraJavaOptions", "-Duser.timezone=Asia/Tokyo")
              .config("spark.task.maxFailures", "1")
              .getOrCreate()) {
        Map<String, String> options =
            Map.of(
                "url",
                System.getenv("TEST_URL"),
                "password",
                System.getenv("TEST_PASSWORD"),
                "dbtable",
                "t",
                "batchRows",
                "200");
        List<Row> balances = new ArrayList<>();
        for (String strategy : List.of("index", "pages")) {
          Dataset<Row> balance =
              spark
                  .read()
                  .format("eachbatch")
                  .options(options)
                  .option("snapshot", true)
                  .option("strategy", strategy)
                  .load()
                  .selectExpr("sum(v)", "count(*)");
          balances.add(balance.first());
          balances.add(balance.first());
          balance.explain("extended");
          balance.explain("formatted");
        }
        System.out.println("balances: " + balances);
        System.out.println(EachBatch.table(spark, options).plan());
        catchThrowable(
                spark
                        .read()
                        .format("eachbatch")
                        .options(options)
                        .option("where", "1 / (n - 5) < 9")
                        .load()
                    ::count)
            .printStackTrace(System.out);
        StreamingQuery query =
            spark
                .readStream()
                .format("eachbatch")
                .options(options)
                .load()
                .writeStream()
                .trigger(Trigger.AvailableNow())
                .option("checkpointLocation", "checkpoint")
                .format("noop")
                .start();
        query.awaitTermination();
        query.explain(true);
        System.out.println(query.lastProgress());
      }
    }
  }

  @Test
  void anOldDriverOnTheClassPathIsNamed() throws Exception {
    String classPath =
        Path.of("target/dependency/old-pgjdbc.jar").toAbsolutePath()
            + File.pathSeparator
            + System.getProperty("java.class.path");
    assertThat(
            Forked.finish(
                Forked.start(
                    directory, Loading.class, "256m", Map.of("CLASSPATH", classPath), db.url()),
                directory))
        .contains("has pgjdbc 42.2, and eachbatch needs 42.3 or later", "old-pgjdbc.jar");
  }

  public static final class Loading {
    public static void main(String[] args) {
      System.out.println(
          failure(() -> Loaders.open(Map.of("url", args[0])).table("t").find(1).get()));
    }
  }
}
