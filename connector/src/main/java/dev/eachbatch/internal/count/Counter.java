package dev.eachbatch.internal.count;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.QueryResult;
import dev.eachbatch.internal.jdbc.Retries;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.TextRow;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.range.Range;
import dev.eachbatch.internal.range.RangeEnd;
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.ReadChecks;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.snapshot.SnapshotGuard;
import dev.eachbatch.internal.sql.Conditions;
import dev.eachbatch.internal.sql.CountSql;
import dev.eachbatch.internal.sql.Settings;
import dev.eachbatch.internal.throttle.RowRateLimiter;
import dev.eachbatch.internal.walk.Position;
import dev.eachbatch.internal.walk.StepSizer;
import java.util.List;
import java.util.Optional;

/** Counts a target's rows, one statement for each batch. */
public final class Counter {
  private final Session session;
  private final ResolvedTable target;
  private final CountSql sql;
  private final Settings settings;
  private final StepSizer sizer;
  private final RowRateLimiter rateLimiter;
  private final long batchRows;
  private final ReadChecks checks;
  private final Optional<SnapshotGuard> guard;

  public Counter(Session session, ResolvedTable target, Optional<String> snapshotId) {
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
    this.sizer = new StepSizer(session, settings);
    Optional<Long> rate = options.find(Option.MAX_ROWS_PER_SECOND);
    this.rateLimiter = RowRateLimiter.shared(session, 1);
    this.batchRows = Math.min(target.batchRows(), rate.orElse(Long.MAX_VALUE));
    this.checks =
        ReadChecks.of(
            new AccessPath(
                target, target.strategy(), target.key(), target.source(), List.of(), List.of()),
            target.source(),
            List.of());
    this.guard = snapshotId.map(id -> new SnapshotGuard(session, id, checks.footprint()));
    session.under(snapshotId);
  }

  /** Counts one more batch. */
  public CountProgress step(CountProgress progress) {
    try {
      rateLimiter.settle();
      rateLimiter.charge(batchRows);
      return sizer.take(batchRows, rows -> count(progress, rows));
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot count " + target.table().name());
    }
  }

  /** Counts all the rest by one statement, which has one moment without a snapshot. */
  public CountProgress finish(CountProgress progress) {
    try {
      Settings single = target.batchSettings().asSingle(target.options());
      long rest = Long.parseLong(rows(single, sql.all(rest(progress))).get(0).text(0));
      return new CountProgress(progress.position(), progress.rows(), progress.count() + rest, true);
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot count " + target.table().name());
    }
  }

  private Range.Keys rest(CountProgress progress) {
    return new Range.Keys(progress.position().edge(target, Position.Use.TOKEN), RangeEnd.OPEN);
  }

  /** The checks follow the query in its transaction, so they see the table that it saw. */
  private List<TextRow> rows(Settings under, String query) {
    List<String> statements =
        Conditions.concat(
            List.of(query), checks.key(), guard.map(g -> g.checks(query)).orElse(List.of()));
    List<QueryResult> answers =
        Retries.run(Retries.PATIENT, () -> session.answers(under, statements));
    guard.ifPresent(g -> g.verify(query, answers));
    return answers.get(answers.size() - statements.size()).rows();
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
