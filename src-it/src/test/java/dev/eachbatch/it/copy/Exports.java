package dev.eachbatch.it.copy;

import static dev.eachbatch.it.fixture.Sparks.spark;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Report;
import dev.eachbatch.it.fixture.Schema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Exports a test's schema, and looks at the result. */
public final class Exports {
  private Exports() {}

  public static Map<String, String> options(Schema db, String... pairs) {
    Map<String, String> options = db.options(pairs);
    options.remove("dbtable");
    return options;
  }

  /** With no pattern yet. */
  public static Database bare(Schema db, String... options) {
    return EachBatch.database(spark(), options(db, options));
  }

  public static Database of(Schema db, String... options) {
    return bare(db, options).include(db.name() + ".*");
  }

  public static Dataset<Row> copy(Schema db, Path dir, String table) {
    return spark().read().parquet(dir.resolve(db.name() + "." + table).toString());
  }

  /** Each table as "name STATE rows movedRows", without its schema. */
  public static List<String> summary(Report report) {
    return report.tables().stream()
        .map(
            table ->
                "%s %s %d %d"
                    .formatted(
                        table.name().replaceFirst("^\\w+\\.", ""),
                        table.state(),
                        table.rows(),
                        table.movedRows()))
        .toList();
  }

  /** PostgreSQL's own text is the oracle, so the columns are numbers and text. */
  public static void assertCopied(Schema db, Path dir, String table) {
    assertThat(rows(copy(db, dir, table)))
        .as(table)
        .isEqualTo(db.column(rowsOf(table)).stream().sorted().toList());
  }

  public static String rowsOf(String table) {
    return "SELECT (SELECT string_agg(key || '=' || coalesce(value, 'null'), ' ') FROM json_each_text(to_json(r))) FROM "
        + table
        + " r";
  }

  public static List<String> rows(Dataset<Row> copy) {
    return copy.collectAsList().stream()
        .map(
            row ->
                IntStream.range(0, row.size())
                    .mapToObj(i -> row.schema().fieldNames()[i] + "=" + row.get(i))
                    .collect(joining(" ")))
        .sorted()
        .toList();
  }

  /** The bytes of every file under it, each as a character. */
  public static String bytes(Path dir) throws IOException {
    StringBuilder all = new StringBuilder();
    for (String file : Files.exists(dir) ? files(dir) : List.<String>of()) {
      all.append(file)
          .append(
              new String(
                  Files.readAllBytes(dir.resolve(file)),
                  java.nio.charset.StandardCharsets.ISO_8859_1));
    }
    return all.toString();
  }

  /** Every file under it, by its relative path. */
  public static List<String> files(Path dir) throws IOException {
    try (Stream<Path> all = Files.walk(dir)) {
      return all.filter(Files::isRegularFile)
          .map(file -> dir.relativize(file).toString())
          .sorted()
          .toList();
    }
  }

  public static JsonNode manifest(Path dir) throws IOException {
    return new ObjectMapper().readTree(dir.resolve("_manifest.json").toFile());
  }

  /** The folder has the manifest and its files, and nothing else. */
  public static void assertTidy(Path dir) throws IOException {
    List<String> listed = new ArrayList<>(List.of("_manifest.json"));
    manifest(dir)
        .get("tables")
        .forEach(
            table ->
                table
                    .get("parts")
                    .forEach(
                        part ->
                            listed.add(
                                table.get("folder").asText() + "/" + part.get("file").asText())));
    assertThat(manifest(dir).get("complete").asBoolean()).isTrue();
    assertThat(files(dir))
        .containsExactlyInAnyOrderElementsOf(
            listed.stream().filter(path -> !path.endsWith("/")).toList());
  }
}
