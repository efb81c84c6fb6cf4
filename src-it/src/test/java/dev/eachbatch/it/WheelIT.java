package dev.eachbatch.it;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.fasterxml.jackson.databind.ObjectMapper;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Manual;
import dev.eachbatch.it.fixture.Minio;
import dev.eachbatch.it.fixture.PySpark;
import dev.eachbatch.it.fixture.Schema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Installs eachbatch with pip, in a new environment outside the checkout. The slow tests need
 * -Dmore=true.
 */
class WheelIT extends InSchema {
  @TempDir Path directory;

  private static void assumeMore() {
    assumeTrue(Boolean.getBoolean("more"), "needs -Dmore=true, as .ci/run --more gives it");
  }

  /**
   * The environment takes PySpark and the build's back end from the given one, so that pip needs no
   * index.
   */
  private void install(PySpark python, String requirement) throws Exception {
    python.finish(
        python.start(
            "job",
            "127.0.0.1",
            List.of("python", "-m", "venv", "--system-site-packages", "--without-pip", "env")));
    run(
        python,
        "python",
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-build-isolation",
        requirement);
  }

  private String wheel() throws Exception {
    try (PySpark python = new PySpark(0, directory)) {
      python.finish(
          python.start(
              "job",
              "127.0.0.1",
              List.of(
                  "python",
                  "-m",
                  "pip",
                  "wheel",
                  "--no-index",
                  "--no-build-isolation",
                  "--no-deps",
                  "-w",
                  "dist",
                  Manual.ROOT.resolve("connector").toString())));
      return "dist/" + Exports.files(directory.resolve("dist")).get(0);
    }
  }

  private Process start(PySpark python, String program, String... arguments) throws IOException {
    return python.start(
        "job",
        "127.0.0.1",
        ListUtils.union(
            List.of(directory.resolve("env/bin").resolve(program).toString()), List.of(arguments)));
  }

  private String run(PySpark python, String program, String... arguments) throws Exception {
    return python.finish(start(python, program, arguments));
  }

  private void assertExportsAndReads(PySpark python) throws Exception {
    assertThat(
            run(
                python,
                "eachbatch",
                "export",
                db.url(),
                "copy",
                "-t",
                "t",
                "-o",
                "passwordCommand=touch asked; echo none"))
        .contains("copy has 100 rows");
    Exports.assertCopied(db, directory.resolve("copy"), "t");
    assertThat(directory.resolve("asked")).exists();
    assertThat(
            run(
                python,
                "python",
                "-c",
                """
        import eachbatch, pyspark.sql
        spark = eachbatch.configure(pyspark.sql.SparkSession.builder).config("spark.ui.enabled", "false").getOrCreate()
        print(spark.read.format("eachbatch").load(url="%1$s", dbtable="t").count(), eachbatch.table(spark, url="%1$s", dbtable="t").count().count)
        """
                    .formatted(db.url())))
        .isEqualTo("100 100\n");
  }

  @Test
  void theWheelExportsReadsAndSyncs() throws Exception {
    db.numbers(100);
    try (PySpark python = new PySpark(0, directory)) {
      install(python, wheel());
      assertExportsAndReads(python);
      Files.writeString(directory.resolve("shop.yaml"), "table: t\niceberg: lake\n");
      assertThat(run(python, "eachbatch", "sync", db.url(), "shop", "--config", "shop.yaml"))
          .contains("shop has 100 rows");
      assertThat(directory.resolve("lake/shop/t/metadata")).isDirectory();
      if (Boolean.getBoolean("more")) {
        assertThat(Exports.files(directory.resolve("cache/eachbatch")))
            .singleElement()
            .asString()
            .endsWith(".jsa");
        assertThat(
                run(python, "eachbatch", "verify", db.url(), "shop", "--iceberg", "lake", "--json"))
            .startsWith("{");
      }
    }
  }

  @Test
  void aGitUrlInstallsTheSame() throws Exception {
    assumeMore();
    db.numbers(100);
    try (PySpark python = new PySpark(0, directory)) {
      install(python, "git+file://" + Manual.ROOT + "#subdirectory=connector");
      assertExportsAndReads(python);
    }
  }

  @ParameterizedTest
  @CsvSource({"0, --delta", "1, --iceberg"})
  void theCommandFetchesWhatItsSparkNeedsForS3(int which, String format) throws Exception {
    assumeMore();
    db.numbers(20000);
    try (PySpark python = new PySpark(which, directory);
        Minio minio = new Minio(directory)) {
      install(python, wheel());
      python.environment.putAll(minio.environment());
      Process killed =
          start(
              python,
              "eachbatch",
              "export",
              db.url(),
              "s3://lake/copy",
              "-t",
              "t",
              "-o",
              "batchRows=200",
              "-o",
              "numPartitions=1",
              "-o",
              "batchPause=150ms");
      python.await(
          killed,
          () ->
              Stream.ofNullable(directory.resolve("minio/lake/copy/_eachbatch").toFile().list())
                      .flatMap(Stream::of)
                      .filter(name -> name.startsWith("receipt"))
                      .count()
                  > 1);
      killed.destroyForcibly().waitFor();
      Schema.await("the server has let go", () -> db.backends("true") == 0);
      assertThat(
              new ObjectMapper()
                  .readTree(
                      run(
                          python,
                          "eachbatch",
                          "export",
                          db.url(),
                          "s3://lake/copy",
                          "-t",
                          "t",
                          "-o",
                          "batchRows=200",
                          "--json"))
                  .findValue("moved_rows")
                  .asLong())
          .isBetween(1L, 19000L);
      assertThat(run(python, "eachbatch", "verify", db.url(), "s3a://lake/copy", "--exact"))
          .contains("The copy equals the database.");
      assertThat(
              run(
                  python,
                  "eachbatch",
                  "sync",
                  db.url(),
                  "shop",
                  "-t",
                  "t",
                  format,
                  "s3://lake/tables"))
          .contains("shop has 20,000 rows");
      assertThat(
              run(
                  python,
                  "eachbatch",
                  "verify",
                  db.url(),
                  "shop",
                  "--exact",
                  format,
                  "s3://lake/tables"))
          .contains("The copy equals the database.");
    }
  }
}
