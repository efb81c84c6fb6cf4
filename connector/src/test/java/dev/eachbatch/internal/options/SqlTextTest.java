package dev.eachbatch.internal.options;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SqlTextTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "a = ';'",
        "a = E'\\';'",
        "a = $x$;$x$",
        "\"a;\" = 1",
        "a /* ; /* ; */ ; */ = 1",
        "a -- ;\n = 1"
      })
  void aQuotedSemicolonEndsNoStatement(String sql) {
    assertThat(SqlText.fragment(sql + "; -- the end")).isEqualTo(sql);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "a = 1; DELETE FROM t",
        "(a; b)",
        "a) OR (b",
        "a = 'x",
        "a = $x$;$y$",
        "a /* /* */",
        "a = '\\'; b",
        "a$x$; b$x$"
      })
  void whatCouldEscapeItsParenthesesIsRefused(String sql) {
    assertThatThrownBy(() -> SqlText.fragment(sql)).isInstanceOf(IllegalArgumentException.class);
  }

  @Test
  void namesAreFoldedAsPostgresFoldsThem() {
    assertThat(SqlText.names("ÉTAT = \"Mixed\"\"Case\" AND 'Text' <> x$1"))
        .containsExactlyInAnyOrder("État", "Mixed\"Case", "and", "x$1");
  }

  @Test
  void onlyTheOperatorsQuestionMarkIsEscaped() {
    String sql = "doc ? 'why?' AND \"??\" ?| a";
    String escaped = SqlText.withDoubleQuestionMarks(sql);
    assertThat(escaped).isEqualTo("doc ?? 'why?' AND \"??\" ??| a");
    assertThat(SqlText.withSingleQuestionMarks(escaped)).isEqualTo(sql);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "UPDATE t SET a = f(b, c), D = e WHERE g = 1, h | a d",
        "UPDATE t SET (a, b) = (SELECT c, d FROM u) FROM v, w | a b",
        "UPDATE t SET a = b IS DISTINCT FROM c, d[e] = 1 | a d",
        "UPDATE t SET a = CASE WHEN b THEN c END, d = 1 | a d"
      })
  void theTargetsOfASetList(String sql, String columns) {
    assertThat(Assignments.columns(sql)).containsExactlyInAnyOrder(columns.split(" ", -1));
  }
}
