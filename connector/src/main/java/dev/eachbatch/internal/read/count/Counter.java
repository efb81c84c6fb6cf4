package dev.eachbatch.internal.read.count;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.CatalogDependencies;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.branch.Pruning;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.KeyQueries;
import dev.eachbatch.internal.plan.walk.Position;
import dev.eachbatch.internal.plan.walk.StepSizer;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.IndexCheck;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.snapshot.DependencyFinder;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import dev.eachbatch.internal.snapshot.SnapshotGuard;
import dev.eachbatch.internal.throttle.RowRate;
import dev.eachbatch.internal.throttle.RowRateLimiter;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.function.Predicate;
import org.slf4j.LoggerFactory;

/** Counts a table's rows on the driver, with one statement for each batch. */
public final class Counter {
  private final Session session;
  private final ResolvedTable target;
  private final Key key;
  private final KeyQueries queries;
  private final Pruning pruning;
  private final LeafOrder order;
  private final Settings settings;
  private final StepSizer sizer;
  private final RowRateLimiter rateLimiter;
  private final long batchRows;
  private final List<String> keyChecks;
  private final IndexCheck index;
  private final Optional<SnapshotGuard> guard;

  /** Counts from a token, or from the start, until it is done or {@code shouldStop} is true. */
  public static CountProgress run(
      Sessions sessions,
      Optional<String> token,
      BooleanSupplier cancelled,
      Predicate<CountProgress> shouldStop) {
    ResolvedTable target = ResolvedTable.reload(sessions.options());
    target.advice().forEach(LoggerFactory.getLogger(Counter.class)::warn);
    boolean needsSnapshot = target.opensSnapshot() && target.key().isPresent();
    try (HeldSnapshot held =
            needsSnapshot
                ? HeldSnapshot.open(target.options(), "count", false).orElse(null)
                : null;
        Session session =
            (held == null ? sessions : sessions.under(Optional.of(held.id())))
                .open("count", cancelled)) {
      Counter counter = new Counter(session, target);
      boolean oneStatement = needsSnapshot && held == null;
      CountProgress progress =
          token.map(counter::resume).orElseGet(() -> counter.start(!oneStatement));
      while (!progress.done()) {
        boolean atOnce = oneStatement && progress.leaves() == null;
        progress = atOnce ? counter.finish(progress) : counter.step(progress);
        if (shouldStop.test(progress)) {
          break;
        }
      }
      return progress;
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot count " + target.table().name());
    }
  }

  private Counter(Session session, ResolvedTable target) {
    Options options = target.options();
    Errors.refuse(
        options.has(Option.BATCH_QUERY),
        "count() counts the table's rows, not those of batchQuery. Remove it, or count the DataFrame.");
    this.session = session;
    this.target = target;
    this.key = target.requireKey("count()");
    this.queries = new KeyQueries(key);
    this.pruning =
        Pruning.of(session, target.walkSettings(), target.table(), target.source(), List.of());
    this.order = new LeafOrder(target.table(), pruning);
    this.index = IndexCheck.of(target.table(), options);
    this.settings =
        target.batchSettings().values().containsKey("enable_hashjoin")
            ? target.walkSettings().nestedLoops()
            : target.walkSettings();
    this.sizer = new StepSizer(settings.timeout(), session.link()::elapsed);
    RowRate rate = RowRate.of(options, 1);
    this.rateLimiter = new RowRateLimiter(rate, session.link());
    this.batchRows = rate.cap(target.batchRows());
    this.keyChecks = KeySql.unchanged(target.table(), key);
    CatalogDependencies dependencies =
        DependencyFinder.of(
            target.table(), target.source(), target.key(), List.of(), List.of(), false);
    this.guard = SnapshotGuard.of(session, dependencies);
  }

  private CountProgress start(boolean mayGoByLeaf) {
    CountProgress start = CountProgress.start(target);
    boolean byLeaf = mayGoByLeaf && target.byLeaf() && pruning.kept().crowded();
    return byLeaf ? start.entering(target, order.first()) : start;
  }

  private CountProgress resume(String token) {
    CountProgress progress = CountProgress.resume(target, token);
    if (progress.leaves() != null && !progress.done()) {
      order.verify(progress.leaves());
    }
    return progress;
  }

  /** Counts one more batch. */
  private CountProgress step(CountProgress progress) {
    rateLimiter.settle();
    rateLimiter.charge(batchRows);
    CountProgress next = sizer.take(batchRows, rows -> count(progress, rows));
    LeafOrder.Place place = next.leaves();
    return next.done() && place != null ? next.entering(target, order.after(place)) : next;
  }

  /** Counts all the rest with one statement, which is consistent even without a snapshot. */
  private CountProgress finish(CountProgress progress) {
    Settings single = target.batchSettings().asSingle(target.options());
    return progress.advanced(progress.position(), countAll(progress, single, rest(progress)), true);
  }

  private long countAll(CountProgress progress, Settings under, Range.Keys range) {
    return Long.parseLong(rows(progress, under, sql -> sql.all(range)).get(0).text(0));
  }

  private Range.Keys rest(CountProgress progress) {
    return new Range.Keys(progress.position().edge(target, Position.Use.TOKEN), RangeEnd.OPEN);
  }

  /** Runs a query and then the checks in one transaction, so that both see the same table. */
  private List<TextRow> rows(
      CountProgress progress, Settings under, Function<CountSql, String> statement) {
    Optional<Branch> branch =
        Optional.ofNullable(progress.leaves()).map(order::branch).or(pruning::branch);
    String query =
        statement.apply(new CountSql(branch.map(target.source()::in).orElse(target.source()), key));
    guard.ifPresent(g -> g.focus(branch.map(Branch::leaves)));
    List<String> statements = new ArrayList<>(List.of(query));
    statements.addAll(keyChecks);
    statements.addAll(PartitionSql.attached(target.table().name(), branch));
    statements.addAll(branch.map(Branch::leaves).map(index::on).orElse(index).statements(key));
    guard.ifPresent(g -> statements.addAll(g.checks(query)));
    List<QueryResult> answers = session.results(under, statements);
    guard.ifPresent(g -> g.verify(query, answers));
    return answers.get(0).rows();
  }

  private CountProgress count(CountProgress progress, long rows) {
    List<TextRow> answer;
    try {
      String[] counts = {"place", "repeats", "before_key", "through_key"};
      answer = rows(progress, settings, sql -> queries.sql(sql.step(rest(progress), rows), counts));
    } catch (PostgresException failure) {
      if (queries.learns(failure)) {
        return count(progress, rows);
      }
      throw failure;
    }
    if (answer.isEmpty() || answer.get(0).number("place") <= rows) {
      long last = answer.isEmpty() ? 0 : answer.get(0).number("through_key");
      return progress.advanced(progress.position(), last, true);
    }
    TextRow last = answer.get(0);
    RangeEnd.Boundary boundary = last.boundary(key.columns().size());
    if (!last.flag("repeats")) {
      return progress.advanced(Position.of(target, boundary), last.number("before_key"), false);
    }
    // One value of the key has more rows than a batch, and a value is never split.
    long counted =
        countAll(progress, target.batchSettings(), new Range.Keys(boundary, boundary.past()));
    return progress.advanced(Position.of(target, boundary.past()), counted, false);
  }
}
