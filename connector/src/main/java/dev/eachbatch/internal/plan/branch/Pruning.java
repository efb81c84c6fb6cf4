package dev.eachbatch.internal.plan.branch;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Subtree;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.catalog.QueryPlan;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.Iterator;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/**
 * The partitions that a query's filters leave. EXPLAIN is asked about a few partitions at a time,
 * since it locks all that it cannot prune.
 *
 * @param kept the subtrees to read, each with only the leaves that may hold a wanted row. One with
 *     no leaves is kept for partitions that may be attached later.
 * @param pruned the other subtrees. A plan that is run again later still reads them, under its
 *     filters.
 * @param byBounds conditions that prune, that every wanted row meets, and that no index can use
 * @param byFilters such conditions from the user's SQL, which an index may be able to use
 * @param onWalk equalities that prune hash partitions during the walk, which no subtree's bounds
 *     can
 */
public record Pruning(
    Subtrees kept,
    Subtrees pruned,
    List<String> byBounds,
    List<String> byFilters,
    List<String> onWalk) {
  private static final Set<String> PLAIN_WORDS =
      Set.of(
          "and",
          "or",
          "not",
          "in",
          "between",
          "is",
          "null",
          "true",
          "false",
          "date",
          "interval",
          "timestamp",
          "timestamptz");

  public static Pruning none(Table table) {
    return new Pruning(
        new Subtrees(table.subtrees()), new Subtrees(List.of()), List.of(), List.of(), List.of());
  }

  /**
   * Prunes by these bounds on the partition columns, and by what the source's filters say of those
   * columns.
   */
  public static Pruning of(
      Session session, Settings settings, Table table, Source source, List<KeyPredicate> terms) {
    List<String> byBounds =
        terms.stream().allMatch(term -> term.op() == Op.NOT_NULL)
            ? List.of()
            : List.of(Conditions.pruning(Conditions.all(KeySql.terms(terms)), terms));
    List<String> byFilters =
        source.filters().stream()
            .filter(filter -> !table.subtrees().isEmpty())
            .flatMap(Pruning::conjuncts)
            .filter(part -> plain(part, table))
            .map(part -> "(" + part + "\n)")
            .toList();
    List<String> conditions = ListUtils.union(byBounds, byFilters);
    if (conditions.isEmpty() || source.distinct()) {
      return none(table);
    }
    Set<Leaf> unhashed = new HashSet<>();
    Set<KeyPredicate> hashing = new LinkedHashSet<>();
    table
        .subtrees()
        .forEach(
            subtree ->
                subtree.hash().ifPresent(hash -> byHash(session, hash, terms, unhashed, hashing)));
    Set<Leaf> left = new HashSet<>();
    for (Subtrees group :
        new Subtrees(
                table.subtrees().stream()
                    .map(subtree -> subtree.keeping(leaf -> !unhashed.contains(leaf)))
                    .toList())
            .split()
            .groups()) {
      left.addAll(scanned(session, settings, source, group.branch(), Conditions.all(conditions)));
    }
    Predicate<Subtree> stays =
        subtree -> subtree.leaves().isEmpty() || subtree.leaves().stream().anyMatch(left::contains);
    Subtrees all = new Subtrees(table.subtrees());
    boolean harms =
        Leaf.locks(table.leaves()) > Branch.CROWDED || unhashed.stream().anyMatch(Leaf::busy);
    return new Pruning(
        new Subtrees(
            all.where(stays).all().stream()
                .map(subtree -> subtree.keeping(left::contains))
                .toList()),
        new Subtrees(
            all.where(stays.negate()).all().stream()
                .map(subtree -> subtree.keeping(leaf -> false))
                .toList()),
        byBounds,
        byFilters,
        harms ? KeySql.terms(List.copyOf(hashing)) : List.of());
  }

  /** Returns the kept subtrees as one branch, or empty if nothing or everything was pruned. */
  public Optional<Branch> branch() {
    return Optional.of(kept)
        .filter(some -> !pruned.all().isEmpty() && !some.all().isEmpty())
        .map(Subtrees::branch);
  }

  /**
   * Adds to {@code out} the hash partitions that equalities rule out, and to {@code used} those
   * equalities.
   */
  private static void byHash(
      Session session,
      Subtree.Hash hash,
      List<KeyPredicate> terms,
      Set<Leaf> out,
      Set<KeyPredicate> used) {
    List<KeyPredicate> equalities =
        hash.by().stream()
            .flatMap(
                column ->
                    terms.stream()
                        .filter(
                            term ->
                                term.op() == Op.EQ && term.column().name().equals(column.name()))
                        .limit(1))
            .toList();
    if (!equalities.isEmpty() && equalities.size() == hash.by().size()) {
      Set<Long> places =
          session.rows(PartitionSql.remainders(hash, equalities)).stream()
              .map(row -> row.number("place"))
              .collect(toSet());
      IntStream.range(0, hash.remainders().size())
          .filter(i -> !places.contains((long) i))
          .forEach(i -> out.addAll(hash.remainders().get(i).leaves()));
      used.addAll(equalities);
    }
  }

  /**
   * Returns the branch's leaves that EXPLAIN scans. If the plan shows unknown partitions or prunes
   * only at run time, all are kept.
   */
  private static List<Leaf> scanned(
      Session session, Settings settings, Source source, Branch branch, String condition) {
    if (branch.leaves().isEmpty() || branch.leaves().get(0).sql().equals(branch.table())) {
      return branch.leaves();
    }
    QueryPlan plan =
        QueryPlan.of(session, settings, WalkSql.touching(source.in(branch), condition));
    Set<List<String>> names = plan.relationNames();
    List<Leaf> found =
        branch.leaves().stream().filter(leaf -> names.contains(SqlText.path(leaf.sql()))).toList();
    return found.size() < names.size() || plan.prunesLate() ? branch.leaves() : found;
  }

  /** Splits a condition at its top-level ANDs, where that is safe without a full parser. */
  private static Stream<String> conjuncts(String sql) {
    List<String> parts = new ArrayList<>();
    for (Iterator<String> each = SqlText.split(sql, "and").iterator(); each.hasNext(); ) {
      String part = each.next();
      boolean half = each.hasNext() && SqlText.split(part, "between").size() > 1;
      parts.add(half ? part + " AND " + each.next() : part);
    }
    boolean simple =
        Stream.of("or", "case", "select").allMatch(word -> SqlText.split(sql, word).size() == 1);
    if (parts.size() > 1 && simple) {
      return parts.stream().flatMap(Pruning::conjuncts);
    }
    return enclosed(sql) ? conjuncts(sql.substring(1, sql.length() - 1).strip()) : Stream.of(sql);
  }

  private static boolean enclosed(String sql) {
    List<String> tokens = SqlText.tokens(sql);
    int depth = 0;
    for (String token : tokens.subList(0, Math.max(0, tokens.size() - 1))) {
      depth += token.equals("(") ? 1 : token.equals(")") ? -1 : 0;
      if (depth == 0) {
        return false;
      }
    }
    return sql.startsWith("(") && sql.endsWith(")");
  }

  /**
   * Whether a condition compares only partition columns and literals, and does not depend on the
   * clock.
   */
  private static boolean plain(String condition, Table table) {
    Set<String> names = new HashSet<>(SqlText.names(condition));
    boolean prunes = names.removeAll(table.partitionColumns());
    names.remove(SqlText.fold(table.alias()));
    return prunes
        && PLAIN_WORDS.containsAll(names)
        && !condition.matches("(?is).*\\b(now|today|tomorrow|yesterday)\\b.*");
  }
}
