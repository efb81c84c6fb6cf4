package dev.eachbatch.internal.sql;

import dev.eachbatch.internal.common.Lists;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.io.Serializable;
import java.util.Collection;
import java.util.List;

/**
 * The rows of a read, apart from their range.
 *
 * @param table a FROM item, without an alias
 * @param columns the quoted columns that a user's SQL and Spark's may refer to
 * @param indexed conditions on the walk and the batches
 * @param walkOnly conditions that save the walk work, and drop no row that is wanted
 * @param batchOnly likewise for the batches
 * @param filters conditions on each batch, behind the fence
 * @param batchQuery the user's SELECT from each batch, or empty
 * @param distinct whether the rows are the key's distinct values
 */
public record Source(
    String table,
    String alias,
    List<String> columns,
    List<String> indexed,
    List<String> walkOnly,
    List<String> batchOnly,
    List<String> filters,
    String batchQuery,
    boolean distinct)
    implements Serializable {

  public static Source of(Table table, Options options) {
    return new Source(
        table.sql(),
        table.alias(),
        table.columns().stream().map(column -> Quote.name(column.name())).toList(),
        condition(options, Option.INDEX_WHERE),
        List.of(),
        List.of(),
        condition(options, Option.WHERE),
        options.find(Option.BATCH_QUERY).orElse(""),
        options.get(Option.DISTINCT_KEYS));
  }

  public Source narrowed(List<String> walk, List<String> batches) {
    return new Source(table, alias, columns, indexed, walk, batches, filters, batchQuery, distinct);
  }

  /** Names only these columns, unless a user's SQL may need the others. */
  public Source needing(Collection<String> names) {
    List<String> needed =
        hasUserSql() ? columns : names.stream().distinct().map(Quote::name).toList();
    return new Source(
        table, alias, needed, indexed, walkOnly, batchOnly, filters, batchQuery, distinct);
  }

  public Source distinctKeys() {
    return new Source(
        table, alias, columns, indexed, walkOnly, batchOnly, filters, batchQuery, true);
  }

  /** The same rows with no condition in front of the fence, where it could draw in an index. */
  public Source fenced() {
    List<String> all = Lists.concat(indexed, filters);
    return new Source(
        table, alias, columns, List.of(), List.of(), List.of(), all, batchQuery, distinct);
  }

  /** The same rows, when the key does the work of indexWhere, which must then use no index. */
  public Source opaque() {
    List<String> hidden = List.of(Conditions.opaque(indexed));
    return new Source(
        table, alias, columns, hidden, walkOnly, batchOnly, filters, batchQuery, distinct);
  }

  /** Whether SQL that the user wrote runs on each batch. */
  public boolean hasUserSql() {
    return !filters.isEmpty() || !batchQuery.isEmpty();
  }

  String from() {
    return " FROM " + table + " AS " + alias;
  }

  private static List<String> condition(Options options, Option<String> option) {
    return options.find(option).stream().map(sql -> "(" + sql + ")").toList();
  }
}
