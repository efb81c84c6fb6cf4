package dev.eachbatch.internal.postgres.sql;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import java.io.Serializable;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/**
 * The rows of a read, apart from their range.
 *
 * @param table a FROM item, without an alias
 * @param columns the quoted columns that a user's SQL and Spark's may refer to
 * @param system the system columns that its filters refer to
 * @param within conditions that confine it to a branch of a partitioned table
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
    List<String> system,
    List<String> within,
    List<String> indexed,
    List<String> walkOnly,
    List<String> batchOnly,
    List<String> filters,
    String batchQuery,
    boolean distinct)
    implements Serializable {

  private static final Set<String> SYSTEM =
      Set.of("xmin", "xmax", "cmin", "cmax", "ctid", "tableoid");

  public static Source of(Table table, Options options) {
    Set<String> named =
        SqlText.names(
            options.find(Option.WHERE).orElse("")
                + "\n"
                + options.find(Option.INDEX_WHERE).orElse(""));
    return new Source(
        table.sql(),
        table.alias(),
        table.columns().stream().map(column -> Quote.name(column.name())).toList(),
        named.stream()
            .filter(
                name ->
                    table.hasCtid() && !options.get(Option.DISTINCT_KEYS) && SYSTEM.contains(name))
            .sorted()
            .toList(),
        List.of(),
        condition(options, Option.INDEX_WHERE),
        List.of(),
        List.of(),
        condition(options, Option.WHERE),
        options.find(Option.BATCH_QUERY).orElse(""),
        options.get(Option.DISTINCT_KEYS));
  }

  /** With one more filter, which may refer to system columns. */
  public Source filtered(String condition) {
    List<String> named =
        Stream.concat(system.stream(), SqlText.names(condition).stream().filter(SYSTEM::contains))
            .distinct()
            .sorted()
            .toList();
    List<String> all = ListUtils.union(filters, List.of("(" + condition + ")"));
    return new Source(
        table,
        alias,
        columns,
        named,
        within,
        indexed,
        walkOnly,
        batchOnly,
        all,
        batchQuery,
        distinct);
  }

  /** With more conditions that the key's index answers. */
  Source answered(List<String> conditions) {
    return new Source(
        table,
        alias,
        columns,
        system,
        within,
        ListUtils.union(indexed, conditions),
        walkOnly,
        batchOnly,
        filters,
        batchQuery,
        distinct);
  }

  public Source in(Branch branch) {
    return new Source(
        branch.table(),
        alias,
        columns,
        system,
        List.of("(" + branch.condition() + ")"),
        indexed,
        walkOnly,
        batchOnly,
        filters,
        batchQuery,
        distinct);
  }

  public Source narrowed(List<String> walk, List<String> batches) {
    return new Source(
        table,
        alias,
        columns,
        system,
        within,
        indexed,
        walk,
        batches,
        filters,
        batchQuery,
        distinct);
  }

  /** Names only these columns, unless a user's SQL may need the others. */
  public Source needing(Collection<String> names) {
    Stream<String> named =
        names.stream()
            .filter(name -> !hasUserSql() || (SYSTEM.contains(name) && batchQuery.isEmpty()))
            .map(Quote::name);
    List<String> needed =
        Stream.concat(hasUserSql() ? columns.stream() : Stream.empty(), named).distinct().toList();
    return new Source(
        table,
        alias,
        needed,
        system,
        within,
        indexed,
        walkOnly,
        batchOnly,
        filters,
        batchQuery,
        distinct);
  }

  /**
   * The table's own rows, before any batchQuery, each with its place and the transaction that wrote
   * it.
   */
  public Source withXmin() {
    return new Source(
        table,
        alias,
        ListUtils.union(columns, List.of("xmin", "ctid")),
        system,
        within,
        indexed,
        walkOnly,
        batchOnly,
        filters,
        "",
        distinct);
  }

  public Source distinctKeys() {
    return new Source(
        table,
        alias,
        columns,
        system,
        within,
        indexed,
        walkOnly,
        batchOnly,
        filters,
        batchQuery,
        true);
  }

  /** The same rows with no condition in front of the fence, where it could draw in an index. */
  public Source fenced() {
    List<String> all = ListUtils.union(indexed, filters);
    return new Source(
        table,
        alias,
        columns,
        system,
        within,
        List.of(),
        List.of(),
        List.of(),
        all,
        batchQuery,
        distinct);
  }

  /** All rows of the table, whatever the user's conditions say. */
  public Source unfiltered() {
    List<String> none = List.of();
    return new Source(
        table, alias, columns, none, within, none, none, none, none, batchQuery, distinct);
  }

  /** The same rows, when the key does the work of indexWhere, which must then use no index. */
  public Source opaque() {
    List<String> hidden = List.of(Conditions.opaque(indexed));
    return new Source(
        table,
        alias,
        columns,
        system,
        within,
        hidden,
        walkOnly,
        batchOnly,
        filters,
        batchQuery,
        distinct);
  }

  /** Whether SQL that the user wrote runs on each batch. */
  public boolean hasUserSql() {
    return !filters.isEmpty() || !batchQuery.isEmpty();
  }

  /** The columns that a scan gives to the filters. */
  public String scanned() {
    List<String> more =
        system.stream()
            .filter(name -> !filters.isEmpty() && !columns.contains(Quote.name(name)))
            .toList();
    return String.join(", ", ListUtils.union(columns, more));
  }

  /** FROM and WHERE, with a space before them. */
  public String from(List<String> conditions) {
    return from() + where(conditions);
  }

  String where(List<String> conditions) {
    return Conditions.where(ListUtils.union(conditions, within));
  }

  /** Whether conditions that prune partitions could draw in an index, unless an order holds it. */
  boolean prunes() {
    return !within.isEmpty() || !(batchOnly.isEmpty() || filters.isEmpty());
  }

  public String from() {
    return " FROM " + table + " AS " + alias;
  }

  private static List<String> condition(Options options, Option<String> option) {
    return options.find(option).stream().map(sql -> "(" + sql + ")").toList();
  }
}
