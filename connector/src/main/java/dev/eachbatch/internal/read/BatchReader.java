package dev.eachbatch.internal.read;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.range.Cursor;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.Halving;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Retries;
import dev.eachbatch.internal.postgres.connection.RowStream;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.snapshot.SnapshotGuard;
import dev.eachbatch.internal.throttle.RowRateLimiter;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Reads one partition, batch by batch. A batch is buffered and its transaction ended before any row
 * is handed on. So a batch can be retried or halved without repeating a row, and a slow consumer
 * holds nothing open.
 */
public final class BatchReader implements AutoCloseable {
  /** A batch that outgrows this many bytes is cut smaller or, if it cannot be, is streamed. */
  private static final long MOST_BYTES = 32 << 20;

  private static final long STREAMED_BYTES = 4 << 20;

  /**
   * How long transactions may be chained. A pooler can take its connection back only when a round
   * trip ends outside a transaction.
   */
  private static final Duration LONGEST_CHAIN = Duration.ofSeconds(1);

  private final Session session;
  private final ReadSpec spec;
  private final @Nullable SnapshotGuard guard;
  private final Cursor cursor;
  private final Halving halving;
  private final RowRateLimiter rateLimiter;
  private @Nullable Walker walker;
  private @Nullable BatchSql walkerSql;
  private Optional<Branch> lastBranch = Optional.empty();

  /** The query that is under way. Between fetches, only a streamed batch has one. */
  private @Nullable RowStream running;

  private Consumer<String> statementListener = sql -> {};
  private Runnable beforeBatch = () -> {};
  private BooleanSupplier fetchesAgain = () -> false;
  private long idleAt = System.nanoTime();
  private String query = "";
  private List<String> guardChecks = List.of();
  private List<String> limitProbes;
  private long rowsWanted;
  private long batches;
  private long attempts;
  private long bytes;

  public BatchReader(Session session, ReadSpec spec, Partition partition) {
    this(session, spec, partition, new RowRateLimiter(spec.rate(), session.link()));
  }

  /** Creates a reader that shares its rate limit with the task's earlier and later readers. */
  public BatchReader(Session session, ReadSpec spec, Partition partition, RowRateLimiter limiter) {
    this.session = session;
    this.spec = spec;
    this.guard = SnapshotGuard.of(session, spec.checks().dependencies()).orElse(null);
    this.cursor =
        new Cursor(
            partition,
            partition.walked() ? spec.batchRows() : spec.limit(),
            spec.batchRows(),
            this::cut);
    this.rateLimiter = limiter;
    this.halving =
        new Halving(
            spec.batchSettings().timeout(),
            ", or see plan() for an index or a tie-breaker that would help");

    this.rowsWanted = spec.limit();
    this.limitProbes = spec.limitProbes();
  }

  /** Appends a range to the partition. */
  public void add(Range range) {
    cursor.add(range);
  }

  /** Sets a listener for the SQL of each statement that fetches rows by their keys. */
  public void onStatement(Consumer<String> listener) {
    statementListener = listener;
  }

  /** Sets a step that runs before each batch, and may block. */
  public void beforeBatch(Runnable step) {
    beforeBatch = step;
  }

  /**
   * Fills an empty sink with the next rows, perhaps none. Returns false at the partition's end.
   *
   * @param fetchesAgain whether the caller will fetch again at once. If so, the next transaction
   *     begins in the round trip that ends this one.
   */
  public boolean fetch(RowSink sink, BooleanSupplier fetchesAgain) {
    this.fetchesAgain = fetchesAgain;
    if (running == null && spec.sql().select().ordered() && rowsWanted != BatchSql.NO_LIMIT) {
      renewLimit();
    }
    if (rowsWanted <= 0 && running == null) {
      return false;
    }
    rateLimiter.settle();
    if (cursor.atEnd()) {
      return false;
    }
    if (running == null) {
      beforeBatch.run();
    }
    String where = spec.table();
    try {
      // Spark reuses a plan for later actions, so the driver's probes must be run again.
      if (limitProbes.stream()
          .anyMatch(probe -> !session.rows(spec.walkSettings(), probe).isEmpty())) {
        rowsWanted = BatchSql.NO_LIMIT;
      }
      limitProbes = List.of();
      Range batch = cursor.batch();
      where = origin(batch);
      if (running == null) {
        fetchBatch(sink);
      } else {
        stream(running, sink);
      }
      if (!hasKnownSize(batch)) {
        rateLimiter.charge(sink.rows());
      }
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot read " + where);
    } catch (EachBatchException e) {
      throw RowSink.unreadable(where, e);
    }
    bytes += sink.bytes();
    rowsWanted -= rowsWanted == BatchSql.NO_LIMIT ? 0 : sink.rows();
    return true;
  }

