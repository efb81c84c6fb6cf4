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
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/**
 * The rows of a read, apart from their range: the table, and the conditions on it.
 *
 * @param table a FROM item, without an alias
 * @param columns the quoted columns that a user's SQL and Spark's may refer to
 * @param system the system columns that the filters refer to
 * @param within conditions that confine the read to a branch of a partitioned table
 * @param indexed conditions on both the walk and the batches
 * @param walkOnly conditions that save the walk work, and drop no row that is wanted
 * @param batchOnly conditions that save the batches work, and drop no row that is wanted
 * @param filters conditions on each batch, behind {@link BatchSql}'s fence
 * @param batchQuery the user's SELECT from each batch, or ""
 * @param distinct whether the rows are the key's distinct values
 * @param guards statements that fail a batch if its filters no longer mean what they did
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
    boolean distinct,
    List<String> guards)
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
        options.get(Option.DISTINCT_KEYS),
        List.of());
  }

  public Source guarded(String statement) {
    return change(next -> next.guards = ListUtils.union(guards, List.of(statement)));
  }

  /** Adds a filter, which may refer to system columns. */
  public Source filtered(String condition) {
    List<String> named =
        Stream.concat(system.stream(), SqlText.names(condition).stream().filter(SYSTEM::contains))
            .distinct()
            .sorted()
            .toList();
    return change(
        next -> {
          next.system = named;
          next.filters = ListUtils.union(filters, List.of("(" + condition + ")"));
        });
  }

  /** Adds conditions that the key's index answers. */
  Source answered(List<String> conditions) {
    return change(next -> next.indexed = ListUtils.union(indexed, conditions));
  }

  public Source in(Branch branch) {
    return change(
        next -> {
          next.table = branch.table();
          next.within = List.of("(" + branch.condition() + ")");
        });
  }

  public Source narrowed(List<String> walk, List<String> batches) {
    return change(
        next -> {
          next.walkOnly = walk;
          next.batchOnly = batches;
        });
  }

  /** Selects only these columns, unless a user's SQL may need the others. */
  public Source needing(Collection<String> names) {
    Stream<String> named =
        names.stream()
            .filter(name -> !hasUserSql() || (SYSTEM.contains(name) && batchQuery.isEmpty()))
            .map(Quote::name);
    List<String> needed =
        Stream.concat(hasUserSql() ? columns.stream() : Stream.empty(), named).distinct().toList();
    return change(next -> next.columns = needed);
  }

  /**
   * Selects xmin, ctid, and the columns that the filters or these outputs may name. It drops any
   * batchQuery.
   */
  public Source withXmin(List<String> outputs) {
    String sql = String.join(" ", outputs);
    List<String> needed =
        columns.stream().filter(name -> !filters.isEmpty() || sql.contains(name)).toList();
    return change(
        next -> {
          next.columns = ListUtils.union(needed, List.of("xmin", "ctid"));
          next.batchQuery = "";
        });
  }

  public Source distinctKeys() {
    return change(next -> next.distinct = true);
  }

  /** Moves every condition behind the fence, so that the planner uses no index for it. */
  public Source fenced() {
    return change(
        next -> {
          next.dropConditions();
          next.filters = ListUtils.union(indexed, filters);
        });
  }

  /** Drops the user's conditions, which leaves all rows of the table. */
  public Source unfiltered() {
    return change(
        next -> {
          next.dropConditions();
          next.system = List.of();
        });
  }

  /** Drops the filters, which leaves the rows that the walk meets. */
  Source walked() {
    return change(next -> next.filters = List.of());
  }

  /**
   * Hides indexWhere from the planner, for when the key's index is to be used in place of its own.
   */
  public Source opaque() {
    return change(next -> next.indexed = List.of(Conditions.opaque(indexed)));
  }

  /** Whether SQL that the user wrote runs on each batch. */
  public boolean hasUserSql() {
    return !filters.isEmpty() || !batchQuery.isEmpty();
  }

  /** Returns the select list of a scan: the columns, and the system columns that filters need. */
  public String scanned() {
    List<String> more =
        system.stream()
            .filter(name -> !filters.isEmpty() && !columns.contains(Quote.name(name)))
            .toList();
    return String.join(", ", ListUtils.union(columns, more));
  }

  /** Returns the FROM and WHERE clauses, with a space before them. */
  public String from(List<String> conditions) {
    return from() + where(conditions);
  }

  String where(List<String> conditions) {
    return Conditions.where(ListUtils.union(conditions, within));
  }

  /**
   * Whether there are conditions that prune partitions. The planner might use an index for them,
   * unless an ORDER BY holds it to the key's.
   */
  boolean prunes() {
    return !within.isEmpty() || !(batchOnly.isEmpty() || filters.isEmpty());
  }

  public String from() {
    return " FROM " + table + " AS " + alias;
  }

  private static List<String> condition(Options options, Option<String> option) {
    return options.find(option).stream().map(sql -> "(" + sql + ")").toList();
  }

  private Source change(Consumer<Draft> edit) {
    Draft next = new Draft();
    edit.accept(next);
    return new Source(
        next.table,
        alias,
        next.columns,
        next.system,
        next.within,
        next.indexed,
        next.walkOnly,
        next.batchOnly,
        next.filters,
        next.batchQuery,
        next.distinct,
        next.guards);
  }

  /** A mutable copy of this source's components. */
  private final class Draft {
    String table = table();
    List<String> columns = columns();
    List<String> system = system();
    List<String> within = within();
    List<String> indexed = indexed();
    List<String> walkOnly = walkOnly();
    List<String> batchOnly = batchOnly();
    List<String> filters = filters();
    String batchQuery = batchQuery();
    boolean distinct = distinct();
    List<String> guards = guards();

    void dropConditions() {
      indexed = List.of();
      walkOnly = List.of();
      batchOnly = List.of();
      filters = List.of();
    }
  }
}
