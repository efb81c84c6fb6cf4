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

/** Applies the patterns, so that each row is in one chosen table. */
final class TableChooser {
  private final Map<Long, Listed> all = new LinkedHashMap<>();
  private final Set<Long> included = new HashSet<>();
  private final Set<Long> excluded = new HashSet<>();
  private final Map<Long, Set<Long>> omitted = new HashMap<>();
  private final Map<Long, List<Listed>> partitions = new HashMap<>();
  private final Consumer<EachBatchException> unmatched;

  TableChooser(List<Listed> relations, Choices choices, Consumer<EachBatchException> unmatched) {
    this.unmatched = unmatched;
    relations.forEach(relation -> all.put(relation.oid(), relation));
    relations.stream()
        .filter(relation -> choices.include().isEmpty() && relation.isTable())
        .forEach(table -> included.add(table.oid()));
    for (String text : choices.include()) {
      NamePattern pattern = NamePattern.parse("The pattern", text);
      included.addAll(found(pattern, relation -> relation.isTable() || pattern.exact()));
    }
    choices
        .exclude()
        .forEach(
            text ->
                excluded.addAll(found(NamePattern.parse("The pattern", text), relation -> true)));
    for (Listed relation : relations) {
      partitionPath(relation)
          .skip(1)
          .forEach(
              above ->
                  partitions.computeIfAbsent(above.oid(), oid -> new ArrayList<>()).add(relation));
      if (partitionPath(relation).anyMatch(each -> excluded.contains(each.oid()))) {
        partitionPath(relation)
            .skip(1)
            .forEach(
                above ->
                    omitted
                        .computeIfAbsent(above.oid(), oid -> new HashSet<>())
                        .add(relation.oid()));
      }
    }
  }

  /** A partition counts as a table only if no pattern takes or excludes what it is a part of. */
  List<Listed> chosen() {
    return all.values().stream()
        .filter(
            relation ->
                included.contains(relation.oid())
                    && !excluded(relation)
                    && partitionPath(relation)
                        .skip(1)
                        .noneMatch(above -> included.contains(above.oid())))
        .toList();
  }

  /** Whether the patterns would take a table of that qualified name, if there were one. */
  static boolean wouldTake(Choices choices, String database, String sql) {
    List<String> path = SqlText.path(sql);
    Listed table =
        new Listed(
            0, database, path.get(0), path.get(1), sql, "r", true, true, false, false, List.of());
    return !new TableChooser(List.of(table), choices, unmatched -> {}).chosen().isEmpty();
  }

  /** The partitions of a chosen table that a pattern excludes. */
  Set<Long> omitted(Listed table) {
    return omitted.getOrDefault(table.oid(), Set.of());
  }

  /** The partitions of a table at every level, but for those that are excluded. */
  Stream<Listed> partitions(Listed table) {
    return partitions.getOrDefault(table.oid(), List.of()).stream()
        .filter(partition -> !omitted(table).contains(partition.oid()));
  }

  /** Every relation of the database, by its oid. */
  Map<Long, Listed> all() {
    return all;
  }

  /** Whether a pattern excludes it, or what it is a partition of. */
  boolean excluded(Listed relation) {
    return partitionPath(relation).anyMatch(each -> excluded.contains(each.oid()));
  }

  /** Whether it is a table that no pattern takes or excludes, by itself or as a part of another. */
  boolean leftOut(Listed relation) {
    return relation.isTable()
        && !excluded(relation)
        && partitionPath(relation).noneMatch(each -> included.contains(each.oid()));
  }

  /** It, and all that it is a partition or an heir of. */
  Stream<Listed> lineage(Listed relation) {
    return Stream.concat(Stream.of(relation), parents(relation).flatMap(this::lineage));
  }

  private Stream<Listed> partitionPath(Listed relation) {
    return Stream.concat(
        Stream.of(relation),
        parents(relation).filter(Listed::partitioned).flatMap(this::partitionPath));
  }

  private Stream<Listed> parents(Listed relation) {
    return relation.parents().stream().flatMap(oid -> Stream.ofNullable(all.get(oid)));
  }

  private List<Long> found(NamePattern pattern, Predicate<Listed> eligible) {
    List<Long> found =
        all.values().stream().filter(pattern::finds).filter(eligible).map(Listed::oid).toList();
    if (found.isEmpty()) {
      unmatched.accept(
          Errors.configuration(
              "The pattern \"%s\" matches no table.%s",
              pattern.text(), hint(pattern, all.values())));
    }
    return found;
  }

  /** Names that differ only in schema or letter case, and views that a wildcard does not take. */
  static String hint(NamePattern pattern, Collection<Listed> relations) {
    Pattern loose = Pattern.compile(pattern.last().regex().pattern(), Pattern.CASE_INSENSITIVE);
    List<String> near =
        relations.stream()
            .filter(relation -> loose.matcher(relation.name()).matches())
            .map(Listed::sql)
            .limit(5)
            .toList();
    return near.isEmpty() ? "" : " Did you mean " + String.join(" or ", near) + "?";
  }
}
