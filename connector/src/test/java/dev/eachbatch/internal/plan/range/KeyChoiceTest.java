package dev.eachbatch.internal.plan.range;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Table;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Which key is walked, and how a filter narrows it. */
class KeyChoiceTest {
  private static KeyColumn column(String name) {
    Column column = new Column(name, name, PgType.builtIn("int8"), 20, -1);
    return column.declared(1, name.equals("email"), new Column.Origin(1, 20, 0)).plain();
  }

  private static Index index(boolean unique, String... names) {
    return new Index(Stream.of(names).map(KeyChoiceTest::column).toList(), true, unique, false, "");
  }

  private static final Index PRIMARY = new Index(List.of(column("id")), true, true, true, "");
  private static final Key ID = new Key(PRIMARY.columns(), true);

  private static Table table(Index... indexes) {
    Leaf leaf = new Leaf(1, "t", 10_000, 100, true, "", 2, false);
    Map<String, Table.Spread> statistics =
        Map.of("tenant", new Table.Spread(8, 1e-5, 0), "at", new Table.Spread(8, 0.5, 1));
    return new Table(
        1,
        "t",
        "t",
        "t",
        Table.Kind.PLAIN,
        List.of(),
        List.of(indexes),
        List.of(leaf),
        List.of(),
        Set.of(),
        statistics,
        81_920_000,
        false,
        true,
        true);
  }

  private static Narrowing tenantIsFive(Index... indexes) {
    return new Narrowing(table(indexes), List.of(ColumnConstraint.of("tenant", Op.EQ, "5")));
  }

  @Test
  void thePrimaryKeyIsBestAndANullableUniqueIndexIsNotUnique() {
    Table table =
        table(
            index(false, "tenant"),
            index(false, "at"),
            index(true, "email"),
            index(true, "code"),
            PRIMARY);
    assertThat(KeyChoice.best(table, Index::walkable).stream().map(key -> key + " " + key.unique()))
        .containsExactly("id true", "code true", "email false", "at false", "tenant false");
  }

  @Test
  void anIndexServesItsReverseButNoMixedOrder() {
    Index index = index(false, "tenant", "at");
    KeyChoice.Wanted tenantDown =
        new KeyChoice.Wanted(column -> column.name().equals("tenant"), true, true);
    Predicate<KeyColumn> at = column -> column.name().equals("at");
    assertThat(
            KeyChoice.match(
                    table(index),
                    index,
                    0,
                    List.of(tenantDown, new KeyChoice.Wanted(at, true, true)))
                .map(Key::toString))
        .hasValue("tenant DESC, at DESC");
    assertThat(
            KeyChoice.match(
                table(index),
                index,
                0,
                List.of(tenantDown, new KeyChoice.Wanted(at, false, false))))
        .isEmpty();
  }

  @Test
  void aKeyOfTenValuesInAMillionRowsIsCoarse() {
    assertThat(KeyChoice.coarse(table(), new Key(List.of(column("tenant")), false), 10_000))
        .isTrue();
    assertThat(KeyChoice.coarse(table(), new Key(List.of(column("at")), false), 10_000)).isFalse();
  }

  @Test
  void anEqualityPinsThePrefixOfAnIndexThatEndsInTheKey() {
    Key key = tenantIsFive(PRIMARY, index(false, "tenant", "id")).choose(ID, false, false);
    assertThat(key.columns()).isEqualTo(ID.columns());
    assertThat(key.pinned()).containsExactly(KeyPredicate.of(column("tenant"), Op.EQ, "5"));
  }

  @Test
  void anIndexInWhichAnUpdateMovesARowNeedsASnapshot() {
    Narrowing narrowing = tenantIsFive(PRIMARY, index(false, "tenant", "at", "id"));
    assertThat(narrowing.choose(ID, false, false)).isEqualTo(ID);
    assertThat(narrowing.choose(ID, false, true)).hasToString("at, id");
    assertThat(narrowing.choose(ID, true, true)).isEqualTo(ID);
  }

  @Test
  void aSkipScanIsOnlyForFewValues() {
    Narrowing none =
        new Narrowing(table(index(false, "tenant", "id"), index(false, "at")), List.of());
    assertThat(none.distinct(Set.of("tenant"), Set.of()).map(Key::toString)).hasValue("tenant");
    assertThat(none.distinct(Set.of("at"), Set.of())).isEmpty();
  }
}
