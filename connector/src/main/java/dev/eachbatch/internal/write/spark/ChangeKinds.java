package dev.eachbatch.internal.write.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.spark.compat.Clauses;
import dev.eachbatch.internal.spark.compat.Clauses.Clause;
import dev.eachbatch.internal.write.TargetFacts;
import dev.eachbatch.internal.write.dml.ChangeKind;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Turns a statement's clauses into kinds of change: a delete, updates, and an insert. They are
 * published in that order, so that a row can take the key that another has given up.
 *
 * <p>Spark does not say which clause has made a row. So of the columns in which clauses differ, an
 * update sets only those that are set by every clause that could have made it.
 *
 * @param width how many of the table's columns Spark knows
 */
record ChangeKinds(TargetFacts facts, int width) {
  /** Returns the kinds. An update that sets fewer columns comes before one that sets more. */
  List<ChangeKind> of(Clauses clauses) {
    List<ChangeKind> kinds = new ArrayList<>();
    if (clauses.deletes()) {
      kinds.add(new ChangeKind(Operation.DELETE, Set.of(), Set.of()));
    }
    Set<Column> defaults = defaults(clauses.updates());
    Set<Set<Column>> intersections = new HashSet<>();
    for (Clause clause : clauses.updates()) {
      Set<Column> given = given(clause, defaults);
      List.copyOf(intersections)
          .forEach(
              other -> intersections.add(other.stream().filter(given::contains).collect(toSet())));
      intersections.add(given);
    }
    intersections.stream()
        .sorted(Comparator.comparing(Set::size))
        .forEach(given -> kinds.add(new ChangeKind(Operation.UPDATE, given, defaults)));
    if (!clauses.inserts().isEmpty()) {
      Set<Column> omitted = defaults(clauses.inserts());
      kinds.add(
          new ChangeKind(
              Operation.INSERT,
              clauses.inserts().stream()
                  .flatMap(clause -> given(clause, omitted).stream())
                  .collect(toSet()),
              Set.of()));
    }
    return kinds;
  }

  /** Returns the columns that every clause leaves to their default. */
  private Set<Column> defaults(List<Clause> clauses) {
    Set<Column> defaults = new HashSet<>();
    for (String name : clauses.stream().flatMap(clause -> clause.defaults().stream()).toList()) {
      if (clauses.stream().allMatch(clause -> clause.defaults().contains(name))) {
        defaults.add(column(name));
      } else {
        Errors.refuse(
            facts.hasDefault(column(name)) && !facts.isComputed(column(name)),
            "Only some clauses of this MERGE leave column \"%s\" to its default, and Spark does not tell their rows apart. Give it a value in each, or run one MERGE for each clause.",
            name);
      }
    }
    return defaults;
  }

  /**
   * SET * and INSERT * give every column a value, so there a computed column is left out and is no
   * error.
   */
  private Set<Column> given(Clause clause, Set<Column> defaults) {
    for (String name : clause.given()) {
      Errors.refuse(
          facts.isComputed(column(name)) && clause.given().size() < width,
          "Column \"%s\" of %s is generated, and cannot be given a value.",
          name,
          facts.table().name());
    }
    return clause.assigned().stream()
        .map(this::column)
        .filter(column -> !defaults.contains(column) && !facts.isComputed(column))
        .collect(toSet());
  }

  private Column column(String name) {
    Table table = facts.table();
    return table
        .column(name)
        .orElseThrow(
            () ->
                Errors.changed(
                    "Column \"%s\" of %s was dropped. Run the statement again.",
                    name, table.name()));
  }
}
