package dev.eachbatch.internal.write;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Subtree;
import dev.eachbatch.internal.model.Table;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Makes the tables, columns and rows that a write would get from the catalog and from Spark. */
final class Fixtures {
  static final List<String> STAND_INS = List.of("0001-01-01", "9999-12-31");

  private Fixtures() {}

  static Column column(String name, String type) {
    PgType scalar = PgType.builtIn(type.replace("[]", ""));
    return new Column(
        name, '"' + name + '"', type.endsWith("[]") ? scalar.inArray() : scalar, 0, -1);
  }

  /** Returns a column whose values have been through a cache, so that a date may be a stand-in. */
  static WrittenColumn written(String name, String type) {
    Column column = column(name, type);
    Set<Lookalikes.Loss> losses = type.endsWith("[]") ? Set.of(Lookalikes.Loss.BOUNDS) : Set.of();
    Lookalikes lookalikes =
        new Lookalikes(column, losses, type.equals("date") ? STAND_INS : List.of());
    return new WrittenColumn(column, lookalikes, Optional.empty(), -1, WrittenColumn.Generated.NO);
  }

  static MatchSql match(int keyColumns, WrittenColumn... columns) {
    return new MatchSql(
        Scope.TEMPLATE,
        new IncomingSql(List.of(columns), Optional.empty()),
        Stream.of(columns).limit(keyColumns).map(each -> each.column().plain()).toList(),
        new MatchSql.Rules(true, false, Optional.empty()));
  }

  static Table table(List<Column> columns, List<Subtree> subtrees, String... partitionColumns) {
    List<Leaf> leaves = subtrees.stream().flatMap(subtree -> subtree.leaves().stream()).toList();
    return new Table(
        1,
        "s.t",
        "s.t",
        "t",
        Table.Kind.PARTITIONED,
        columns,
        List.of(),
        leaves,
        subtrees,
        Set.of(partitionColumns),
        Map.of(),
        0,
        false,
        true,
        true);
  }

  static PendingRow row(long position, @Nullable String... values) {
    return new PendingRow(Arrays.asList(values), new byte[0], 0, new long[0], position);
  }
}