  /** Gives each branch of a top-N the whole limit, since Spark sorts their rows together. */
  private void renewLimit() {
    while (rowsWanted <= 0
        && !cursor.atEnd()
        && cursor.upcoming().confinedTo().equals(lastBranch)) {
      cursor.skip();
    }
    if (!cursor.atEnd() && !cursor.upcoming().confinedTo().equals(lastBranch)) {
      lastBranch = cursor.upcoming().confinedTo();
      rowsWanted = spec.limit();
    }
  }

  public boolean hasSeveralMore() {
    return cursor.maySpanSeveral();
  }

  /** Makes a fetch that is running on another thread fail soon. */
  public void cancel() {
    session.link().cancel();
  }

  public long batches() {
    return batches;
  }

  /** Counts the statements that were discarded after a fault, a timeout or too many bytes. */
  public long repeats() {
    return attempts - batches - (running == null ? 0 : 1);
  }

  public long bytes() {
    return bytes;
  }

  @Override
  public void close() {
    if (running != null) {
      running = null;
      session.link().abandon();
    }
    session.close();
  }

  /** Fetches the next batch, and cuts it smaller for as long as it is too large to buffer. */
  private void fetchBatch(RowSink sink) {
    boolean divisible = !(spec.indivisible() || cursor.batch().inner() instanceof Range.Matching);
    while (!fetchWithRetries(sink, !divisible) && divisible) {
      running = null;
      session.link().abandon();
      divisible = cursor.shrink(sink.rows() / 2);
    }
  }

  /** Runs {@link #attempt}, with retries after a transient fault and halving after a timeout. */
  private boolean fetchWithRetries(RowSink sink, boolean mayStream) {
    return halving.run(
        () -> {
          rateLimiter.settle();
          rateLimiter.charge(expectedRows(cursor.batch()));
          return Retries.run(() -> attempt(sink, mayStream));
        },
        () -> !spec.indivisible() && cursor.shrink(Long.MAX_VALUE),
        cursor::batch);
  }

  /** Returns whether the whole batch fitted in the sink. If not, its query is still running. */
  private boolean attempt(RowSink sink, boolean mayStream) {
    Range batch = cursor.batch();
    attempts++;
    sink.start();
    query = spec.sql().query(batch, rowsWanted);
    if (batch.inner() instanceof Range.Values) {
      statementListener.accept(query);
    }
    if (guard != null) {
      guard.focus(batch.onlyLeaves());
      if (mayStream) {
        guard.verifyAhead(query);
      }
      guardChecks = guard.checks(query);
    }
    // The checks also take the batch's locks, so what they find holds while its query runs.
    List<String> checks = spec.checks().before(batch, guard != null);
    spec.checks().verify(QueryResult.last(checks.size(), session.begin(settings(batch), checks)));
    return drain(session.link().stream(BatchSql.marked(query)), sink, MOST_BYTES);
  }

  /** Goes on with a batch whose first rows were handed on, and so can no longer be halved. */
  private void stream(RowStream rows, RowSink sink) {
    halving.run(() -> drain(rows, sink, STREAMED_BYTES), () -> false, cursor::batch);
  }

  /** Fills the sink until the batch ends, or returns false once it has over {@code mostBytes}. */
  private boolean drain(RowStream rows, RowSink sink, long mostBytes) {
    running = rows;
    sink.from(origin(cursor.batch()));
    try {
      while (session.link().read(rows, sink)) {
        if (sink.bytes() > mostBytes && sink.rows() > 1) {
          return false;
        }
      }
    } catch (SQLException e) {
      running = null;
      throw session.link().failed(e);
    } catch (OutOfMemoryError e) {
      // A whole row is allocated before its values are checked.
      throw RowSink.rowTooLarge();
    }
    running = null;
    boolean quick = halving.quick(session.link().elapsed());
    // A streamed batch is never chained: it could not be retried if the next BEGIN failed.
    boolean chained =
        mostBytes == MOST_BYTES
            && System.nanoTime() - idleAt < LONGEST_CHAIN.toNanos()
            && hasKnownSize(cursor.batch())
            && cursor.hasMore()
            && fetchesAgain.getAsBoolean();
    idleAt = chained ? idleAt : System.nanoTime();
    end(chained);
    batches++;
    if (cursor.batch().inner() instanceof Range.Keys keys && !hidesRowCount()) {
      walker(cursor.batch()).saw(keys, sink.rows());
    }
    cursor.advance(quick && sink.bytes() < MOST_BYTES / 4);
    return true;
  }

