package dev.eachbatch.internal.write.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.spark.compat.Clauses;
import dev.eachbatch.internal.spark.compat.Clauses.Clause;
import dev.eachbatch.internal.write.RowChangeSql.Shape;
import dev.eachbatch.internal.write.TargetFacts;
import dev.eachbatch.internal.write.WriteSql;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * The kinds of change that a statement's clauses come to: a delete, updates, and an insert, in the
 * order in which they are published, so that a row can take the key that another has given up.
 *
 * <p>Spark does not say which clause has made a row. Of the columns in which clauses differ, an
 * update therefore sets those that all clauses set which could have made it.
 */
final class ChangeShapes {
  private final ResolvedTable target;
  private final TargetFacts facts;
  private final int width;
  private final List<Shape> shapes = new ArrayList<>();

  /** Spark knows that many columns. */
  ChangeShapes(ResolvedTable target, TargetFacts facts, Clauses clauses, int width) {
    this.target = target;
    this.facts = facts;
    this.width = width;
    if (clauses.deletes()) {
      shapes.add(new Shape(Operation.DELETE, Set.of(), Set.of()));
    }
    Set<Column> defaults = defaults(clauses.updates());
    Set<Set<Column>> sets = new HashSet<>();
    for (Clause clause : clauses.updates()) {
      Set<Column> given = given(clause, defaults);
      for (Set<Column> other : List.copyOf(sets)) {
        sets.add(other.stream().filter(given::contains).collect(toSet()));
      }
      sets.add(given);
    }
    sets.stream()
        .sorted(Comparator.comparing(Set::size))
        .forEach(given -> shapes.add(new Shape(Operation.UPDATE, given, defaults)));
    if (!clauses.inserts().isEmpty()) {
      Set<Column> omitted = defaults(clauses.inserts());
      shapes.add(
          new Shape(
              Operation.INSERT,
              clauses.inserts().stream()
                  .flatMap(clause -> given(clause, omitted).stream())
                  .collect(toSet()),
              Set.of()));
    }
  }

  /** Of the updates, one that sets fewer columns comes first. */
  List<Shape> all() {
    return shapes;
  }

  /** The columns that every clause leaves to their default. */
  private Set<Column> defaults(List<Clause> clauses) {
    Set<Column> defaults = new HashSet<>();
    for (String name : clauses.stream().flatMap(clause -> clause.defaults().stream()).toList()) {
      if (clauses.stream().allMatch(clause -> clause.defaults().contains(name))) {
        defaults.add(column(name));
      } else {
        Errors.refuse(
            facts.hasDefault(column(name)) && !computed(column(name)),
            "Only some clauses of this MERGE leave column \"%s\" to its default, and Spark does not tell their rows apart. Give it a value in each, or run one MERGE for each clause.",
            name);
      }
    }
    return defaults;
  }

  /** A star takes in the generated columns too. */
  private Set<Column> given(Clause clause, Set<Column> defaults) {
    for (String name : clause.given()) {
      Errors.refuse(
          computed(column(name)) && clause.given().size() < width,
          "Column \"%s\" of %s is generated, and cannot be given a value.",
          name,
          target.table().name());
    }
    return clause.assigned().stream()
        .map(this::column)
        .filter(column -> !defaults.contains(column) && !computed(column))
        .collect(toSet());
  }

  private boolean computed(Column column) {
    return facts.generated(column) == WriteSql.Generated.COMPUTED;
  }

  private Column column(String name) {
    return target
        .table()
        .column(name)
        .orElseThrow(
            () ->
                Errors.changed(
                    "Column \"%s\" of %s was dropped. Run the statement again.",
                    name, target.table().name()));
  }
}
