package dev.eachbatch.internal.copy.selection;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.branch.Pruning;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * A table, and what is wanted of it.
 *
 * @param columns the declared type of each that is kept, by name and in order
 * @param readable all that the role may read, which its conditions and masks may use
 * @param masks the SQL of each masked column; or its digest, in a verification that was not given
 *     it
 * @param types what customSchema asks for, by column
 * @param omitted its partitions that a pattern excludes
 */
public record ChosenTable(
    Listed relation,
    Map<String, String> columns,
    List<String> readable,
    List<String> conditions,
    Map<String, String> masks,
    Set<String> dropped,
    Map<String, String> types,
    Set<Long> omitted) {
  private static final int MOST_ALIKE = 8;

  public String name() {
    return relation.sql();
  }

  /** All the user's SQL that is evaluated on its rows. */
  public List<String> expressions(Options options) {
    return Stream.concat(allConditions(options), knownMasks()).map(sql -> "(" + sql + ")").toList();
  }

  /** Those of the expressions that choose its rows. */
  public List<String> filters(Options options) {
    return allConditions(options).map(sql -> "(" + sql + ")").toList();
  }

  /** The masked columns that a verification cannot compare, since it has only their digests. */
  public Set<String> unchecked() {
    return masks.keySet().stream()
        .filter(column -> MaskDigest.is(masks.getOrDefault(column, "")))
        .collect(Collectors.toCollection(TreeSet::new));
  }

  /** Whether a mask's SQL is evaluated on its rows. */
  boolean computesMasks() {
    return unchecked().size() < masks.size();
  }

  /** Whether some of its rows or values must not be shown. */
  public boolean hides(Options options) {
    return !masks.isEmpty()
        || !dropped.isEmpty()
        || !omitted.isEmpty()
        || !filters(options).isEmpty();
  }

  private Stream<String> knownMasks() {
    return masks.values().stream().filter(sql -> !MaskDigest.is(sql));
  }

  /**
   * Describes it without its heirs, with its masks and without its dropped columns. The options
   * have a snapshotId.
   */
  public ResolvedTable resolve(Session session) {
    Options options = session.options().without(Option.INDEX_WHERE).without(Option.CUSTOM_SCHEMA);
    options = types.isEmpty() ? options : options.with(Option.CUSTOM_SCHEMA, CustomTypes.of(types));
    List<String> all = allConditions(session.options()).toList();
    options =
        all.isEmpty()
            ? options
            : options.with(
                Option.WHERE,
                all.size() == 1 ? all.get(0) : all.stream().collect(joining(") AND (", "(", ")")));
    options = masks.isEmpty() ? options : options.with(Option.BATCH_QUERY, maskQuery());
    ResolvedTable target = load(session, options.with(Option.DBTABLE, name()));
    if (target.table().oid() != relation.oid()) {
      throw changed();
    }

    Errors.refuse(
        !omitted.isEmpty() && !byPages(target),
        "A pattern excludes some partitions of %s, which is not read by pages. Leave their rows out with a where.",
        name());
    return target.giving(keptColumns(target));
  }

  /** Under a snapshot that is the cheapest way, unless the user has asked for another. */
  public static boolean byPages(ResolvedTable target) {
    // Where no condition tells partitions apart, the pages of one are sought in all of them.
    boolean entangled =
        target.key().isPresent()
            && target.table().leaves().stream()
                .filter(leaf -> !leaf.direct())
                .collect(groupingBy(Leaf::constraint))
                .values()
                .stream()
                .anyMatch(alike -> alike.size() > MOST_ALIKE);
    return target.hasPages()
        && !entangled
        && !target.options().has(Option.KEY)
        && !target.options().get(Option.STRATEGY).equals("index");
  }

  /** Those of the described table that hold the wanted rows. */
  public List<Leaf> leaves(Session session, ResolvedTable target) {
    Table table = target.table();
    if (table.kind() == Table.Kind.PARTITIONED) {
      return Pruning.of(session, target.walkSettings(), table, target.source().fenced(), List.of())
          .kept()
          .leaves()
          .stream()
          .filter(leaf -> !omitted.contains(leaf.oid()))
          .toList();
    }
    return table.leaves();
  }

  private Stream<String> allConditions(Options options) {
    return Stream.of(
            options.find(Option.WHERE).stream(),
            options.find(Option.INDEX_WHERE).stream(),
            conditions.stream())
        .flatMap(each -> each);
  }

  private ResolvedTable load(Session session, Options options) {
    try {
      ResolvedTable target = ResolvedTable.loadAlone(session.beside(options));
      if (computesMasks()) {
        // A condition may hold no aggregate, window or set, any of which would change the rows.
        session.rows(
            "SELECT FROM (%s) %s WHERE num_nulls(%s) < 0"
                .formatted(
                    CatalogSql.describe(
                        readable.stream().map(Quote::name).collect(joining(", ")),
                        target.table().sql(),
                        alias()),
                    alias(),
                    knownMasks().collect(joining(", "))));
      }
      return target;
    } catch (EachBatchException e) {
      if (session
          .rows(CatalogSql.relation(CatalogSql.oid(name())))
          .get(0)
          .find("oid")
          .filter(("" + relation.oid())::equals)
          .isEmpty()) {
        throw changed();
      }
      String message =
          e.getMessage()
              + (String.valueOf(e.getMessage()).contains(name()) ? "" : " (in " + name() + ")");
      EachBatchException told =
          Errors.reworded(
              e,
              e.kind() == Kind.CONFIGURATION && !expressions(session.options()).isEmpty()
                  ? message + " See its where and its masks."
                  : message);
      throw masks.isEmpty() ? told : Secrets.outOfCheck(told, masks.values(), readable);
    }
  }

  private String maskQuery() {
    return columns.keySet().stream()
        .map(
            column -> {
              String name = Quote.name(column);
              // A bare NULL would be text.
              return blanks(column)
                  ? "CASE WHEN false THEN %1$s END AS %1$s".formatted(name)
                  : masks.containsKey(column) ? "(" + masks.get(column) + ") AS " + name : name;
            })
        .collect(joining(", ", "SELECT ", " FROM batch AS " + alias()));
  }

  /** Only the catalog has the depth of an array. */
  private List<Column> keptColumns(ResolvedTable target) {
    List<Column> kept = new ArrayList<>();
    for (String name : columns.keySet()) {
      List<Column> from =
          masks.containsKey(name) && !blanks(name) ? target.columns() : target.table().columns();
      kept.add(
          from.stream()
              .filter(column -> column.name().equals(name))
              .findFirst()
              .orElseThrow(this::changed));
    }
    return kept;
  }

  private boolean blanks(String column) {
    String sql = masks.getOrDefault(column, "");
    return sql.equalsIgnoreCase("null") || MaskDigest.is(sql);
  }

  private String alias() {
    return Quote.name(relation.name());
  }

  private EachBatchException changed() {
    return Errors.changed(
        "%s was dropped, renamed or altered as the job began. Run it again.", name());
  }
}
