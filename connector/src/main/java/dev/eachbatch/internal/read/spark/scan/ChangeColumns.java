package dev.eachbatch.internal.read.spark.scan;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.postgres.sql.RowVersion;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.spark.compat.Clauses;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;

/**
 * What an UPDATE, MERGE or DELETE reads of its table: the columns that it uses, each row's version,
 * and a second copy of the values that its writer compares.
 *
 * @param loaded the table as Spark has loaded it
 * @param clauses the statement's clauses, which are unknown under EXPLAIN
 */
public record ChangeColumns(Relation loaded, Optional<Clauses> clauses) {
  public static final String VERSION = RowVersion.COLUMN.name();
  public static final String OLD = "_eachbatch_old";

  SelectItem output(String name, Function<String, MappedColumn> current) {
    Set<String> compared = clauses.map(Clauses::compared).orElse(Set.of());
    if (name.equals(VERSION)) {
      return new SelectItem(Field.ofAscii(name), RowVersion.SELECT, RowVersion.COLUMNS);
    } else if (!name.equals(OLD)) {
      boolean used = clauses.map(known -> known.used().contains(name)).orElse(true);
      return column(name, used || compared.contains(name), current);
    }
    List<SelectItem> parts =
        loaded.mappedColumns().stream()
            .map(each -> column(each.name(), compared.contains(each.name()), current))
            .toList();
    Field row = Field.ofRow(name, parts.stream().map(SelectItem::field).toList());
    return compared.isEmpty()
        ? SelectItem.absent(row)
        : new SelectItem(
            row,
            parts.stream().map(SelectItem::select).collect(joining(", ", "ROW(", ")")),
            parts.stream().flatMap(part -> part.columns().stream()).toList());
  }

  private SelectItem column(String name, boolean wanted, Function<String, MappedColumn> current) {
    return wanted
        ? SelectItem.of(current.apply(name))
        : SelectItem.absent(loaded.mapped(name).orElseThrow().field());
  }
}
