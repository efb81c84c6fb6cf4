package dev.eachbatch.internal.write;

import static dev.eachbatch.internal.write.Fixtures.column;
import static dev.eachbatch.internal.write.Fixtures.match;
import static dev.eachbatch.internal.write.Fixtures.written;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Operation;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.LongStream;
import org.apache.commons.lang3.StringUtils;
import org.junit.jupiter.api.Test;

class WriteSqlTest {
  private static final WrittenColumn V = written("v", "text");
  private static final MatchSql MATCH = match(1, written("n", "int4"), V, written("day", "date"));

  private static WriteSql sql(Column... defaults) {
    return new WriteSql(MATCH, Set.of(defaults), true, Optional.empty());
  }

  private static List<String> replacementChecks(List<Column> old, WrittenColumn... columns) {
    return new ReplacedValues(Fixtures.table(old, List.of()))
        .checks(new IncomingSql(List.of(columns), Optional.of(" FROM staged WHERE true")), true);
  }

  @Test
  void aBatchSendsEachColumnOnceAndStagedRowsNone() {
    for (Operation operation : Operation.values()) {
      assertThat(StringUtils.countMatches(sql().statement(operation), '?')).isEqualTo(3);
      assertThat(sql().staged(Scope.of("s.t", "true"), " FROM staged").statement(operation))
          .doesNotContain("?", "/*");
    }
    assertThat(
            List.of(
                MATCH.matches(), MATCH.first(KeyFault.MISSING), MATCH.first(KeyFault.DUPLICATE)))
        .allMatch(query -> StringUtils.countMatches(query, '?') == 1);
  }

  @Test
  void everyLookAtTheStoredRowsHasTheScopesCondition() {
    String condition = Scope.TEMPLATE.condition();
    assertThat(
            List.of(
                sql().statement(Operation.UPDATE),
                sql().statement(Operation.DELETE),
                sql().lock(),
                MATCH.matches(),
                MATCH.first(KeyFault.MISSING)))
        .allMatch(each -> each.contains(condition));
    assertThat(StringUtils.countMatches(sql().statement(Operation.UPSERT), condition)).isEqualTo(2);
  }

  @Test
  void aDefaultIsLeftOutOfAnInsertAndAssignedByAnUpdate() {
    assertThat(sql(V.column()).statement(Operation.INSERT))
        .contains(
            "(\"n\", \"day\") OVERRIDING SYSTEM VALUE SELECT eachbatch_c0, eachbatch_c2 FROM");
    assertThat(sql(V.column()).statement(Operation.UPDATE))
        .contains("SET \"v\" = DEFAULT, \"day\" = CASE");
  }

  @Test
  void aReplacedColumnIsComparedWithItsNamesakeAlone() {
    List<Column> old = List.of(column("day", "date"), column("other", "date"));
    assertThat(replacementChecks(old, written("day", "date")))
        .singleElement()
        .asString()
        .contains("target.\"day\"", "'9999-12-31'");
    assertThat(replacementChecks(List.of(column("day", "text")), written("day", "date"))).isEmpty();
  }

  @Test
  void aNewColumnIsComparedWithEachThatItMayHaveBeen() {
    List<Column> old =
        List.of(
            column("kept", "date"),
            column("at", "timestamptz"),
            column("list", "int4[]"),
            column("note", "text"));
    assertThat(replacementChecks(old, written("kept", "text"), written("renamed", "date")))
        .singleElement()
        .asString()
        .contains("target.\"at\"");
    assertThat(replacementChecks(old, written("renamed", "int4[]")))
        .singleElement()
        .asString()
        .contains("array_dims(target.\"list\")");
  }

  @Test
  void aSequenceIsMovedToTheFurthestNumberWithinItsLimit() {
    assertThat(new SequenceSql(0, 9, 1, 1, 1000).past(LongStream.of(5, 1001, 7)))
        .isNotEmpty()
        .allMatch(move -> move.contains("((7)::numeric"));
    assertThat(new SequenceSql(0, 9, -1, 1, -1000).past(LongStream.of(-5, -1001, -7)))
        .isNotEmpty()
        .allMatch(move -> move.contains("((-7)::numeric"));
  }
}
