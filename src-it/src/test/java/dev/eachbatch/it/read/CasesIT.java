package dev.eachbatch.it.read;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.Schema;
import java.io.IOException;
import java.io.InputStream;
import java.sql.SQLException;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** Runs each case of cases.sql, whose header gives the format. */
class CasesIT {
  @TestFactory
  Stream<DynamicTest> cases() throws IOException {
    try (InputStream file = CasesIT.class.getResourceAsStream("/cases.sql")) {
      return Arrays.stream(new String(file.readAllBytes(), UTF_8).split("-- case: ", -1))
          .skip(1)
          .map(
              text ->
                  DynamicTest.dynamicTest(
                      text.lines().findFirst().orElseThrow(), () -> check(text)));
    }
  }

  private static void check(String text) throws SQLException {
    try (Schema db = new Schema()) {
      db.run(text.substring(text.indexOf('\n')));
      String[] options =
          field(text, "options").stream()
              .flatMap(line -> Arrays.stream(line.split("; ", -1)))
              .toArray(String[]::new);
      if (!field(text, "rows").isEmpty()) {
        List<Row> rows = db.sql("SELECT n, spark_partition_id() FROM t", options).collectAsList();
        assertThat(rows.stream().map(row -> row.get(0)))
            .doesNotHaveDuplicates()
            .hasSize(Integer.parseInt(field(text, "rows").get(0)));
        assertThat(rows.stream().map(row -> row.get(1)).distinct()).hasSizeGreaterThan(1);
        return;
      }
      String query = field(text, "spark").get(0);
      if (field(text, "error").isEmpty()) {
        assertThat(lines(db.sql(query, options)))
            .containsExactlyInAnyOrderElementsOf(field(text, "expect"));
      } else {
        assertThat(failure(() -> db.sql(query, options).collectAsList()))
            .contains(field(text, "error").get(0).split(", ", -1));
      }
    }
  }

  private static List<String> field(String text, String name) {
    String prefix = "-- " + name + ": ";
    return text.lines()
        .filter(line -> line.startsWith(prefix))
        .map(line -> line.substring(prefix.length()))
        .toList();
  }
}
