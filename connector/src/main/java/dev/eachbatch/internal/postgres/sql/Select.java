package dev.eachbatch.internal.postgres.sql;

import dev.eachbatch.internal.model.Column;
import java.io.Serializable;
import java.util.List;
import java.util.Map;

/**
 * What Spark wants of each batch.
 *
 * @param outputs expressions over the source's columns
 * @param filters conditions on the source's columns
 * @param groups how many of the leading outputs are grouped by, or {@link #ROWS}
 * @param pieces for each output that is a sum, by position: the largest value that Spark can take,
 *     cast to the type to send
 * @param ordered whether a limit keeps the first rows in key order
 * @param fenced whether the filters go behind an OFFSET 0 subquery, or else into a CASE that no
 *     index answers
 */
public record Select(
    List<String> outputs,
    List<String> filters,
    int groups,
    Map<Integer, String> pieces,
    boolean ordered,
    boolean fenced)
    implements Serializable {

  /** The value of {@code groups} when there is no aggregation. */
  public static final int ROWS = -1;

  public Select(
      List<String> outputs,
      List<String> filters,
      int groups,
      Map<Integer, String> pieces,
      boolean ordered) {
    this(outputs, filters, groups, pieces, ordered, true);
  }

  public Select unfenced() {
    return new Select(outputs, filters, groups, pieces, ordered, false);
  }

  /** Whether this is an aggregation with no groups, and no function but min and max. */
  boolean extremes() {
    return groups == 0
        && outputs.stream().noneMatch(sql -> sql.startsWith("count(") || sql.startsWith("sum("));
  }

  public static Select of(List<String> outputs) {
    return new Select(outputs, List.of(), ROWS, Map.of(), false);
  }

  public static Select ofColumns(List<Column> columns) {
    return of(columns.stream().map(column -> Quote.name(column.name())).toList());
  }
}
