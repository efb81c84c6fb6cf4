package dev.eachbatch.internal.write.dml;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.plan.range.Narrowing;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.PendingCommit;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.postgres.sql.IndexCheck;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.throttle.BatchSizer;
import dev.eachbatch.internal.throttle.BatchTime;
import dev.eachbatch.internal.throttle.Health;
import dev.eachbatch.internal.throttle.RowRate;
import dev.eachbatch.internal.throttle.Throttles;
import dev.eachbatch.internal.write.TargetFacts;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.slf4j.LoggerFactory;

/** Deletes the rows that meet a condition, inside PostgreSQL, one range of the key at a time. */
public final class RangeDelete {
  private final Session session;
  private final ResolvedTable target;
  private final ChangeSql whole;
  private final BatchSizer sizer;
  private final Throttles throttles;
  private Optional<Range.Keys> rest = Optional.empty();
  private long deleted;

  /** Whether a batch has sent its COMMIT, and no answer has come. */
  private boolean unanswered;

  private RangeDelete(
      Session session, ResolvedTable target, String condition, List<ColumnConstraint> bounds) {
    this.session = session;
    this.target = target;
    Key key = target.requireKey("DELETE");
    List<KeyColumn> identity =
        target
            .table()
            .identity(key.indexColumns().toList())
            .orElseThrow(
                () ->
                    Errors.changed(
                        "%s has lost its key. Run the DELETE again.", target.table().name()));
    Key narrowed = new Narrowing(target.table(), bounds).choose(key, true, false);
    whole =
        ChangeSql.narrowed(
            target.source().filtered(condition),
            narrowed,
            identity,
            target.server().skipsChangedRows());
    RowRate rate = RowRate.of(target.options(), 1);
    Health health = Health.check(session);
    throttles = Throttles.of(session, rate, health, target.table()::name);
    sizer = throttles.sizer(health, rate, BatchTime.fixed(health.options()));
  }

  /**
   * Whether a table can be deleted from range by range. That needs a unique key, and commits batch
   * by batch.
   */
  public static boolean serves(ResolvedTable target) {
    Options options = target.options();
    return !options.get(Option.ATOMIC)
        && !options.asksForSnapshot()
        && servesAtOnce(target)
        && target
            .key()
            .flatMap(key -> target.table().identity(key.indexColumns().toList()))
            .isPresent();
  }

  /** Whether a table can be deleted from by one statement in PostgreSQL. */
  public static boolean servesAtOnce(ResolvedTable target) {
    return target.table().stored()
        && !target.source().distinct()
        && !target.options().has(Option.BATCH_QUERY);
  }

  /**
   * Deletes range by range if this class {@link #serves} the table and no constraint ties its rows
   * together, and else by one statement. The bounds must be true of each row that meets the
   * condition.
   */
  public static void run(
      Session session, ResolvedTable target, String condition, List<ColumnConstraint> bounds) {
    boolean atOnce =
        !serves(target)
            || (!target.options().has(Option.ATOMIC)
                && TargetFacts.of(session, target.table())
                    .needsOneTransaction(Operation.DELETE, List.of(), List.of()));
    long rows =
        atOnce
            ? atOnce(session, target, condition)
            : new RangeDelete(session, target, condition, bounds).run();
    LoggerFactory.getLogger(RangeDelete.class)
        .info("The DELETE from {} has deleted {} rows.", target.table().name(), rows);
  }

  private static long atOnce(Session session, ResolvedTable target, String condition) {
    AtomicLong rows = new AtomicLong();
    Source source = target.source().filtered(condition);
    String delete = "DELETE" + source.from(ListUtils.union(source.indexed(), source.filters()));
    String name = target.table().name();
    PendingCommit.once(
        session,
        Settings.publishing(target.options()).with("TimeZone", target.server().zone()),
        transaction -> rows.set(transaction.change(List.of(delete))),
        Optional::empty,
        "the DELETE from " + name,
        failure -> failure.whileRunning("Cannot delete from " + name + ", which is unchanged"));
    return rows.get();
  }

  private long run() {
    String name = target.table().name();
    try {
      Duration pause = Duration.ZERO;
      for (Optional<Branch> branch : branches()) {
        Walker walker =
            new Walker(
                session,
                target.walkSettings(),
                branch.map(target.source()::in).orElse(target.source()),
                whole.key());
        for (rest = Optional.of(Range.Keys.ALL);
            rest.isPresent();
            pause = target.options().get(Option.BATCH_PAUSE)) {
          throttles.await(pause, "DELETE from " + name);
          sizer.run(() -> attempt(branch, walker), failure -> false);
        }
      }
      return deleted;
    } catch (PostgresException failure) {
      if (unanswered) {
        EachBatchException error =
            failure.during(
                "It is not known whether the last batch of the DELETE from %s was committed, since its COMMIT got no answer"
                    .formatted(name));
        throw Errors.reworded(
            error,
            "%s At least %d rows stay deleted. Run the DELETE again to finish it."
                .formatted(error.getMessage(), deleted));
      }
      EachBatchException error =
          failure.whileRunning(
              "DELETE from %s has stopped, and %d rows stay deleted".formatted(name, deleted));
      throw Errors.reworded(
          error,
          error.getMessage() + " With atomic=true on the catalog, a DELETE is all or nothing.");
    }
  }

  /**
   * A table of many partitions is taken a few at a time. A row cannot leave its branch without a
   * change of its key, since a unique key has all the partition columns.
   */
  private List<Optional<Branch>> branches() {
    Table table = target.table();
    if (!table.crowded()) {
      return List.of(Optional.empty());
    }
    return new Subtrees(table.subtrees())
        .splitToChange(session, table).branches().stream().map(Optional::of).toList();
  }

  /**
   * Deletes one batch, and returns the range that is left. A batch that is done again deletes
   * nothing more, so a lost COMMIT needs no transaction id.
   */
  private Optional<Range.Keys> attempt(Optional<Branch> branch, Walker walker) {
    sizer.trying(sizer.rows());
    throttles.limiter().charge(sizer.rows());
    Cut<Range.Keys> cut = walker.cut(rest.orElseThrow(), sizer.rows());
    ChangeSql sql = whole.in(branch);
    try (Transaction transaction = new Transaction(session, target.batchSettings().nestedLoops())) {
      transaction.first(
          Stream.of(
                  KeySql.unchanged(target.table(), sql.key()),
                  IndexCheck.of(target.table(), target.options()).statements(sql.key()),
                  sql.beforeChange(cut.batch()))
              .flatMap(List::stream)
              .toList());
      long rows =
          transaction.change(
              ListUtils.union(
                  sql.delete(cut.batch()), PartitionSql.attached(target.table().name(), branch)));
      try {
        transaction.commit(List.of());
      } catch (PostgresException failure) {
        // An error in the data is the server's answer: a deferred constraint has refused the batch.
        unanswered |= failure.kind() != EachBatchException.Kind.DATA;
        throw failure;
      }
      unanswered = false;
      deleted += rows;
    }
    rest = cut.rest();
    return rest;
  }
}
