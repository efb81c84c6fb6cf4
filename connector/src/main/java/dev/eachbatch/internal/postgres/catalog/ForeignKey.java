package dev.eachbatch.internal.postgres.catalog;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import java.util.Comparator;
import java.util.List;
import org.apache.commons.collections4.ListUtils;

/**
 * A foreign key constraint.
 *
 * @param table the qualified name of the referenced table
 */
public record ForeignKey(String name, List<String> columns, String table, List<String> referenced) {
  /**
   * Finds the foreign key with this name or this column. If several match, the one with the fewest
   * columns wins, and a tie is an error.
   */
  public static ForeignKey named(Session session, Table table, String given) {
    String name = given.strip();
    List<ForeignKey> all =
        session.rows(CatalogSql.foreignKeys(table.oid())).stream().map(ForeignKey::of).toList();
    List<ForeignKey> found =
        all.stream()
            .filter(
                key ->
                    !AnyCase.matches(ListUtils.union(List.of(key.name), key.columns), name)
                        .isEmpty())
            .sorted(Comparator.comparing(key -> key.columns.size()))
            .toList();
    if (found.isEmpty()
        || (found.size() > 1 && found.get(0).columns.size() == found.get(1).columns.size())) {
      throw Errors.configuration(
          "%s has %s foreign key \"%s\". Name one by its column or its constraint: %s.",
          table.name(),
          found.isEmpty() ? "no" : "more than one",
          name,
          all.isEmpty()
              ? "it has none"
              : all.stream().map(key -> key.name + " " + key.columns).collect(joining(", ")));
    }
    return found.get(0);
  }

  private static ForeignKey of(TextRow row) {
    return new ForeignKey(
        row.text("conname"), row.list("columns"), row.text("target"), row.list("referenced"));
  }
}
