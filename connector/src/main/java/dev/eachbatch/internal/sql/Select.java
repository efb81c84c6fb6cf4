package dev.eachbatch.internal.sql;

import dev.eachbatch.internal.model.Column;
import java.io.Serializable;
import java.util.List;
import java.util.Map;

/**
 * What Spark wants of each batch.
 *
 * @param outputs expressions over the source's columns
 * @param filters conditions on them
 * @param groups how many of the leading outputs are grouped by, or {@link #ROWS}
 * @param pieces outputs that are sums, by position, with the largest part that Spark can take, cast
 *     to the type to send
 * @param ordered whether a limit keeps the first rows in key order
 */
public record Select(
    List<String> outputs,
    List<String> filters,
    int groups,
    Map<Integer, String> pieces,
    boolean ordered)
    implements Serializable {

  /** No aggregation. */
  public static final int ROWS = -1;

  public static Select of(List<String> outputs) {
    return new Select(outputs, List.of(), ROWS, Map.of(), false);
  }

  public static Select ofColumns(List<Column> columns) {
    return of(columns.stream().map(column -> Quote.name(column.name())).toList());
  }
}
