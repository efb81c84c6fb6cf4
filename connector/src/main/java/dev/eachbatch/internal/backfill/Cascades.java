package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.postgres.catalog.QueryPlan;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;

/** Says which other tables a backfill changes through foreign keys. */
final class Cascades {
  private Cascades() {}

  /**
   * Returns a sentence for each table that the plan deletes from or updates, if foreign keys carry
   * the change to other tables.
   */
  static List<String> advice(Session session, QueryPlan plan, Set<String> assigned) {
    List<String> advice = new ArrayList<>();
    for (QueryPlan.Node node : plan.nodes()) {
      if (node.type().equals("ModifyTable")) {
        String table =
            IndexSql.column(node.get("Schema")) + "." + IndexSql.column(node.get("Relation Name"));
        String operation = node.get("Operation");
        if (operation.matches("Delete|Merge")) {
          reached(session, table, Optional.empty())
              .map(how -> "A delete from " + table + how)
              .ifPresent(advice::add);
        }
        if (operation.matches("Update|Merge") && !assigned.isEmpty()) {
          reached(session, table, Optional.of(assigned))
              .map(how -> "An update of " + table + how)
              .ifPresent(advice::add);
        }
      }
    }
    return advice;
  }

  private static Optional<String> reached(
      Session session, String table, Optional<Set<String>> assigned) {
    Map<Boolean, List<String>> names =
        session.rows(CascadeSql.reached(table, assigned)).stream()
            .collect(
                Collectors.partitioningBy(
                    row -> row.flag("deleted"),
                    Collectors.mapping(row -> row.text("name"), Collectors.toList())));
    List<String> effects = new ArrayList<>();
    names.forEach(
        (deleted, tables) -> {
          if (!tables.isEmpty()) {
            effects.add(
                (deleted ? "deletes" : "updates") + " rows of " + String.join(", ", tables));
          }
        });
    return Optional.of(
            " cascades through foreign keys: it also %s. Those rows are not counted, and a batch may have any number of them. If they are many, change those tables first."
                .formatted(String.join(", and ", effects)))
        .filter(unused -> !effects.isEmpty());
  }
}
