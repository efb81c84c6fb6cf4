package dev.eachbatch.internal.write.spark;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.spark.compat.Clauses;
import dev.eachbatch.internal.spark.compat.Clauses.Clause;
import dev.eachbatch.internal.write.TargetFacts;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** The table has the columns a, b, c and g. Column c has a default, and g is computed. */
class ChangeKindsTest {
  private static final TargetFacts FACTS =
      new TargetFacts(
          Table.opaque(
              1,
              "t",
              "t",
              "t",
              Stream.of("a", "b", "c", "g")
                  .map(name -> new Column(name, name, PgType.builtIn("int4"), 23, -1))
                  .toList(),
              false),
          new TextRow(List.of("computed", "defaults"), List.of("[\"g\"]", "[\"c\", \"g\"]")));

  /** Each letter names a column. */
  private static Clause clause(String given, String defaults) {
    return new Clause(letters(given), letters(defaults));
  }

  private static Set<String> letters(String text) {
    return text.chars().mapToObj(Character::toString).collect(toSet());
  }

  private static List<String> kinds(List<Clause> inserts, boolean deletes, Clause... updates) {
    return new ChangeKinds(FACTS, 4)
        .of(new Clauses(inserts, List.of(updates), deletes, Set.of())).stream()
            .map(
                kind -> kind.operation() + " " + names(kind.given()) + "/" + names(kind.defaults()))
            .toList();
  }

  private static String names(Set<Column> columns) {
    return columns.stream().map(Column::name).sorted().collect(joining());
  }

  @Test
  void deletesComeFirstThenTheSmallestUpdatesAndInsertsLast() {
    assertThat(kinds(List.of(clause("a", "bc")), true, clause("abc", ""), clause("b", "")))
        .containsExactly("delete /", "update b/", "update abc/", "insert a/");
  }

  @Test
  void aRowThatEitherClauseCouldHaveMadeSetsOnlyWhatBothSet() {
    assertThat(kinds(List.of(), false, clause("ab", ""), clause("bc", "")))
        .startsWith("update b/")
        .containsExactlyInAnyOrder("update b/", "update ab/", "update bc/");
  }

  @Test
  void aDefaultMustBeInEveryClauseOrNone() {
    assertThat(kinds(List.of(), false, clause("a", "c"))).containsExactly("update a/c");
    assertThat(kinds(List.of(clause("a", "bc"), clause("ab", "c")), false))
        .containsExactly("insert ab/");
    assertThatThrownBy(() -> kinds(List.of(clause("a", "c"), clause("ac", "")), false))
        .hasMessageContaining("Only some clauses of this MERGE leave column \"c\"");
  }

  @Test
  void onlyAStarMayNameAComputedColumn() {
    assertThat(kinds(List.of(), false, clause("abcg", ""))).containsExactly("update abc/");
    assertThatThrownBy(() -> kinds(List.of(), false, clause("ag", "")))
        .hasMessageContaining("\"g\" of t is generated");
  }
}
