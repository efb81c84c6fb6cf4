package dev.eachbatch.internal.postgres;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.Edge;
import dev.eachbatch.internal.plan.Range;
import dev.eachbatch.internal.sql.Conditions;
import dev.eachbatch.internal.sql.CountSql;
import dev.eachbatch.internal.sql.Settings;
import java.util.List;
import java.util.Optional;

/** Counts a target's rows, one statement for each batch. */
public final class Counter {
  private final Session session;
  private final Target target;
  private final CountSql sql;
  private final Settings settings;
  private final Stride stride;
  private final Throttle throttle;
  private final long batchRows;
  private final Checks checks;
  private final Optional<SnapshotGuard> guard;

  public Counter(Session session, Target target, Optional<String> snapshotId) {
    Options options = target.options();
    if (options.has(Option.BATCH_QUERY)) {
      throw new EachBatchException(
          "count() counts the table's rows, not those of batchQuery. Remove it, or count the DataFrame.");
    }
    this.session = session;
    this.target = target;
    this.sql = new CountSql(target.source(), target.requireKey("count()"));
    this.settings =
        target.batchSettings().values().containsKey("enable_hashjoin")
            ? target.walkSettings().nestedLoops()
            : target.walkSettings();
    this.stride = new Stride(session, settings);
    Optional<Long> rate = options.find(Option.MAX_ROWS_PER_SECOND);
    this.throttle = Throttle.shared(session, 1);
    this.batchRows = Math.min(target.batchRows(), rate.orElse(Long.MAX_VALUE));
    this.checks =
        Checks.of(
            new Route(
                target, target.strategy(), target.key(), target.source(), List.of(), List.of()),
            target.source(),
            List.of());
    this.guard = snapshotId.map(id -> new SnapshotGuard(session, id, checks.footprint()));
    session.under(snapshotId);
  }

  /** Counts one more batch. */
  public Tally step(Tally tally) {
    try {
      throttle.settle();
      throttle.charge(batchRows);
      return stride.take(batchRows, rows -> count(tally, rows));
    } catch (Failure failure) {
      throw failure.during("Cannot count " + target.table().name());
    }
  }

  /** Counts all the rest by one statement, which has one moment without a snapshot. */
  public Tally finish(Tally tally) {
    try {
      Settings single = target.batchSettings().asSingle(target.options());
      long rest = Long.parseLong(rows(single, sql.all(rest(tally))).get(0).text(0));
      return new Tally(tally.position(), tally.rows(), tally.count() + rest, true);
    } catch (Failure failure) {
      throw failure.during("Cannot count " + target.table().name());
    }
  }

  private Range.Keys rest(Tally tally) {
    return new Range.Keys(tally.position().edge(target, Position.Use.TOKEN), Edge.OPEN);
  }

  /** The checks follow the query in its transaction, so they see the table that it saw. */
  private List<TextRow> rows(Settings under, String query) {
    List<String> statements =
        Conditions.concat(
            List.of(query), checks.key(), guard.map(g -> g.checks(query)).orElse(List.of()));
    List<Answer> answers = Retries.run(Retries.PATIENT, () -> session.answers(under, statements));
    guard.ifPresent(g -> g.verify(query, answers));
    return answers.get(answers.size() - statements.size()).rows();
  }

  private Tally count(Tally tally, long rows) {
    List<TextRow> answer = rows(settings, sql.step(rest(tally), rows));
    if (answer.isEmpty() || answer.get(0).number("place") <= rows) {
      long last = answer.isEmpty() ? 0 : answer.get(0).number("through_key");
      return new Tally(tally.position(), tally.rows(), tally.count() + last, true);
    }
    TextRow last = answer.get(0);
    Edge.Boundary boundary = last.boundary(sql.key().columns().size());
    boolean oversized = last.flag("repeats");
    long counted =
        oversized
            ? Long.parseLong(
                rows(target.batchSettings(), sql.all(new Range.Keys(boundary, boundary.past())))
                    .get(0)
                    .text(0))
            : last.number("before_key");
    return new Tally(
        Position.of(target, oversized ? boundary.past() : boundary),
        tally.rows(),
        tally.count() + counted,
        false);
  }
}
