package dev.eachbatch.internal.plan.resolve;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.catalog.QueryPlan;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.commons.collections4.ListUtils;

/** Asks EXPLAIN whether a user's SQL keeps each statement bounded, and suggests an index if not. */
public final class Advisor {
  private static final Set<String> NOT_EQUALITY =
      Set.of(
          "<", ">", "!", "~", "@", "?", "or", "in", "any", "like", "ilike", "between", "is", "not");

  private final Session session;
  private final Options options;
  private final Table table;
  private final Source source;
  private final List<String> advice;
  private long scans;

  public Advisor(Session session, Table table, Source source, List<String> advice) {
    this.session = session;
    this.options = session.options();
    this.table = table;
    this.source = source;
    this.advice = advice;
  }

  /** Checks that an index holds the rows of indexWhere together, in key order. */
  void checkWalk(Key key, long batchRows) {
    String condition = options.get(Option.INDEX_WHERE);
    Set<String> names = SqlText.names(condition);
    List<String> others =
        table.columns().stream()
            .map(Column::name)
            .filter(name -> names.contains(name) && !name.equals(key.first().name()))
            .toList();
    List<String> tokens = SqlText.tokens(condition.toLowerCase(Locale.ROOT));
    boolean equalities = !others.isEmpty() && tokens.stream().noneMatch(NOT_EQUALITY::contains);
    QueryPlan plan =
        QueryPlan.of(session, Settings.walk(options), new WalkSql(source, key).sample(batchRows));
    boolean prefixed = table.indexes().stream().anyMatch(index -> hasPrefix(index, others, key));
    // An index on (key, c) shows c as an index condition too, yet is read from end to end.
    boolean asBounds =
        prefixed
            || plan.scans().stream()
                .allMatch(
                    scan -> Collections.disjoint(SqlText.names(scan.indexCondition()), others));
    boolean answered =
        plan.onlyIndexes() && asBounds && plan.nodes().stream().noneMatch(QueryPlan.Node::blocks);
    if (answered || (prefixed && equalities && tokens.stream().noneMatch("("::equals))) {
      return;
    }
    List<String> items = IndexSql.items(key);
    String partial = IndexSql.create(table, items) + " WHERE " + condition + ";";
    String prefix =
        IndexSql.create(
                table, ListUtils.union(others.stream().map(IndexSql::column).toList(), items))
            + ";";
    advice.add(
        "No index holds the rows of indexWhere together in key order, so one step of the walk may read"
            + " much of the table. Move the condition to where, or run: "
            + (equalities ? prefix + " or: " + partial : partial));
  }

  /**
   * Returns the settings for batches that run a user's SQL: nested loops if every other table can
   * be looked up by an index, and the planner's own choice if not.
   */
  public Settings checkBatch(Settings settings, String sample) {
    QueryPlan plan = QueryPlan.of(session, settings.nestedLoops(), sample);
    scans = Math.max(scans, plan.scans().size());
    List<QueryPlan.Node> whole = plan.scans().stream().filter(scan -> !looksUp(scan)).toList();
    whole.stream().map(scan -> wholeScan(plan, scan)).distinct().forEach(advice::add);
    Settings joining = whole.isEmpty() ? settings.nestedLoops() : settings;
    return plan.nodes().stream().anyMatch(node -> node.type().equals("Sort")) && !source.distinct()
        ? joining.sorting()
        : joining;
  }

  /** Estimates the locks that a checked batch takes, at three indexes for each table. */
  public long locks() {
    return 4 * scans;
  }

  private static boolean hasPrefix(Index index, List<String> prefix, Key key) {
    List<String> names = index.columns().stream().map(KeyColumn::name).toList();
    return index.ordered()
        && names.size() > prefix.size()
        && names.subList(0, prefix.size()).containsAll(prefix)
        && names.get(prefix.size()).equals(key.first().name());
  }

  private boolean looksUp(QueryPlan.Node scan) {
    String index =
        scan.get("Index Name") + scan.json().path("Plans").path(0).path("Index Name").asText();
    if (scan.indexCondition().isEmpty() || index.isEmpty()) {
      return !scan.indexCondition().isEmpty();
    }
    Set<String> used = SqlText.names(scan.indexCondition());
    return session.rows(CatalogSql.leading(scan.get("Schema"), index)).stream()
        .allMatch(leading -> !Collections.disjoint(used, SqlText.names(leading.text(0))));
  }

  private static String wholeScan(QueryPlan plan, QueryPlan.Node scan) {
    String name =
        IndexSql.column(scan.get("Schema")) + "." + IndexSql.column(scan.get("Relation Name"));
    List<String> columns = new ArrayList<>();
    for (QueryPlan.Node node : plan.nodes()) {
      String own = node.equals(scan) ? " " + node.indexCondition() + " " + node.get("Filter") : "";
      for (String equality : (node.get("Join Filter") + own).split(" AND ", -1)) {
        List<String> tokens = SqlText.tokens(equality);
        if (tokens.contains("=") && Collections.frequency(tokens, ".") > 1) {
          columns.addAll(columnsOf(scan.get("Alias"), tokens));
        }
      }
    }
    if (columns.isEmpty()) {
      scan.json()
          .path("Output")
          .forEach(
              output ->
                  columns.addAll(columnsOf(scan.get("Alias"), SqlText.tokens(output.asText()))));
      columns.subList(Math.min(1, columns.size()), columns.size()).clear();
    }
    return "Each batch reads all of %s, since no index serves its join or subquery.%s"
        .formatted(
            name,
            columns.isEmpty()
                ? ""
                : " If it is large, run: "
                    + IndexSql.create(name, columns.stream().distinct().toList(), true)
                    + ";");
  }

  private static List<String> columnsOf(String alias, List<String> tokens) {
    return IntStream.range(2, tokens.size())
        .filter(i -> tokens.get(i - 1).equals(".") && SqlText.fold(tokens.get(i - 2)).equals(alias))
        .mapToObj(tokens::get)
        .toList();
  }
}
