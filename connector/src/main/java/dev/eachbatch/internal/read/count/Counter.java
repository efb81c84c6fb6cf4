package dev.eachbatch.internal.read.count;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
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
import java.util.List;
import java.util.Optional;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.slf4j.LoggerFactory;

/** Counts a target's rows, one statement for each batch. */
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

  /** Counts from a token, or from the start, until it is done or a batch makes it {@code over}. */
  public static CountProgress run(
      Sessions sessions,
      Optional<String> token,
      BooleanSupplier cancelled,
      Predicate<CountProgress> over) {
    ResolvedTable target = ResolvedTable.reload(sessions.options());
    target.advice().forEach(LoggerFactory.getLogger(Counter.class)::warn);
    boolean own = target.opensSnapshot() && target.key().isPresent();
    try (HeldSnapshot held =
            own ? HeldSnapshot.open(target.options(), "count", false).orElse(null) : null;
        Session session =
            (held == null ? sessions : sessions.under(Optional.of(held.id())))
                .open("count", cancelled)) {
      Counter counter = new Counter(session, target);
      boolean alone = own && held == null;
      CountProgress progress = token.map(counter::resume).orElseGet(() -> counter.start(!alone));
      for (boolean stops = progress.done();
          !stops;
          stops = over.test(progress) || progress.done()) {
        progress =
            alone && progress.leaves() == null ? counter.finish(progress) : counter.step(progress);
      }
      return progress;
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot count " + target.table().name());
    }
  }

  private Counter(Session session, ResolvedTable target) {
    Options options = target.options();
    if (options.has(Option.BATCH_QUERY)) {
      throw Errors.configuration(
          "count() counts the table's rows, not those of batchQuery. Remove it, or count the DataFrame.");
    }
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
    this.guard =
        SnapshotGuard.of(
            session,
            DependencyFinder.of(
                target.table(), target.source(), target.key(), List.of(), List.of(), false));
  }

  private CountProgress start(boolean mayGoByLeaf) {
    CountProgress start = CountProgress.start(target);
    boolean byLeaf = mayGoByLeaf && target.byLeaf() && pruning.kept().crowded();
    return byLeaf ? start.entering(target, order.first()) : start;
  }

  private CountProgress resume(String token) {
    CountProgress progress = CountProgress.resume(target, token);
    Optional.ofNullable(progress.leaves())
        .filter(place -> !progress.done())
        .ifPresent(order::verify);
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

  /** Counts all the rest by one statement, which has one moment without a snapshot. */
  private CountProgress finish(CountProgress progress) {
    Settings single = target.batchSettings().asSingle(target.options());
    long rest =
        Long.parseLong(rows(progress, single, sql -> sql.all(rest(progress))).get(0).text(0));
    return progress.advanced(progress.position(), rest, true);
  }

  private Range.Keys rest(CountProgress progress) {
    return new Range.Keys(progress.position().edge(target, Position.Use.TOKEN), RangeEnd.OPEN);
  }

  /** The checks follow the query in its transaction, so they see the table that it saw. */
  private List<TextRow> rows(
      CountProgress progress, Settings under, Function<CountSql, String> statement) {
    Optional<Branch> branch =
        Optional.ofNullable(progress.leaves()).map(order::branch).or(pruning::branch);
    String query =
        statement.apply(new CountSql(branch.map(target.source()::in).orElse(target.source()), key));
    guard.ifPresent(g -> g.focus(branch.map(Branch::leaves)));
    List<String> statements =
        Stream.of(
                List.of(query),
                keyChecks,
                PartitionSql.attached(target.table().name(), branch),
                branch.map(Branch::leaves).map(index::on).orElse(index).statements(key),
                guard.map(g -> g.checks(query)).orElse(List.of()))
            .flatMap(List::stream)
            .toList();
    List<QueryResult> answers = session.results(under, statements);
    guard.ifPresent(g -> g.verify(query, answers));
    return answers.get(0).rows();
  }

  private CountProgress count(CountProgress progress, long rows) {
    List<TextRow> answer;
    try {
      answer =
          rows(
              progress,
              settings,
              sql ->
                  queries.sql(
                      sql.step(rest(progress), rows),
                      "place",
                      "repeats",
                      "before_key",
                      "through_key"));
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
    boolean oversized = last.flag("repeats");
    long counted =
        oversized
            ? Long.parseLong(
                rows(
                        progress,
                        target.batchSettings(),
                        sql -> sql.all(new Range.Keys(boundary, boundary.past())))
                    .get(0)
                    .text(0))
            : last.number("before_key");
    return progress.advanced(
        Position.of(target, oversized ? boundary.past() : boundary), counted, false);
  }
}
