package dev.eachbatch.internal.lookup;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.options.KeyPart;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.resolve.ColumnResolver;
import java.util.ArrayList;
import java.util.List;

/**
 * A table loader's settings, as the user wrote them.
 *
 * @param key empty for the primary key
 * @param selection empty for all columns
 * @param order the text of an ORDER BY, which may be blank
 */
public record LoaderSettings(
    String table, List<String> key, List<String> selection, String order, List<String> preload) {
  /** Resolves the order against the table's columns. */
  public List<KeyColumn> order(ColumnResolver names) {
    List<KeyColumn> columns = new ArrayList<>();
    try {
      for (KeyPart part : order.isBlank() ? List.<KeyPart>of() : KeyPart.parse(order)) {
        Column column = names.column("Order column", SqlText.fold(part.sql()));
        columns.add(column.plain().ordered(part.descending(), part.nullsFirst()));
      }
      return columns;
    } catch (IllegalArgumentException e) {
      throw Errors.configuration("orderBy is \"%s\": %s.", order, e.getMessage());
    }
  }
}
