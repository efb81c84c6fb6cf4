package dev.eachbatch.internal.plan.range;

import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Table;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Chooses a key from a table's indexes. */
public final class KeyChoice {
  private KeyChoice() {}

  /**
   * Returns the keys of the usable indexes, best first: the primary key, then unique, plain and
   * short ones.
   */
  public static List<Key> best(Table table, Predicate<Index> usable) {
    return table.indexes().stream()
        .filter(index -> index.ordered() && usable.test(index))
        .sorted(
            Comparator.comparing((Index index) -> !index.primary())
                .thenComparing(index -> !(index.unique() && table.isUnique(index.columns())))
                .thenComparing(index -> !table.isUnique(index.columns()))
                .thenComparing(index -> !index.unique())
                .thenComparing(index -> index.columns().stream().anyMatch(KeyColumn::expression))
                .thenComparing(index -> -distinctShare(table, index))
                .thenComparing(index -> index.columns().size()))
        .map(index -> new Key(index.columns(), table.isUnique(index.columns())))
        .toList();
  }

  /** One column of the key that a user or a sort order asks for. */
  public record Wanted(Predicate<KeyColumn> is, boolean descending, boolean nullsFirst) {}

  /**
   * Returns the wanted key if the index has it from column {@code offset} on, forward or backward.
   */
  public static Optional<Key> match(Table table, Index index, int offset, List<Wanted> wanted) {
    if (!index.ordered() || offset + wanted.size() > index.columns().size()) {
      return Optional.empty();
    }
    List<KeyColumn> columns = index.columns().subList(offset, offset + wanted.size());
    Key forward = new Key(columns, table.isUnique(columns));
    return Stream.of(forward, forward.reversed()).filter(key -> fits(key, wanted)).findFirst();
  }

  /** Whether the key begins with the wanted columns, in the wanted order. */
  public static boolean fits(Key key, List<Wanted> wanted) {
    return wanted.size() <= key.columns().size()
        && IntStream.range(0, wanted.size())
            .allMatch(
                i -> {
                  KeyColumn column = key.columns().get(i);
                  Wanted part = wanted.get(i);
                  return part.is().test(column)
                      && column.sorts(part.descending(), part.nullsFirst());
                });
  }

  /** Whether an average value of the key has more rows than a batch should. */
  public static boolean coarse(Table table, Key key, long batchRows) {
    double share = 1;
    for (KeyColumn column : key.columns()) {
      Table.Spread spread = table.statistics().get(column.name());
      share *= spread == null ? table.rows() : spread.distinctShare() * table.rows();
    }
    return !key.unique() && share * batchRows < table.rows();
  }

  private static double distinctShare(Table table, Index index) {
    return index.columns().stream()
        .map(column -> table.statistics().get(column.name()))
        .mapToDouble(spread -> spread == null ? 0 : spread.distinctShare())
        .max()
        .orElse(0);
  }
}
