package dev.eachbatch.internal.read;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.LookupKey;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.range.Narrowing;
import dev.eachbatch.internal.postgres.catalog.QueryPlan;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.ValuesSql;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import org.apache.commons.collections4.ListUtils;

/** Asks the indexes, at a bounded cost, whether a path's filters can spare a walk of the table. */
record IndexProbes(Session session, AccessPath path, Table table) {

  /** Fetching one row by its key costs about as much as scanning this many. */
  private static final long LOOKUP_COST = 10;

  IndexProbes(Session session, AccessPath path) {
    this(session, path, path.target().table());
  }

  /** Returns the probes for one branch, whose leaves have these indexes. */
  IndexProbes in(Branch branch, List<Index> indexes) {
    AccessPath confined = path.withSource(path.source().in(branch));
    return new IndexProbes(session, confined, table.part(branch.leaves(), indexes));
  }

  /**
   * Returns a range for one statement, if indexes narrow the filter to at most one batch. If the
   * key's own index does so, a read with no limit gets a key range, which can be halved.
   */
  Optional<Range> lookup(long batchRows, boolean limited) {
    return matching(batchRows).map(rows -> !limited && answeredByKey(rows) ? Range.Keys.ALL : rows);
  }

  private boolean answeredByKey(Range.Matching rows) {
    List<List<KeyPredicate>> arms = rows.alternatives();
    return arms.size() == 1
        && path.key().filter(key -> key.narrowing().containsAll(arms.get(0))).isPresent();
  }

  private Optional<Range.Matching> matching(long batchRows) {
    if (path.source().distinct() || path.target().options().get(Option.STRATEGY).equals("pages")) {
      return Optional.empty();
    }
    Optional<List<KeyPredicate>> direct = selectiveTerms(path.bounds(), batchRows);
    if (direct.isPresent() || path.alternatives().size() < 2) {
      return direct.map(terms -> new Range.Matching(List.of(terms)));
    }
    List<List<KeyPredicate>> arms = new ArrayList<>();
    for (List<ColumnConstraint> arm : path.alternatives()) {
      Optional<List<KeyPredicate>> terms =
          selectiveTerms(arm, batchRows / path.alternatives().size());
      if (terms.isEmpty()) {
        return Optional.empty();
      }
      arms.add(terms.get());
    }
    return Optional.of(new Range.Matching(arms));
  }

  /** Groups the values into batches. Empty if one value, or all together, have too many rows. */
  Optional<List<Range.Values>> batches(Range.Values values, boolean unique, long batchRows) {
    long affordable = affordable(batchRows);
    List<Range.Values> batches = new ArrayList<>();
    Deque<Range.Values> pending = new ArrayDeque<>();
    int keys = (int) Math.min(batchRows, LookupKey.KEYS_EACH);
    for (List<List<String>> part : ListUtils.partition(values.keys(), keys)) {
      pending.add(new Range.Values(values.lookupKey(), List.copyOf(part)));
    }
    long found = unique ? values.keys().size() : 0;
    while (!pending.isEmpty() && found <= affordable) {
      Range.Values next = pending.remove();
      long rows = unique ? 0 : count(next, batchRows + 1);
      if (rows <= batchRows) {
        batches.add(next);
        found += rows;
      } else if (next.keys().size() == 1) {
        return Optional.empty();
      } else {
        Cut<Range.Values> halves = Cut.of(next, next.keys().size() / 2);
        pending.push(halves.rest().orElseThrow());
        pending.push(halves.batch());
      }
    }
    return found <= affordable ? Optional.of(batches) : Optional.empty();
  }

  /** Returns the most rows that are cheaper to fetch by their keys than by a walk. */
  long affordable(long batchRows) {
    return Math.max(batchRows, table.rows() / LOOKUP_COST);
  }

  /** Returns whether both the values and their rows fit in one batch. */
  boolean fitOneBatch(Range.Values values, boolean unique, long batchRows) {
    return values.keys().size() <= batchRows
        && (unique || values.keys().isEmpty() || count(values, batchRows + 1) <= batchRows);
  }

  private long count(Range.Values values, long most) {
    String query = new ValuesSql(path.source()).count(values, most);
    return session.rows(path.target().walkSettings(), query).get(0).number("rows");
  }

  /** Builds, for each set of bounds, a query that finds a row whose first key column meets it. */
  List<String> queriesFor(List<List<ColumnConstraint>> sets) {
    Key key = path.key().orElseThrow();
    Source source = path.source().narrowed(path.source().batchOnly(), List.of());
    return sets.stream()
        .map(bounds -> new Narrowing(table, bounds).terms(key.first()))
        .map(terms -> WalkSql.exceeds(source, ListUtils.union(key.pinned(), terms), 0))
        .toList();
  }

  /** Returns the path's bounds on these columns as plain conditions, tied to no index. */
  List<KeyPredicate> plainTerms(Predicate<String> onColumn) {
    Narrowing narrowing = new Narrowing(table, path.bounds());
    return table.columns().stream()
        .filter(column -> onColumn.test(column.name()))
        .flatMap(column -> narrowing.terms(column.plain()).stream())
        .toList();
  }

  /** Returns the terms of the first index that narrows these bounds to at most that many rows. */
  private Optional<List<KeyPredicate>> selectiveTerms(List<ColumnConstraint> bounds, long rows) {
    Narrowing narrowing = new Narrowing(table, bounds);
    return table.indexes().stream()
        .sorted(Index.STRICTEST_FIRST)
        .map(index -> terms(narrowing, index))
        .filter(terms -> !terms.isEmpty())
        .distinct()
        .filter(terms -> !finds(WalkSql.exceeds(path.source(), terms, rows)))
        .findFirst();
  }

  /** A partial index serves only if the bounds imply its predicate, which EXPLAIN confirms. */
  private List<KeyPredicate> terms(Narrowing narrowing, Index index) {
    List<KeyPredicate> terms = new ArrayList<>(narrowing.lookup(index));
    if (terms.isEmpty() || !index.partial()) {
      return terms;
    }
    Set<String> names = SqlText.names(index.predicate());
    table.columns().stream()
        .filter(column -> names.contains(column.name()))
        .forEach(column -> terms.addAll(narrowing.terms(column.plain())));
    QueryPlan plan =
        QueryPlan.of(
            session, path.target().walkSettings(), WalkSql.exceeds(path.source(), terms, 0));
    return plan.onlyIndexes() ? terms : List.of();
  }

  /** Returns whether the query has a row. A timeout counts as yes, which is the cautious answer. */
  boolean finds(String query) {
    try {
      return !session.rows(path.target().walkSettings(), query).isEmpty();
    } catch (PostgresException failure) {
      if (failure.timedOut()) {
        return true;
      }
      throw failure;
    }
  }
}
