package dev.eachbatch.internal.write;

import static dev.eachbatch.internal.write.Fixtures.match;
import static dev.eachbatch.internal.write.Fixtures.row;
import static dev.eachbatch.internal.write.Fixtures.written;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.PartitionBounds;
import dev.eachbatch.internal.model.Subtree;
import dev.eachbatch.internal.model.Table;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class KeyRoutingTest {
  private static final WrittenColumn A = written("a", "text");
  private static final WrittenColumn DAY = written("day", "date");
  private static final Scope ALL = Scope.of("s.t", "true");

  /** Returns a table of 100 hash partitions, which take three locks each. */
  private static Table hashed(WrittenColumn... by) {
    List<Leaf> leaves =
        IntStream.range(0, 100)
            .mapToObj(i -> new Leaf(i, "t" + i, 1, 1, false, "", 3, false))
            .toList();
    Subtree.Hash hash =
        new Subtree.Hash(
            1,
            Stream.of(by).map(each -> each.column().plain()).toList(),
            leaves.stream()
                .map(leaf -> new Subtree.Remainder(100, leaf.oid(), List.of(leaf), List.of()))
                .toList());
    Subtree whole =
        new Subtree("s.t", "", PartitionBounds.of(List.of()), leaves, Optional.of(hash));
    return Fixtures.table(
        List.of(), List.of(whole), Stream.of(by).map(WrittenColumn::name).toArray(String[]::new));
  }

  private static String condition(Routing routing, PendingRow... rows) {
    return routing
        .scope(Stream.of(rows).map(row -> new Routing.Visit(row, 0, 0)).toList())
        .condition()
        .replace("pg_catalog.", "");
  }

  @Test
  void aKeyMustHaveEveryPartitionColumn() {
    assertThat(KeyRouting.of(hashed(A, DAY), ALL, match(1, A, DAY))).isEmpty();
    assertThat(KeyRouting.of(hashed(A, DAY), ALL, match(2, A, DAY)).orElseThrow().locks())
        .isEqualTo(78);
  }

  @Test
  void oneColumnIsPrunedByAListOfItsValues() {
    Routing routing = KeyRouting.of(hashed(A), ALL, match(2, DAY, A)).orElseThrow();
    assertThat(
            condition(
                routing,
                row(0, "2024-01-01", "it's"),
                row(1, "2024-01-02", "it's"),
                row(2, "2024-01-03", null)))
        .contains("target.\"a\" = ANY (ARRAY['it''s']::text[])")
        .doesNotContain("2024");
  }

  @Test
  void aHashOfTwoColumnsIsPrunedRowByRowInSmallBatches() {
    Routing routing = KeyRouting.of(hashed(A, DAY), ALL, match(2, A, DAY)).orElseThrow();
    assertThat(condition(routing, row(0, "x", "2024-01-01"), row(1, null, "2024-01-02")))
        .isEqualTo(
            "((target.\"a\" = 'x'::text AND target.\"day\" = '2024-01-01'::date) OR (false AND target.\"day\" = '2024-01-02'::date))");
    assertThat(routing.mostRows()).isLessThan(1000);
  }

  @Test
  void aStandInDoesNotPruneTheInfinityThatItMayMean() {
    Routing routing = KeyRouting.of(hashed(DAY), ALL, match(1, DAY)).orElseThrow();
    assertThat(condition(routing, row(0, "9999-12-31")))
        .contains("ARRAY['9999-12-31', 'infinity']");
    assertThat(condition(routing, row(0, "2024-01-01"))).doesNotContain("infinity");
  }

  @Test
  void aValueThatLooksLikeAMarkIsNotFilledIn() {
    Scope scope = Scope.of("s.t", "a = '" + Scope.TEMPLATE.table() + "'");
    assertThat(scope.fill(Scope.TEMPLATE.table() + " WHERE " + Scope.TEMPLATE.condition()))
        .isEqualTo("s.t WHERE " + scope.condition());
  }
}
