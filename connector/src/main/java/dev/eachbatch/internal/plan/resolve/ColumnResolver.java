package dev.eachbatch.internal.plan.resolve;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import java.util.ArrayList;
import java.util.List;

/** Finds the columns that a user names as plain text. */
public record ColumnResolver(String table, List<Column> columns) {
  public ColumnResolver(ResolvedTable target) {
    this(target.table().name(), target.columns());
  }

  /** Finds the column of exactly this name, or else the only one in another letter case. */
  public Column column(String what, String name) {
    List<Column> found = AnyCase.matches(columns, Column::name, name);
    if (found.size() != 1) {
      String names = columns.stream().map(Column::name).collect(joining(", "));
      throw Errors.configuration(
          "%s \"%s\" is not in %s. Its columns are: %s.", what, name, table, names);
    }
    return found.get(0);
  }

  /** Finds several columns, and refuses one that is named twice. */
  public List<Column> columns(String what, List<String> names) {
    List<Column> found = new ArrayList<>();
    for (String name : names) {
      Column column = column(what, name);
      if (found.contains(column)) {
        throw Errors.configuration("%s \"%s\" is there twice. Keep one.", what, name);
      }
      found.add(column);
    }
    return List.copyOf(found);
  }
}
