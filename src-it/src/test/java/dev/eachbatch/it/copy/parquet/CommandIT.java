package dev.eachbatch.it.copy.parquet;

import static dev.eachbatch.it.copy.Exports.assertCopied;
import static dev.eachbatch.it.copy.Exports.assertTidy;
import static dev.eachbatch.it.copy.Exports.bare;
import static dev.eachbatch.it.copy.Exports.copy;
import static dev.eachbatch.it.copy.Exports.files;
import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.ObjectMapper;
import dev.eachbatch.cli.Main;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Forked;
import dev.eachbatch.it.fixture.InSchema;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiFunction;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Runs the command in this JVM, and in one of its own where it is to be stopped. */
class CommandIT extends InSchema {
  @TempDir Path dir;

  private record Ran(int code, String out, String err) {}

  /** Replaces the words URL and DIR with the test's database and folder. */
  private String[] arguments(String... words) {
    return Stream.of(words)
        .map(
            word ->
                word.equals("URL")
                    ? db.url()
                    : word.equals("DIR") ? dir.resolve("copy").toString() : word)
        .toArray(String[]::new);
  }

  private Ran run(String... words) {
    spark();
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    ByteArrayOutputStream err = new ByteArrayOutputStream();
    int code =
        Main.run(
            new PrintStream(out, true, UTF_8), new PrintStream(err, true, UTF_8), arguments(words));
    return new Ran(code, out.toString(UTF_8), err.toString(UTF_8));
  }

  @Test
  void itExportsVerifiesAndPlans() throws IOException {
    db.numbers(100);
    db.run("CREATE TABLE \"a=b\" AS SELECT 1 AS n, 'x' AS secret; CREATE TABLE no AS SELECT 1");
    assertThat(run("export", "URL", "DIR", "-t", "t", "--dry-run").out())
        .contains("planned", "pages", "Nothing was written");
    assertThat(dir).isEmptyDirectory();
    Ran export =
        run(
            "export",
            "URL",
            "DIR",
            "-t",
            db.name() + ".*",
            "-T",
            "no",
            "--where",
            "\"a=b\" = n = 1",
            "--where=t=n <= 30",
            "--drop-column",
            "*.secret",
            "--mask",
            "t.v=n * 2",
            "-o",
            " MaxConnections = 3");
    assertThat(export.out())
        .as(export.err())
        .containsPattern("\\.t +written +30 +\\d KiB +1 +30\n")
        .contains("has 31 rows. Moved 31,");
    assertThat(lines(copy(db, dir.resolve("copy"), "t").selectExpr("sum(v)")))
        .containsExactly("930");
    assertThat(run("verify", "URL", "DIR").out()).endsWith("not all of it was compared.\n");
    assertThat(run("verify", "URL", "DIR", "--mask", "t.v=N*2").out())
        .endsWith("The copy equals the database.\n");
    db.run("DELETE FROM t WHERE n = 1");
    assertThat(run("verify", "URL", "DIR").code()).isZero();
    Ran inexact = run("verify", "URL", "DIR", "--exact", "--mask", "t.v=N*2", "--json");
    assertThat(inexact.code()).isEqualTo(3);
    assertThat(inexact.out()).contains("\"equal\" : false").doesNotContain("Masked columns");
    Ran refused = run("export", "URL", "DIR", "-t", db.name() + ".*", "--json");
    assertThat(refused.code()).isEqualTo(2);
    assertThat(new ObjectMapper().readTree(refused.out()).get("table").asText())
        .isEqualTo(db.name() + ".\"a=b\"");
    assertThat(run("export", "URL", "DIR", "-t", "t", "--replace-choices", "--dry-run").out())
        .contains("By replaceChoices");
    Files.delete(dir.resolve(files(dir).get(1)));
    Ran damaged = run("verify", "URL", "DIR", "--json");
    assertThat(damaged.code()).isEqualTo(3);
    assertThat(new ObjectMapper().readTree(damaged.out()).findValuesAsText("state"))
        .containsExactly("DAMAGED", "CHANGED");
    assertThat(run("plan", "URL", "t", "--json").out()).contains("\"strategy\" : \"index\"");
  }

