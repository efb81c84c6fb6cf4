package dev.eachbatch.internal.plan.range;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Table;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/**
 * Columns whose values find rows through an index.
 *
 * @param columns the columns in the order that they were asked for, with the index's operators
 * @param unique whether one set of values finds at most one row
 */
public record IndexMatch(List<KeyColumn> columns, boolean unique) implements Serializable {
  /** Finds an index that begins with all of these columns, or a unique one on some of them. */
  public static Optional<IndexMatch> of(Table table, List<Column> wanted) {
    Set<String> names = wanted.stream().map(Column::name).collect(toSet());
    List<IndexMatch> matches = new ArrayList<>();
    for (Index index : table.indexes()) {
      Map<String, KeyColumn> served = new HashMap<>();
      index.columns().stream()
          .takeWhile(c -> !c.expression() && c.natural() && names.contains(c.name()))
          .forEach(column -> served.put(column.name(), column));
      boolean unique = index.unique() && served.size() == index.columns().size();
      if (!index.partial() && (unique || served.size() == names.size())) {
        matches.add(
            new IndexMatch(
                wanted.stream()
                    .map(column -> served.getOrDefault(column.name(), column.plain()))
                    .toList(),
                unique));
      }
    }
    return matches.stream().min(Comparator.comparing(match -> !match.unique));
  }
}