  private void end(boolean chained) {
    if (guard != null) {
      // The batch still has its locks, so no DDL can have come between it and these checks.
      Range batch = cursor.batch();
      List<QueryResult> answers =
          chained
              ? session.endAndBegin(guardChecks, settings(batch), spec.checks().before(batch, true))
              : session.end(guardChecks);
      guard.verify(query, answers);
    } else if (chained) {
      session.endLater();
    } else {
      session.end(List.of());
    }
  }

  /** Cuts a batch of about that many rows off the front of a range, for the {@link Cursor}. */
  private Cut<? extends Range> cut(Range range, long rows) {
    if (range instanceof Range.InBranch part) {
      boolean fits =
          part.walked() && (rows == spec.batchRows() || part.branch().leaves().isEmpty());
      return fits && rows >= cursor.rows()
          ? Cut.whole(range)
          : cut(range, range.inner(), rows).within(part);
    } else if (range instanceof Range.Leaves small) {
      return small.leaves().size() > 1
          ? Cut.of(small, rows)
          : cut(Range.Pages.all(small.leaves().get(0)), rows);
    }
    return cut(range, range, rows);
  }

  /** Returns the walker for a range. It is reused within a branch, because it looks ahead. */
  private Walker walker(Range range) {
    BatchSql sql = spec.sql().in(range);
    if (walker == null || !sql.equals(walkerSql)) {
      walkerSql = sql;
      walker = new Walker(session, spec.walkSettings(), sql.source(), requireNonNull(sql.key()));
      walker = hidesRowCount() ? walker.blind() : walker;
    }
    return walker;
  }

  private Cut<? extends Range> cut(Range whole, Range range, long rows) {
    if (range instanceof Range.Keys keys) {
      boolean readsOn = rows == spec.batchRows() && spec.limit() == BatchSql.NO_LIMIT;
      return walker(whole).cut(keys, rows, readsOn ? Long.MAX_VALUE : 1);
    } else if (range instanceof Range.Pages pages) {
      return Cut.of(pages, rows, pages.to() == Range.Pages.END ? size(pages.leaf()) : pages.to());
    }
    return range instanceof Range.Values values ? Cut.of(values, rows) : Cut.whole(range);
  }

  /** Returns whether a batch's output says nothing about how many rows its range has. */
  private boolean hidesRowCount() {
    return !spec.sql().keepsRows()
        || !spec.sql().select().filters().isEmpty()
        || spec.sql().source().hasUserSql();
  }

  private long size(Leaf leaf) {
    return Long.parseLong(session.rows(spec.walkSettings(), CatalogSql.pages(leaf)).get(0).text(0));
  }

  private String origin(Range batch) {
    return spec.table() + (batch.equals(Range.Keys.ALL) ? "" : ", batch " + batch);
  }

  private long expectedRows(Range batch) {
    if (batch instanceof Range.Pages pages && pages.to() != Range.Pages.END) {
      return (long) ((pages.to() - pages.from()) * pages.leaf().rowsPerPage());
    }
    return hasKnownSize(batch) ? cursor.rows() : 0;
  }

  /** Returns whether the range's number of rows is known before it is read. */
  private boolean hasKnownSize(Range range) {
    return !spec.indivisible()
        && !(range.inner() instanceof Range.Values || range.inner() instanceof Range.Matching);
  }

  /** Allows a sequential scan of a branch that is read whole: it is small, so that is quickest. */
  private Settings settings(Range batch) {
    boolean whole =
        batch instanceof Range.InBranch part
            && part.inner().equals(Range.Keys.ALL)
            && requireNonNull(part.key()).narrowing().isEmpty();
    return whole && !spec.sql().source().hasUserSql()
        ? spec.batchSettings().with("enable_seqscan", "on")
        : spec.batchSettings();
  }
}
