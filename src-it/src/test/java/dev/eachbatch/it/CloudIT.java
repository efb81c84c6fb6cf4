package dev.eachbatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.Minio;
import dev.eachbatch.it.fixture.PySpark;
import dev.eachbatch.it.fixture.Schema;
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * A sync as it runs in a cloud: on a cluster, into a REST catalog on S3, with a login that expires.
 */
class CloudIT {
  @TempDir Path directory;

  @Test
  void aSyncOutlastsAnExecutorAndItsPasswordAndPyIcebergReadsIt() throws Exception {
    try (PySpark python = new PySpark(0, directory);
        Minio minio = new Minio(directory);
        Cluster server = Cluster.withPasswords(directory.resolve("data"));
        Schema db = new Schema(server.url())) {
      String url = db.role("first-marker").replaceAll("^url=|&password=.*", "");
      Path password = Files.writeString(directory.resolve("password"), "first-marker");
      db.numbers(4000);
      db.run(
          "CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u TABLE t; CREATE TABLE s AS TABLE t",
          "GRANT ALL ON s, t, u TO PUBLIC",
          "GRANT CREATE ON SCHEMA " + db.name() + " TO PUBLIC");
      python.environment.putAll(minio.environment());
      List<String> storage =
          List.of(
              "io-impl=org.apache.iceberg.aws.s3.S3FileIO",
              "s3.endpoint=" + minio.endpoint(),
              "s3.path-style-access=true",
              "warehouse=s3://lake/rest");
      String catalog = startCatalog(python, db, storage);
      List<Process> workers = new ArrayList<>();
      List<String> flags =
          new ArrayList<>(
              List.of(
                  "--master",
                  python.cluster(workers, 2, "127.0.0.1"),
                  "--py-files",
                  PySpark.BUNDLE,
                  "--jars",
                  String.join(
                      ",",
                      PySpark.BUNDLE,
                      dependency("iceberg-4.1.jar"),
                      dependency("iceberg-aws-bundle.jar"))));
      Stream.concat(
              Stream.of(
                  "spark.executor.cores=1",
                  "spark.sql.shuffle.partitions=2",
                  "spark.eventLog.enabled=true",
                  "spark.eventLog.compress=false",
                  "spark.eventLog.dir=" + directory,
                  "spark.datasource.eachbatch.passwordCommand=cat " + password,
                  "spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog"),
              Stream.concat(storage.stream(), Stream.of("type=rest", "uri=" + catalog))
                  .map("spark.sql.catalog.lake."::concat))
          .forEach(setting -> flags.addAll(List.of("--conf", setting)));

      Process job;
      try (Gate gate = new Gate(db)) {
        job = python.submit(flags, "src-it/src/test/python/cloud_job.py", url);
        python.await(job, () -> db.backends(Gate.WAITING) == 2);
        db.run("ALTER ROLE %s_reader PASSWORD 'second-marker'".formatted(db.name()));
        Files.writeString(password, "second-marker");
        PySpark.killExecutor(workers.get(0));
        // The executor that lives on has to log in again, with a password that is refused at first.
        db.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE " + Gate.WAITING);
      }
      assertThat(python.finish(job).lines())
          .containsSubsequence(
              "WRITTEN WRITTEN WRITTEN", "UNCHANGED UNCHANGED MERGED", "equal True");
      assertThat(Files.readString(directory.resolve("job.err"))).contains("Lost executor");
      assertNoFileHas("-marker", password);

      // PyIceberg needs another Python than PySpark's, and is installed beside MinIO.
      String lakePython = Path.of(System.getProperty("minio")).resolveSibling("python").toString();
      String reader = Path.of("src/test/python/iceberg_reader.py").toAbsolutePath().toString();
      assertThat(
              python
                  .finish(
                      python.start(
                          "job", "127.0.0.1", List.of(lakePython, reader, catalog, "t", "u")))
                  .lines())
          .containsExactlyElementsOf(
              db.column(
                  "(SELECT n || ' ' || v FROM t ORDER BY n) UNION ALL (SELECT n || ' ' || v FROM u ORDER BY n)"));
    }
  }

  private String startCatalog(PySpark python, Schema db, List<String> storage) throws Exception {
    int port = Cluster.freePort();
    Path module = Path.of("rest-catalog/target").toAbsolutePath();
    List<String> command =
        new ArrayList<>(
            List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-cp",
                module.resolve("classes")
                    + File.pathSeparator
                    + Files.readString(module.resolve("classpath")),
                "dev.eachbatch.it.rest.RestCatalog",
                "" + port,
                "uri=" + db.url()));
    command.addAll(storage);
    python.awaitPort(python.start("catalog", "127.0.0.1", command), port);
    return "http://127.0.0.1:" + port;
  }

  private void assertNoFileHas(String text, Path except) throws IOException {
    List<String> files =
        Exports.files(directory).stream()
            .filter(file -> !file.matches("(data|minio)/.*|.*\\.jar") && !except.endsWith(file))
            .toList();
    assertThat(files.toString()).contains("stderr", "job.err", "app-");
    for (String file : files) {
      assertThat(
              Files.readString(directory.resolve(file), StandardCharsets.ISO_8859_1).contains(text))
          .as(file)
          .isFalse();
    }
  }

  private static String dependency(String jar) {
    return Path.of("target/dependency", jar).toAbsolutePath().toString();
  }
}
