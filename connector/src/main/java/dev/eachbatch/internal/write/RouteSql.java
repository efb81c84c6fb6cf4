package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Subtree;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Sorts the rows of a write by the partitions that they belong in, so that each transaction locks
 * only a few. It steers locks alone: a statement finds all its rows, however they are grouped.
 *
 * @param query takes the key's parameters, and returns the number of each row's group
 * @param columns the partition columns, by their places in the key
 * @param locks the most that one group takes
 */
record RouteSql(String query, Map<Integer, KeyColumn> columns, long locks) implements Serializable {
  /** Stands in a statement for the condition that {@link #confined} puts there. */
  static final String PLACE = "false /* the batch's partitions */";

  private record Group(String condition, long locks) {}

  /** Empty unless the key has every partition column, and sends each as its own type. */
  static Optional<RouteSql> of(Table table, List<KeyColumn> key, List<WriteSql.Value> values) {
    Map<Integer, KeyColumn> columns = new TreeMap<>();
    for (int i = 0; i < key.size(); i++) {
      if (table.partitionColumns().contains(key.get(i).name()) && values.get(i).via().isEmpty()) {
        columns.put(i, key.get(i));
      }
    }
    List<Group> groups = packed(groups(table.subtrees(), "true"));
    if (columns.size() < table.partitionColumns().size() || groups.size() < 2) {
      return Optional.empty();
    }
    // The empty query lends its columns' collations.
    String query =
        "SELECT CASE %s ELSE 0 END FROM (SELECT %s FROM ONLY %s WHERE false UNION ALL SELECT %s) incoming"
            .formatted(
                IntStream.range(0, groups.size())
                    .mapToObj(i -> "WHEN %s THEN %d".formatted(groups.get(i).condition(), i))
                    .collect(joining(" ")),
                columns.values().stream()
                    .map(column -> column.sql() + " AS " + Quote.name(column.name()))
                    .collect(joining(", ")),
                table.name(),
                columns.values().stream()
                    .map(column -> Quote.unnest("?", column.type()))
                    .collect(joining(", ")));
    return Optional.of(
        new RouteSql(query, columns, groups.stream().mapToLong(Group::locks).max().orElseThrow()));
  }

  /** The parameters of the {@link #query}, for these keys. */
  List<String> parameters(List<List<@Nullable String>> keys) {
    List<String> all = Quote.columns(keys, Collections.max(columns.keySet()) + 1);
    return columns.keySet().stream().map(all::get).toList();
  }

  /**
   * The statement, confined to the partitions of these keys. PostgreSQL locks every partition that
   * constants do not rule out. The OR keeps it from searching an index for all of them, for each
   * row.
   */
  String confined(String statement, List<List<@Nullable String>> keys) {
    if (!statement.contains(PLACE)) {
      return statement;
    }
    List<String> conditions = new ArrayList<>();
    columns.forEach(
        (place, column) -> {
          KeyColumn stored = column.at("target." + column.sql());
          String values =
              Quote.array(
                  keys.stream().map(key -> key.get(place)).distinct().toList(),
                  column.type().sql());
          conditions.add(
              Conditions.any(
                  List.of(
                      KeySql.compare(stored, Op.EQ, "ANY (" + values + ")"),
                      KeySql.nullTest(stored, true))));
        });
    return statement.replace(PLACE, Conditions.all(conditions));
  }

  /** PostgreSQL prunes by a list of values only where a hash is of one column. */
  private static List<Group> groups(List<Subtree> subtrees, String scope) {
    List<Group> groups = new ArrayList<>();
    for (Subtree subtree : subtrees) {
      String within = scope + " AND " + PartitionSql.within(List.of(subtree.bounds()));
      long locks = Leaf.locks(subtree.leaves());
      Subtree.Hash hash = subtree.hash().filter(found -> found.by().size() == 1).orElse(null);
      if (hash == null || locks <= Branch.MOST_LOCKS) {
        groups.add(new Group(within, locks));
        continue;
      }
      for (Subtree.Remainder part : hash.remainders()) {
        String takes =
            "%s AND satisfies_hash_partition('%d', %d, %d, %s)"
                .formatted(
                    within, hash.oid(), part.modulus(), part.remainder(), hash.by().get(0).sql());
        groups.addAll(
            part.named().isEmpty()
                ? List.of(new Group(takes, Leaf.locks(part.leaves())))
                : groups(part.named(), takes));
      }
    }
    return groups;
  }

  private static List<Group> packed(List<Group> small) {
    List<Group> packed = new ArrayList<>();
    for (Group next : small) {
      Group last = packed.isEmpty() ? null : packed.get(packed.size() - 1);
      if (last == null || last.locks() + next.locks() > Branch.MOST_LOCKS) {
        packed.add(next);
      } else {
        packed.set(
            packed.size() - 1,
            new Group(last.condition() + " OR " + next.condition(), last.locks() + next.locks()));
      }
    }
    return packed;
  }
}
