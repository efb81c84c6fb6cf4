package dev.eachbatch.internal.count;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Lists;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.QueryResult;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.Sessions;
import dev.eachbatch.internal.jdbc.TextRow;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.range.Range;
import dev.eachbatch.internal.range.RangeEnd;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.snapshot.Footprints;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import dev.eachbatch.internal.snapshot.SnapshotGuard;
import dev.eachbatch.internal.sql.CountSql;
import dev.eachbatch.internal.sql.KeySql;
import dev.eachbatch.internal.sql.Settings;
import dev.eachbatch.internal.throttle.RowRate;
import dev.eachbatch.internal.throttle.RowRateLimiter;
import dev.eachbatch.internal.walk.Position;
import dev.eachbatch.internal.walk.StepSizer;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import org.slf4j.LoggerFactory;

/** Counts a target's rows, one statement for each batch. */
public final class Counter {
  private final Session session;
  private final ResolvedTable target;
  private final CountSql sql;
  private final Settings settings;
  private final StepSizer sizer;
  private final RowRateLimiter rateLimiter;
  private final long batchRows;
  private final List<String> keyChecks;
  private final Optional<SnapshotGuard> guard;

  /** Counts from a token, or from the start, until it is done or a batch makes it {@code over}. */
  public static CountProgress run(
      Sessions sessions, Optional<String> token, Predicate<CountProgress> over) {
    ResolvedTable target = ResolvedTable.reload(sessions.options());
    target.advice().forEach(LoggerFactory.getLogger(Counter.class)::warn);
    boolean own = target.opensSnapshot() && target.key().isPresent();
    try (HeldSnapshot held =
            own ? HeldSnapshot.open(target.options(), "count", false).orElse(null) : null;
        Session session =
            (held == null ? sessions : sessions.under(Optional.of(held.id()))).open("count")) {
      Counter counter = new Counter(session, target);
      CountProgress progress =
          token
              .map(text -> CountProgress.resume(target, text))
              .orElseGet(() -> CountProgress.start(target));
      for (boolean stops = progress.done();
          !stops;
          stops = over.test(progress) || progress.done()) {
        progress = own && held == null ? counter.finish(progress) : counter.step(progress);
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
    this.sql = new CountSql(target.source(), target.requireKey("count()"));
    this.settings =
        target.batchSettings().values().containsKey("enable_hashjoin")
            ? target.walkSettings().nestedLoops()
            : target.walkSettings();
    this.sizer = new StepSizer(settings.timeout(), session.link()::elapsed);
    RowRate rate = RowRate.of(options, 1);
    this.rateLimiter = new RowRateLimiter(rate, session.link());
    this.batchRows = rate.cap(target.batchRows());
    this.keyChecks = KeySql.unchanged(target.table(), sql.key());
    this.guard =
        SnapshotGuard.of(
            session,
            Footprints.of(
                target.table(), target.source(), target.key(), List.of(), List.of(), false));
  }

  /** Counts one more batch. */
  private CountProgress step(CountProgress progress) {
    rateLimiter.settle();
    rateLimiter.charge(batchRows);
    return sizer.take(batchRows, rows -> count(progress, rows));
  }

  /** Counts all the rest by one statement, which has one moment without a snapshot. */
  private CountProgress finish(CountProgress progress) {
    Settings single = target.batchSettings().asSingle(target.options());
    long rest = Long.parseLong(rows(single, sql.all(rest(progress))).get(0).text(0));
    return new CountProgress(progress.position(), progress.rows(), progress.count() + rest, true);
  }

  private Range.Keys rest(CountProgress progress) {
    return new Range.Keys(progress.position().edge(target, Position.Use.TOKEN), RangeEnd.OPEN);
  }

  /** The checks follow the query in its transaction, so they see the table that it saw. */
  private List<TextRow> rows(Settings under, String query) {
    List<String> statements =
        Lists.concat(List.of(query), keyChecks, guard.map(g -> g.checks(query)).orElse(List.of()));
    List<QueryResult> answers = session.results(under, statements);
    guard.ifPresent(g -> g.verify(query, answers));
    return answers.get(0).rows();
  }

  private CountProgress count(CountProgress progress, long rows) {
    List<TextRow> answer = rows(settings, sql.step(rest(progress), rows));
    if (answer.isEmpty() || answer.get(0).number("place") <= rows) {
      long last = answer.isEmpty() ? 0 : answer.get(0).number("through_key");
      return new CountProgress(progress.position(), progress.rows(), progress.count() + last, true);
    }
    TextRow last = answer.get(0);
    RangeEnd.Boundary boundary = last.boundary(sql.key().columns().size());
    boolean oversized = last.flag("repeats");
    long counted =
        oversized
            ? Long.parseLong(
                rows(target.batchSettings(), sql.all(new Range.Keys(boundary, boundary.past())))
                    .get(0)
                    .text(0))
            : last.number("before_key");
    return new CountProgress(
        Position.of(target, oversized ? boundary.past() : boundary),
        progress.rows(),
        progress.count() + counted,
        false);
  }
}