  @Test
  void aFileGivesFlagsAndFlagsOverruleIt() throws IOException {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, 'x' AS a, 'x' AS b, 'x' AS c, 'x' AS d, 'x' AS e FROM generate_series(1, 20) g; CREATE TABLE u ()");
    String file =
        Files.writeString(
                dir.resolve("shop.yaml"),
                """
      table: u
      Drop_Column: [t.a]
      where: ["t=n <= 010"]
      mask:
        t.c: NULL
        t.d: "'file'"
      option: {maxConnections: 3}
      json: yes
      dry-run: false
      """)
            .toString();
    Ran ran =
        run(
            "export",
            "--config",
            file,
            "-t",
            "t",
            "--drop-column",
            "t.b",
            "--mask",
            "t.d='flag'",
            "--",
            "URL",
            "DIR");
    assertThat(new ObjectMapper().readTree(ran.out()).findValuesAsText("rows"))
        .as(ran.err())
        .containsExactly("10");
    assertThat(Exports.rows(copy(db, dir.resolve("copy"), "t").where("n = 10")))
        .containsExactly("n=10 c=null d=flag e=x");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '~',
      value = {
        "drop-columns: [t.v] | Did you mean drop-column?",
        "every: 1m | Its keys are: conf,",
        "mask: {t.v: 'hunter2' x} | is not YAML, at line 1",
        "mask: {t.v: } | needs text for mask",
        "mask: {t.v: '555-0100'} | has a mask in single quotes",
        "{table: t, Table: u} | has the key table twice",
        "dry-run: hunter2 | needs true or false",
        "option password=hunter2: x | has the key \"option…\"",
        "[hunter2] | must have a key"
      })
  void aWrongFileIsRefusedAndNotQuoted(String text, String message) throws IOException {
    Ran ran =
        run(
            "export",
            "URL",
            "DIR",
            "--json",
            "--config",
            Files.writeString(dir.resolve("shop.yaml"), text).toString());
    assertThat(ran.err()).contains(message).doesNotContain("hunter2");
    assertThat(ran.out()).contains("\"kind\" : \"CONFIGURATION\"");
    assertThat(ran.code()).isEqualTo(2);
  }

