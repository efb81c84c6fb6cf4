package dev.eachbatch.internal.read;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.range.Cursor;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.Halving;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Retries;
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
import org.postgresql.copy.CopyOut;

/**
 * Reads a partition, batch by batch. A batch is drained and its transaction ended before a row is
 * handed on, so it can be tried again or halved, and a slow consumer holds nothing open.
 */
public final class BatchReader implements AutoCloseable {
  /** A batch that outgrows this is cut smaller; if it cannot be, it is streamed. */
  private static final long MOST_BYTES = 32 << 20;

  private static final long STREAMED_BYTES = 4 << 20;

  /** A pooler takes its connection back only if a round trip ends outside a transaction. */
  private static final Duration LONGEST_CHAIN = Duration.ofSeconds(1);

  private final Session session;
  private final ReadSpec spec;
  private final @Nullable SnapshotGuard guard;
  private final Cursor cursor;
  private final Halving halving;
  private final RowRateLimiter rateLimiter;
  private @Nullable Walker walker;
  private @Nullable BatchSql walked;
  private Optional<Branch> lastBranch = Optional.empty();
  private @Nullable CopyOut running;
  private Consumer<String> statements = sql -> {};
  private Runnable beforeBatch = () -> {};
  private BooleanSupplier goesOn = () -> false;
  private long idleAt = System.nanoTime();
  private String query = "";
  private List<String> afterward = List.of();
  private List<String> spoilers;
  private long wanted;
  private long batches;
  private long attempts;
  private long bytes;

  public BatchReader(Session session, ReadSpec spec, Partition partition) {
    this(session, spec, partition, new RowRateLimiter(spec.rate(), session.link()));
  }

  /** One of several, one after another, that keep to one rate. */
  public BatchReader(Session session, ReadSpec spec, Partition partition, RowRateLimiter limiter) {
    this.session = session;
    this.spec = spec;
    this.guard = SnapshotGuard.of(session, spec.checks().footprint()).orElse(null);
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

    this.wanted = spec.limit();
    this.spoilers = spec.spoilers();
  }

  /** Appends a range to the partition. */
  public void add(Range range) {
    cursor.add(range);
  }

  /** From now on, tells the listener of each statement that reads rows. */
  public void onStatement(Consumer<String> listener) {
    statements = listener;
  }

  /** From now on, runs this before each batch. It may wait. */
  public void beforeBatch(Runnable step) {
    beforeBatch = step;
  }

  /**
   * Fills the empty sink with the next rows, perhaps none. Returns false at the partition's end.
   *
   * @param goesOn whether the caller will fetch again at once. The next transaction then begins in
   *     the round trip that ends this one.
   */
  public boolean fetch(RowSink sink, BooleanSupplier goesOn) {
    this.goesOn = goesOn;
    if (running == null && spec.sql().select().ordered() && wanted != BatchSql.NO_LIMIT) {
      renewLimit();
    }
    if (wanted <= 0 && running == null) {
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
      // Spark keeps a plan for later actions, so what the driver found may be old.
      if (spoilers.stream()
          .anyMatch(probe -> !session.rows(spec.walkSettings(), probe).isEmpty())) {
        wanted = BatchSql.NO_LIMIT;
      }
      spoilers = List.of();
      Range batch = cursor.batch();
      where = origin(batch);
      if (running == null) {
        fetchBatch(sink);
      } else {
        stream(running, sink);
      }
      if (!sized(batch)) {
        rateLimiter.charge(sink.rows());
      }
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot read " + where);
    } catch (EachBatchException e) {
      throw RowSink.unreadable(where, e);
    }
    bytes += sink.bytes();
    wanted -= wanted == BatchSql.NO_LIMIT ? 0 : sink.rows();
    return true;
  }

  /** Spark sorts the first rows of each branch together, so each has the limit to itself. */
  private void renewLimit() {
    while (wanted <= 0 && !cursor.atEnd() && cursor.upcoming().confinedTo().equals(lastBranch)) {
      cursor.skip();
    }
    if (!cursor.atEnd() && !cursor.upcoming().confinedTo().equals(lastBranch)) {
      lastBranch = cursor.upcoming().confinedTo();
      wanted = spec.limit();
    }
  }

  public boolean hasSeveralMore() {
    return cursor.maySpanSeveral();
  }

  /** Makes a fetch on another thread fail soon. */
  public void cancel() {
    session.link().cancel();
  }

  public long batches() {
    return batches;
  }

  /** Statements that were thrown away: after a fault, a timeout, or too many bytes. */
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

  private void fetchBatch(RowSink sink) {
    boolean divisible = !(spec.whole() || cursor.batch().inner() instanceof Range.Matching);
    while (!fits(sink, !divisible) && divisible) {
      running = null;
      session.link().abandon();
      divisible = cursor.shrink(sink.rows() / 2);
    }
  }

  private boolean fits(RowSink sink, boolean mayStream) {
    return halving.run(
        () -> {
          rateLimiter.settle();
          rateLimiter.charge(expectedRows(cursor.batch()));
          return Retries.run(() -> attempt(sink, mayStream));
        },
        () -> !spec.whole() && cursor.shrink(Long.MAX_VALUE),
        cursor::batch);
  }

