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

/** Finds out, at bounded cost, how much of the table a path's filters make it needless to walk. */
record IndexProbes(Session session, AccessPath path, Table table) {

  /** A row that is fetched by its key costs about as much as this many that are scanned. */
  private static final long LOOKUP_COST = 10;

  IndexProbes(Session session, AccessPath path) {
    this(session, path, path.target().table());
  }

  /** For a branch, whose leaves have these indexes. */
  IndexProbes in(Branch branch, List<Index> indexes) {
    return new IndexProbes(
        session, path.through(path.source().in(branch)), table.part(branch.leaves(), indexes));
  }

  /** As a range of the key, the same rows can be halved. */
  static Range halvable(Range.Matching rows, Optional<Key> key) {
    List<List<KeyPredicate>> arms = rows.alternatives();
    boolean ofKey =
        arms.size() == 1
            && key.filter(found -> found.narrowing().containsAll(arms.get(0))).isPresent();
    return ofKey ? Range.Keys.ALL : rows;
  }

  /** The range of one statement, if indexes answer the filter with at most a batch of rows. */
  Optional<Range.Matching> lookup(long batchRows) {
    if (path.source().distinct() || path.target().options().get(Option.STRATEGY).equals("pages")) {
      return Optional.empty();
    }
    Optional<List<KeyPredicate>> direct = few(path.bounds(), batchRows);
    if (direct.isPresent() || path.alternatives().size() < 2) {
      return direct.map(terms -> new Range.Matching(List.of(terms)));
    }
    List<List<KeyPredicate>> arms =
        path.alternatives().stream()
            .map(arm -> few(arm, batchRows / path.alternatives().size()))
            .takeWhile(Optional::isPresent)
            .map(Optional::orElseThrow)
            .toList();
    return arms.size() == path.alternatives().size()
        ? Optional.of(new Range.Matching(arms))
        : Optional.empty();
  }

  /** The values in batches of that many rows. Empty if one value, or all, have too many rows. */
  Optional<List<Range.Values>> batches(Range.Values values, boolean unique, long batchRows) {
    long affordable = affordable(batchRows);
    List<Range.Values> batches = new ArrayList<>();
    Deque<Range.Values> pending = new ArrayDeque<>();
    int keys = (int) Math.min(batchRows, LookupKey.KEYS_EACH);
    for (int from = 0; from < values.keys().size(); from += keys) {
      pending.add(
          new Range.Values(
              values.lookupKey(),
              List.copyOf(
                  values.keys().subList(from, Math.min(values.keys().size(), from + keys)))));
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

  /** The most rows that are worth fetching by their keys. */
  long affordable(long batchRows) {
    return Math.max(batchRows, table.rows() / LOOKUP_COST);
  }

  /** Whether neither the values nor their rows are more than a batch. */
  boolean fitOneBatch(Range.Values values, boolean unique, long batchRows) {
    return values.keys().size() <= batchRows
        && (unique || values.keys().isEmpty() || count(values, batchRows + 1) <= batchRows);
  }

  private long count(Range.Values values, long most) {
    return session
        .rows(path.target().walkSettings(), new ValuesSql(path.source()).count(values, most))
        .get(0)
        .number("rows");
  }

  /**
   * For each set of bounds, a query that returns a row if the key's first column has such a value.
   */
  List<String> within(List<List<ColumnConstraint>> sets) {
    return sets.stream()
        .map(
            bounds -> {
              Key key = path.key().orElseThrow();
              List<KeyPredicate> terms = new ArrayList<>(key.pinned());
              terms.addAll(new Narrowing(table, bounds).terms(key.first()));
              Source source = path.source();
              return WalkSql.exceeds(source.narrowed(source.batchOnly(), List.of()), terms, 0);
            })
        .toList();
  }

  /** The path's bounds as plain conditions, for PostgreSQL to do its best with. */
  List<KeyPredicate> plainTerms(Predicate<String> onColumn) {
    Narrowing narrowing = new Narrowing(table, path.bounds());
    return table.columns().stream()
        .filter(column -> onColumn.test(column.name()))
        .flatMap(column -> narrowing.terms(column.plain()).stream())
        .toList();
  }

  private Optional<List<KeyPredicate>> few(List<ColumnConstraint> bounds, long rows) {
    Narrowing narrowing = new Narrowing(table, bounds);
    return table.indexes().stream()
        .sorted(Index.STRICTEST_FIRST)
        .map(index -> terms(narrowing, index))
        .filter(terms -> !terms.isEmpty())
        .distinct()
        .filter(terms -> !exceeds(terms, rows))
        .findFirst();
  }

  /** A partial index serves only with the bounds that imply its predicate, as EXPLAIN confirms. */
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

  private boolean exceeds(List<KeyPredicate> terms, long rows) {
    return finds(WalkSql.exceeds(path.source(), terms, rows));
  }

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