  @Test
  void itRunsAndControlsABackfill() throws IOException {
    db.numbers(100);
    BiFunction<String, String, Ran> backfill =
        (command, rest) ->
            run(
                ("backfill|" + command + "|URL|" + rest + "-o|ledgerTable=" + db.name() + ".ledger")
                    .split("\\|", -1));
    String raise = "raise|t|--set|v = v + 1 + 0 / (n - 50)|--max-failed-rows|1|";
    assertThat(backfill.apply("run", raise + "--dry-run|").out()).contains("About 100 rows");
    assertThat(backfill.apply("list", "").out()).isEqualTo("There is no backfill.\n");
    Path file = Files.writeString(dir.resolve("job.yaml"), "where: n > 10");
    assertThat(
            backfill.apply("run", raise + "--dry-run|--where|n < 20|--config|" + file + "|").out())
        .contains("n > 10", "n < 20");
    assertThat(backfill.apply("run", raise + "--max-run-time|0|-o|batchRows=10|").code())
        .isEqualTo(75);
    assertThat(backfill.apply("pause", "raise|").out()).contains("PAUSED, 10.0%");
    assertThat(backfill.apply("tune", "raise|batchRows=30|").out())
        .contains("tuned {batchRows=30}");
    assertThat(backfill.apply("tune", "raise|-o|batchRows=|").out())
        .contains("PAUSED")
        .doesNotContain("tuned");
    assertThat(backfill.apply("resume", "rais|").err()).contains("Did you mean \"raise\"?");
    assertThat(backfill.apply("resume", "raise|").code()).isZero();
    CompletableFuture<Ran> watch =
        CompletableFuture.supplyAsync(() -> backfill.apply("status", "raise|--watch|"));
    assertThat(backfill.apply("run", raise).code()).isEqualTo(3);
    assertThat(watch.join().out()).contains("DONE_WITH_FAILURES", "1 set aside");
    assertThat(backfill.apply("failures", "raise|").out()).isEqualTo("[50] division by zero\n");
    assertThat(backfill.apply("run", "raise|t|--set|v = v + 1|--amend|--retry-failures|").code())
        .isZero();
    assertThat(backfill.apply("run", "raise|t|--set|v = v + 1|").out())
        .contains("finished earlier");
    assertThat(
            new ObjectMapper()
                .readTree(backfill.apply("list", "--json|").out())
                .findValuesAsText("rows"))
        .containsExactly("100");
    assertThat(backfill.apply("restart", "raise|").out()).contains("NOT_STARTED");
    assertThat(db.number("SELECT sum(v) FROM t")).isEqualTo(100);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "0 | --help | Exit codes",
        "0 | export -h | Patterns are as for pg_dump",
        "2 | exprot URL DIR | Did you mean",
        "2 | export URL | Missing required parameter: 'DIR'",
        "2 | export URL DIR postgresql://app:hunter2@db/shop | (hidden)",
        "2 | export URL DIR --password hunter2 | (hidden)",
        "2 | export URL --json | \"kind\" : \"CONFIGURATION\"",
        "2 | export URL DIR --where t=v::text<>'\uFFFD' | set LC_ALL",
        "2 | export URL DIR --conf spark.sql.parquet.compression.codec=zip | zip",
        "2 | export URL DIR --mask t.v=md5(v + 'hunter2') | (hidden)",
        "2 | plan URL nothing --json | \"table\" : \"nothing\"",
        "2 | export URL DIR -t nothing --json | \"table\" : null",
        "2 | export URL DIR -t nothing | matches no table",
        "2 | export URL DIR --config none.yaml | cannot be read",
        "2 | export URL abfs://lake@account/shop | --packages org.apache.hadoop:hadoop-azure:3.",
        "2 | export jdbc:aws-wrapper:postgresql://db/shop DIR | get an IAM token with passwordCommand",
        "2 | sync URL shop --delta DIR --iceberg DIR | not both",
        "2 | export URL DIR --mask t.v | --mask needs a name, an equals sign and a value",
        "2 | export URL DIR -o maxConections=3 | Did you mean maxConnections?",
        "2 | export URL DIR --json -o maxConnections=x | \"kind\" : \"CONFIGURATION\"",
        "1 | export postgresql://nobody:hunter2@localhost:PORT/postgres DIR | nobody",
        "75 | verify postgresql://app:hunter2@localhost:FREE/shop DIR | Cannot connect"
      })
  void eachEndHasItsCodeAndShowsNoPassword(int code, String line, String message)
      throws IOException {
    Ran ran =
        run(
            line.replace("PORT", db.column("SHOW port").get(0))
                .replace("FREE", "" + Cluster.freePort())
                .split(" ", -1));
    assertThat(ran.out() + ran.err()).contains(message).doesNotContain("hunter2", "\tat ");
    assertThat(ran.code()).isEqualTo(code);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void stoppedOrKilledItGoesOnWhereItWas(boolean killed) throws Exception {
    db.numbers(20000);
    Path copy = dir.resolve("copy");
    Process process =
        Forked.start(
            dir,
            Main.class,
            "1g",
            Map.of(),
            arguments(
                "export",
                "URL",
                "DIR",
                "-t",
                "t",
                "-o",
                "batchRows=200",
                "-o",
                "numPartitions=1",
                "-o",
                "batchPause=150ms"));
    try {
      await(
          "a part is staged",
          () ->
              !process.isAlive()
                  || Stream.ofNullable(copy.resolve("_eachbatch").toFile().list())
                          .flatMap(Stream::of)
                          .filter(name -> name.startsWith("receipt"))
                          .count()
                      > 1);
      // SIGTERM is handled as Ctrl-C is, which a child in the background would ignore.
      if (killed) {
        process.destroyForcibly();
      } else {
        process.destroy();
      }
      process.waitFor();
    } finally {
      process.destroyForcibly();
    }
    if (!killed) {
      assertThat(
              Files.readAllLines(dir.resolve("output.txt")).stream()
                  .filter(
                      text ->
                          !text.matches(
                              "Picked up .*| *\\d+%  [\\d,]+ rows  [\\d,]+ rows/s  [\\d:]+ left")))
          .containsExactly("Stopped. The same command goes on from here.");
      assertThat(files(copy)).noneMatch(name -> name.endsWith(".lock"));
    }
    await("the server has let go", () -> db.backends("true") == 0);
    assertThat(
            bare(db, "batchRows=200")
                .include("t")
                .export(copy.toString())
                .tables()
                .get(0)
                .movedRows())
        .isBetween(1L, 19000L);
    assertCopied(db, copy, "t");
    assertTidy(copy);
  }
}
