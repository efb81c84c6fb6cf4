package dev.eachbatch.internal.options;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.postgres.connection.Connections;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class OptionsTest {
  private static Options options(String... pairs) {
    Map<String, Object> map = new HashMap<>(Map.of("url", "jdbc:postgresql://db/app"));
    for (int i = 0; i < pairs.length; i += 2) {
      map.put(pairs[i], pairs[i + 1]);
    }
    return Connections.options(map);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "90s",
        " 90 seconds ",
        "90 S",
        "1.5min",
        "1.5 Minutes",
        "90000ms",
        "90 sec",
        "90 secs",
        "PT1M30S"
      })
  void durationsAsPeopleTypeThem(String text) {
    assertThat(options(" STATEMENTTIMEOUT ", text).get(Option.STATEMENT_TIMEOUT))
        .isEqualTo(Duration.ofSeconds(90));
  }

  @Test
  void otherValuesAsPeopleTypeThem() {
    Options options =
        options(
            "batchrows",
            " 10,000 ",
            "Snapshot",
            " TRUE",
            "strategy",
            "Index ",
            "where",
            "  ",
            "queryTimeout",
            "7",
            "password",
            " x ");
    assertThat(options.get(Option.BATCH_ROWS)).isEqualTo(10_000);
    assertThat(options.get(Option.SNAPSHOT)).isTrue();
    assertThat(options.get(Option.STRATEGY)).isEqualTo("index");
    assertThat(options.has(Option.WHERE)).isFalse();
    assertThat(options.givenTimeout()).contains(Duration.ofSeconds(7));
    assertThat(options.endpoint().properties()).containsEntry("password", " x ");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "lockTimeout | 500 | give a duration with its unit",
        "lockTimeout | -1s | give 0, or a duration from 1ms to 24 days",
        "lockTimeout | 30 days | give 0, or a duration from 1ms to 24 days",
        "lockTimeout | Inf | give a duration with its unit",
        "snapshot | yes | Option snapshot is \"yes\": give true or false.",
        "batchRows | 1,5 | give a whole number",
        "batchRows | 99999999999999999999 | give a whole number",
        "snapshotId | x'; -- | give the id()",
        "snapshotMaxAge | 0 | the longest that a snapshot may hold back vacuum",
        "key | a,,b | give columns as in ORDER BY",
        "where | a = 'b | a quote is not closed",
        "numPartition | 4 | Did you mean numPartitions?",
        "table | users | Did you mean dbtable?",
        "ssl-mode | require | Did you mean sslmode?",
        "URL | jdbc:postgresql://other/app | is given twice"
      })
  void badOnesNameTheCause(String name, String value, String expected) {
    assertThatThrownBy(() -> options(name, value))
        .isInstanceOf(EachBatchException.class)
        .hasMessageContaining(expected);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "postgres://me:s3%40cret@db:5433/app?sslmode=require | jdbc:postgresql://db:5433/app | s3@cret",
        "POSTGRESQL://me:s3@c/r+et@a,[::1]:5/my%20app | jdbc:postgresql://a,[::1]:5/my+app | s3@c/r+et",
        "jdbc:postgresql://db/app?user=me&password=s3+cret | jdbc:postgresql://db/app | s3 cret",
        "jdbc:postgresql:app?password=s3cret&user=me&port=1 | jdbc:postgresql:///app?port=1 | s3cret"
      })
  void theUrlIsRidOfItsSecrets(String given, String url, String password) {
    Options options = options("url", given);
    assertThat(options.endpoint().url()).isEqualTo(url);
    assertThat(options.endpoint().properties())
        .containsEntry("user", "me")
        .containsEntry("password", password);
    assertThat(options.endpoint().toString()).doesNotContain("s3");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "postgres://me:s3cret%zz@db/app",
        "postgres://me:s3cret?@db/app",
        "host=db password=s3cret",
        "jdbc:postgresql://db/app&password=s3cret"
      })
  void aMalformedUrlIsNotQuoted(String url) {
    assertThatThrownBy(() -> options("url", url))
        .hasMessageContaining("not a PostgreSQL URL")
        .hasMessageNotContaining("s3cret")
        .hasNoCause();
  }

  @Test
  void theDriversOptionsPassThrough() {
    assertThat(
            options("SSLMODE", "require", "cloudSqlInstance", "x", "fetchSize", "9", "path", "p")
                .endpoint()
                .properties())
        .isEqualTo(Map.of("sslmode", "require", "cloudSqlInstance", "x"));
  }

  @Test
  void keys() {
    assertThat(
            KeyPart.parse(
                "\"a, desc\" DESC nulls last , coalesce(b, ',') /* c */, desc_ nulls First"))
        .containsExactly(
            new KeyPart("\"a, desc\"", true, false),
            new KeyPart("coalesce(b, ',')", false, false),
            new KeyPart("desc_", false, true));
  }

  @Test
  void theDocsHaveATableForEachGroup() throws IOException {
    String docs = Files.readString(Path.of("../docs/options.md"));
    for (OptionGroup group : OptionGroup.values()) {
      String head = "## " + group.title + "\n\n| Option | Default | Meaning |\n|---|---|---|\n";
      assertThat(docs)
          .contains(
              Option.all().stream()
                  .filter(option -> option.group() == group)
                  .map(
                      option ->
                          "| `%s` | %s | %s |\n"
                              .formatted(
                                  option.name(),
                                  option.fallback().map(value -> "`" + value + "`").orElse(""),
                                  option.meaning()))
                  .collect(joining("", head, "\n")));
    }
  }
}
