package dev.eachbatch.internal.snapshot;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.model.CatalogAssertion;
import dev.eachbatch.internal.model.CatalogDependencies;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.catalog.QueryPlan;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import org.apache.commons.collections4.ListUtils;
import org.apache.commons.collections4.map.LRUMap;

/**
 * Fails a read once its snapshot no longer shows the rows truly. PostgreSQL itself would give no
 * rows, moved rows or another column's values, and no error.
 *
 * <p>It learns once what the catalog said at the snapshot's moment. After each statement, while
 * that still has its locks, it tests those facts, and looks for relations that it has not yet met.
 */
public final class SnapshotGuard {
  /** The past does not change, so the tasks of a read that run in one JVM ask for it once. */
  private static final Map<List<Object>, List<CatalogAssertion>> LEARNED =
      Collections.synchronizedMap(new LRUMap<>(32));

  private final Session session;

  private final CatalogDependencies read;
  private final Settings settings;
  private final Set<Long> roots = new LinkedHashSet<>();
  private final Set<Long> known = new HashSet<>();
  private final Set<List<String>> knownNames = new HashSet<>();
  private List<CatalogAssertion> facts = List.of();
  private boolean learned;
  private boolean reachesFurther;
  private Optional<Set<Long>> focus = Optional.empty();

  /** EXPLAIN shows neither views nor what functions read. pg_locks does, at a higher price. */
  private boolean asksLocks;

  /** Empty unless the session is under a snapshot. */
  public static Optional<SnapshotGuard> of(Session session, CatalogDependencies read) {
    return session.snapshotId().map(id -> new SnapshotGuard(session, read));
  }

  private SnapshotGuard(Session session, CatalogDependencies read) {
    this.session = session;
    this.read = read;
    this.settings = session.basic().off("enable_seqscan");
    this.asksLocks = !read.words().isEmpty();
    if (read.table() != 0) {
      roots.add(read.table());
    }
  }

  /**
   * Says which leaves the next queries read, if not all. The facts of the others are then left to
   * their own batches, or the work would grow with the square of the leaves.
   */
  public void focus(Optional<List<Leaf>> leaves) {
    focus = leaves.map(some -> some.stream().map(Leaf::oid).collect(toSet()));
  }

  /** The statements to run after a query, in its transaction. Call it before that begins. */
  public List<String> checks(String query) {
    if (!learned) {
      learn();
    }
    return List.of(tests(), asksLocks ? CatalogAssertionSql.USED : CatalogSql.explain(query));
  }

  private String tests() {
    // A subquery or a function may read any leaf.
    boolean narrow = focus.isPresent() && !read.words().contains("select") && !reachesFurther;
    Map<Integer, CatalogAssertion> tested = new TreeMap<>();
    for (int place = 0; place < facts.size(); place++) {
      long oid = facts.get(place).oid();
      boolean elsewhere =
          narrow
              && oid != read.table()
              && read.leaves().containsKey(oid)
              && !focus.get().contains(oid);
      if (!elsewhere || facts.get(place).test() == CatalogAssertion.Test.FAILED) {
        tested.put(place, facts.get(place));
      }
    }
    return CatalogAssertionSql.failing(tested);
  }

  /** Takes answers that end with those to the {@link #checks}. */
  public void verify(String query, List<QueryResult> answers) {
    require(answers.get(answers.size() - 2).rows());
    List<TextRow> used = QueryResult.last(answers).rows();
    if (asksLocks) {
      asksLocks = callsFunctions();
      meet(used);
      return;
    }
    Set<List<String>> scanned = QueryPlan.parse(used.get(0).text(0)).relationNames();
    if (!knownNames.containsAll(scanned)) {
      meet(
          QueryResult.last(
                  session.results(
                      settings, List.of(CatalogSql.explain(query), CatalogAssertionSql.USED)))
              .rows());
      knownNames.addAll(scanned);
    }
  }

  /** Checks before a query whose first rows are handed on while it still runs. */
  public void verifyAhead(String query) {
    verify(
        query,
        session.results(
            settings, ListUtils.union(List.of(CatalogSql.explain(query)), checks(query))));
  }

  private void meet(List<TextRow> used) {
    Set<Long> met = new HashSet<>();
    used.stream()
        .map(row -> row.number("relation"))
        .filter(oid -> !known.contains(oid))
        .forEach(met::add);
    if (met.isEmpty()) {
      return;
    }
    roots.addAll(met);
    learn();
    require(session.rows(settings, tests()));
    met.removeAll(known);
    if (!met.isEmpty()) {
      session.rows(settings, NewRelationsSql.describe(met)).forEach(this::admit);
      session.rows(settings, NewRelationsSql.defaults(met)).forEach(this::requireWithinBounds);
      known.addAll(met);
    }
  }

