package dev.eachbatch.internal.copy.selection;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.SqlText;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Applies the include and exclude patterns, so that each row is in only one chosen table. */
final class TableChooser {
  private final Map<Long, ListedRelation> all = new LinkedHashMap<>();
  private final Set<Long> included = new HashSet<>();
  private final Set<Long> excluded = new HashSet<>();
  private final Map<Long, Set<Long>> omitted = new HashMap<>();
  private final Map<Long, List<ListedRelation>> partitions = new HashMap<>();
  private final Consumer<EachBatchException> unmatched;

  TableChooser(
      List<ListedRelation> relations, Choices choices, Consumer<EachBatchException> unmatched) {
    this.unmatched = unmatched;
    for (ListedRelation relation : relations) {
      all.put(relation.oid(), relation);
      if (choices.include().isEmpty() && relation.isTable()) {
        included.add(relation.oid());
      }
    }
    for (String text : choices.include()) {
      NamePattern pattern = NamePattern.parse("The pattern", text);
      included.addAll(found(pattern, relation -> relation.isTable() || pattern.exact()));
    }
    for (String text : choices.exclude()) {
      excluded.addAll(found(NamePattern.parse("The pattern", text), relation -> true));
    }
    for (ListedRelation relation : relations) {
      for (ListedRelation above : above(relation).toList()) {
        partitions.computeIfAbsent(above.oid(), oid -> new ArrayList<>()).add(relation);
        if (excluded(relation)) {
          omitted.computeIfAbsent(above.oid(), oid -> new HashSet<>()).add(relation.oid());
        }
      }
    }
  }

  /** Returns the chosen tables. A partition is one only if no pattern matches a table above it. */
  List<ListedRelation> chosen() {
    return all.values().stream()
        .filter(relation -> included.contains(relation.oid()) && !excluded(relation))
        .filter(relation -> above(relation).map(ListedRelation::oid).noneMatch(included::contains))
        .toList();
  }

  /** Returns whether the patterns would take a table of that qualified name, if there were one. */
  static boolean wouldTake(Choices choices, String database, String sql) {
    List<String> path = SqlText.path(sql);
    ListedRelation table =
        new ListedRelation(
            0,
            database,
            path.get(0),
            path.get(1),
            sql,
            "r",
            true,
            false,
            true,
            false,
            false,
            List.of());
    return !new TableChooser(List.of(table), choices, unmatched -> {}).chosen().isEmpty();
  }

  /** Returns the oids of a table's partitions that a pattern excludes. */
  Set<Long> omitted(ListedRelation table) {
    return omitted.getOrDefault(table.oid(), Set.of());
  }

  /** Returns a table's partitions at every level, except those that a pattern excludes. */
  Stream<ListedRelation> partitions(ListedRelation table) {
    return partitions.getOrDefault(table.oid(), List.of()).stream()
        .filter(partition -> !omitted(table).contains(partition.oid()));
  }

  /** Returns every relation of the database, by oid. */
  Map<Long, ListedRelation> all() {
    return all;
  }

  /** Returns whether a pattern excludes the relation, or a table that it is a partition of. */
  boolean excluded(ListedRelation relation) {
    return partitionPath(relation).anyMatch(each -> excluded.contains(each.oid()));
  }

  /** Returns whether no pattern includes or excludes the table, or any table above it. */
  boolean leftOut(ListedRelation relation) {
    return relation.isTable()
        && !excluded(relation)
        && partitionPath(relation).noneMatch(each -> included.contains(each.oid()));
  }

  /** Returns the relation and all that it is a partition of or inherits from. */
  Stream<ListedRelation> lineage(ListedRelation relation) {
    return Stream.concat(Stream.of(relation), parents(relation).flatMap(this::lineage));
  }

  /** Returns the tables that a relation is a partition of, at every level. */
  private Stream<ListedRelation> above(ListedRelation relation) {
    return partitionPath(relation).skip(1);
  }

  private Stream<ListedRelation> partitionPath(ListedRelation relation) {
    return Stream.concat(
        Stream.of(relation),
        parents(relation).filter(ListedRelation::partitioned).flatMap(this::partitionPath));
  }

  private Stream<ListedRelation> parents(ListedRelation relation) {
    return relation.parents().stream().flatMap(oid -> Stream.ofNullable(all.get(oid)));
  }

  private List<Long> found(NamePattern pattern, Predicate<ListedRelation> eligible) {
    List<Long> found =
        all.values().stream()
            .filter(pattern::finds)
            .filter(eligible)
            .map(ListedRelation::oid)
            .toList();
    if (found.isEmpty()) {
      unmatched.accept(
          Errors.configuration(
              "The pattern \"%s\" matches no table.%s",
              pattern.text(), hint(pattern, all.values())));
    }
    return found;
  }

  /** Suggests names that differ only in schema or case, and views that a wildcard does not take. */
  static String hint(NamePattern pattern, Collection<ListedRelation> relations) {
    Pattern loose = Pattern.compile(pattern.last().regex().pattern(), Pattern.CASE_INSENSITIVE);
    List<String> near =
        relations.stream()
            .filter(relation -> loose.matcher(relation.name()).matches())
            .map(ListedRelation::sql)
            .limit(5)
            .toList();
    return near.isEmpty() ? "" : " Did you mean " + String.join(" or ", near) + "?";
  }
}