  /** Returns whether the whole batch fitted. If not, its statement is still running. */
  private boolean attempt(RowSink sink, boolean mayStream) {
    Range batch = cursor.batch();
    attempts++;
    sink.start();
    query = spec.sql().query(batch, wanted);
    if (batch.inner() instanceof Range.Values) {
      statements.accept(query);
    }
    if (guard != null) {
      guard.focus(batch.onlyLeaves());
      if (mayStream) {
        guard.verifyAhead(query);
      }
      afterward = guard.checks(query);
    }
    // These also take the locks, so the table stays as it is found.
    List<String> checks = spec.checks().before(batch, guard != null);
    spec.checks().verify(QueryResult.last(checks.size(), session.begin(settings(batch), checks)));
    return drain(session.link().copy(BatchSql.copy(query)), sink, MOST_BYTES);
  }

  /** Its first rows have been handed on, so it can no longer be halved. */
  private void stream(CopyOut copy, RowSink sink) {
    halving.run(() -> drain(copy, sink, STREAMED_BYTES), () -> false, cursor::batch);
  }

  private boolean drain(CopyOut copy, RowSink sink, long mostBytes) {
    running = copy;
    sink.from(origin(cursor.batch()));
    try {
      for (byte[] message = session.link().read(copy);
          message != null;
          message = session.link().read(copy)) {
        sink.accept(message);
        if (sink.bytes() > mostBytes && sink.rows() > 1) {
          return false;
        }
      }
    } catch (SQLException e) {
      running = null;
      throw session.link().failed(e);
    } catch (OutOfMemoryError e) {
      // The driver allocates a whole row before we see its size.
      throw RowSink.rowTooLarge();
    }
    running = null;
    sink.finish();
    boolean quick = halving.quick(session.link().elapsed());
    // A streamed batch could not be tried again, should the next one's beginning fail.
    boolean chained =
        mostBytes == MOST_BYTES
            && System.nanoTime() - idleAt < LONGEST_CHAIN.toNanos()
            && sized(cursor.batch())
            && cursor.hasMore()
            && goesOn.getAsBoolean();
    idleAt = chained ? idleAt : System.nanoTime();
    end(chained);
    batches++;
    if (cursor.batch().inner() instanceof Range.Keys keys && !blind()) {
      walker(cursor.batch()).saw(keys, sink.rows());
    }
    cursor.advance(quick && sink.bytes() < MOST_BYTES / 4);
    return true;
  }

  private void end(boolean chained) {
    if (guard != null) {
      // While the batch has its locks, no change can have come between it and these checks.
      guard.verify(
          query,
          chained
              ? session.endAndBegin(
                  afterward, settings(cursor.batch()), spec.checks().before(cursor.batch(), true))
              : session.end(afterward));
    } else if (chained) {
      session.endLater();
    } else {
      session.end(List.of());
    }
  }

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

  /** The walker of the last range, which looks ahead, unless this one is in another branch. */
  private Walker walker(Range range) {
    BatchSql sql = spec.sql().in(range);
    if (walker == null || !sql.equals(walked)) {
      walked = sql;
      walker = new Walker(session, spec.walkSettings(), sql.source(), requireNonNull(sql.key()));
      walker = blind() ? walker.blind() : walker;
    }
    return walker;
  }

  private Cut<? extends Range> cut(Range whole, Range range, long rows) {
    if (range instanceof Range.Keys keys) {
      return walker(whole)
          .cut(
              keys,
              rows,
              rows == spec.batchRows() && spec.limit() == BatchSql.NO_LIMIT ? Long.MAX_VALUE : 1);
    } else if (range instanceof Range.Pages pages) {
      long leafPages =
          pages.to() == Range.Pages.END
              ? Long.parseLong(
                  session.rows(spec.walkSettings(), CatalogSql.pages(pages.leaf())).get(0).text(0))
              : pages.to();
      return Cut.of(pages, rows, leafPages);
    }
    return range instanceof Range.Values values ? Cut.of(values, rows) : Cut.whole(range);
  }

  /** Whether what a batch returns says nothing of how many rows its range has. */
  private boolean blind() {
    return !spec.sql().keepsRows()
        || !spec.sql().select().filters().isEmpty()
        || spec.sql().source().hasUserSql();
  }

  private String origin(Range batch) {
    return spec.table() + ", batch " + batch;
  }

  private long expectedRows(Range batch) {
    if (batch instanceof Range.Pages pages && pages.to() != Range.Pages.END) {
      return (long) ((pages.to() - pages.from()) * pages.leaf().rowsPerPage());
    }
    return sized(batch) ? cursor.rows() : 0;
  }

  /** Whether its rows are known before it is read. */
  private boolean sized(Range range) {
    return !spec.whole()
        && !(range.inner() instanceof Range.Values || range.inner() instanceof Range.Matching);
  }

  /** A branch that is read whole is small, and quickest without its index. */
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