  /** A new partition or heir does no harm, as long as the snapshot shows none of its rows. */
  private void admit(TextRow newcomer) {
    String name = newcomer.text("identity");
    if (newcomer.flag("replaces") || read.words().contains(newcomer.text("relname"))) {
      throw SnapshotErrors.outdated(name + " was created, replaced or dropped");
    } else if (newcomer.flag("maybe_frozen")
        && !(newcomer.flag("readable")
            && session.rows(settings, NewRelationsSql.firstPage(name)).isEmpty())) {
      throw SnapshotErrors.outdated(name + " was created and filled with frozen rows");
    }
  }

  private void requireWithinBounds(TextRow partition) {
    String name = partition.text("name");
    if (!partition.flag("readable")
        || !session
            .rows(settings, NewRelationsSql.outside(name, partition.find("bounds").orElse("true")))
            .isEmpty()) {
      throw SnapshotErrors.outdated("a new partition took over a part of " + name);
    }
  }

  private void learn() {
    List<Object> key = List.of(read.id(), session.snapshotId(), Set.copyOf(roots));
    facts = Objects.requireNonNullElseGet(LEARNED.get(key), this::ask);
    LEARNED.put(key, facts);
    List<CatalogAssertion> relations =
        facts.stream()
            .filter(
                fact ->
                    fact.number() == 0
                        && (fact.test() == CatalogAssertion.Test.NAME
                            || fact.test() == CatalogAssertion.Test.PART_NAME))
            .toList();
    if (read.table() != 0
        && relations.stream()
            .noneMatch(fact -> fact.oid() == read.table() && fact.expected().equals(read.name()))) {
      throw SnapshotErrors.outdated(read.name() + " was created, replaced or dropped");
    }
    for (CatalogAssertion relation : relations) {
      known.add(relation.oid());
      knownNames.add(SqlText.path(relation.expected()));
    }
    reachesFurther = callsFunctions();
    asksLocks |= reachesFurther;
    learned = true;
  }

  private List<CatalogAssertion> ask() {
    if (read.ownPages() != null
        && QueryPlan.of(session, session.basic(), read.ownPages()).needsExtension()) {
      throw PostgresException.permanent(
          Kind.CHANGED,
          "an extension now keeps some of its rows outside its own pages. Load the table again",
          null);
    }
    List<String> queries = new ArrayList<>(List.of(CatalogAssertionSql.facts(read, roots)));
    if (read.pages()) {
      queries.add(CatalogAssertionSql.unplanned(read.table(), read.leaves()));
    }
    return session.results(settings, queries).stream()
        .flatMap(answer -> answer.rows().stream())
        .map(SnapshotGuard::fact)
        .sorted(Comparator.comparing(CatalogAssertion::test))
        .toList();
  }

  private boolean callsFunctions() {
    return facts.stream()
        .anyMatch(
            fact ->
                fact.test() == CatalogAssertion.Test.FUNCTION
                    && !fact.expected().matches("c|internal"));
  }

  private void require(List<TextRow> failing) {
    NavigableMap<Integer, CatalogAssertion> failed = byPlace(failing);
    NavigableMap<Integer, CatalogAssertion> suspects = new TreeMap<>(failed);
    suspects.values().removeIf(fact -> !fact.test().suspects());
    if (!suspects.isEmpty()) {
      failed.keySet().removeAll(suspects.keySet());
      failed.putAll(
          byPlace(
              session
                  .under(Optional.empty())
                  .rows(settings, CatalogAssertionSql.exceeded(read, suspects))));
    }
    if (!failed.isEmpty()) {
      throw SnapshotErrors.outdated(failed.firstEntry().getValue().change());
    }
  }

  private NavigableMap<Integer, CatalogAssertion> byPlace(List<TextRow> rows) {
    NavigableMap<Integer, CatalogAssertion> found = new TreeMap<>();
    rows.stream()
        .map(row -> (int) row.number("place"))
        .forEach(place -> found.put(place, facts.get(place)));
    return found;
  }

  private static CatalogAssertion fact(TextRow row) {
    return new CatalogAssertion(
        CatalogAssertion.Test.valueOf(row.text("test")),
        row.number("oid"),
        (int) row.number("number"),
        row.text("expected"),
        row.text("change"));
  }
}
