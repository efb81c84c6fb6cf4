package dev.eachbatch.internal.plan.walk;

import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Timer;
import java.time.Duration;
import java.util.Iterator;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * An iterator that finds each batch when it is asked for. A caller may leave its loop at any time,
 * so the connection closes itself when idle.
 */
public final class LazyWalk<T> implements Iterator<T> {
  private static final Duration IDLE = Duration.ofSeconds(1);

  private final WalkSpec table;
  private final Function<Range.Keys, T> batches;
  private final Session session;
  private final Walker walker;
  private final long rows;
  private Optional<Range.Keys> rest;
  private Future<?> closing = CompletableFuture.completedFuture(null);

  public LazyWalk(
      WalkSpec table,
      Session session,
      Range.Keys range,
      long rows,
      Function<Range.Keys, T> batches) {
    this.table = table;
    this.batches = batches;
    this.session = session;
    this.walker = table.walker(session);
    this.rows = rows;
    this.rest = step(() -> walker.first(range)).map(first -> range);
  }

  @Override
  public boolean hasNext() {
    return rest.isPresent();
  }

  @Override
  public T next() {
    Range.Keys range = rest.orElseThrow();
    Cut<Range.Keys> cut = step(() -> walker.cut(range, rows));
    rest = cut.rest();
    if (rest.isEmpty()) {
      close();
    }
    return batches.apply(cut.batch());
  }

  private synchronized <R> R step(Supplier<R> query) {
    closing.cancel(false);
    try {
      return query.get();
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot walk " + table.name());
    } finally {
      closing = Timer.after(IDLE, this::close);
    }
  }

  private synchronized void close() {
    session.close();
  }
}
