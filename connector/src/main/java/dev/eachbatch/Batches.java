package dev.eachbatch;

import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.Timer;
import dev.eachbatch.internal.range.Cut;
import dev.eachbatch.internal.range.Range;
import dev.eachbatch.internal.walk.WalkSpec;
import dev.eachbatch.internal.walk.Walker;
import java.time.Duration;
import java.util.Iterator;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Supplier;

/** A lazy walk. A loop can be left without notice, so the connection closes itself when idle. */
final class Batches implements Iterator<Batch> {
  private static final Duration IDLE = Duration.ofSeconds(1);

  private final WalkSpec table;
  private final Supplier<Session> sessions;
  private final Session session;
  private final Walker walker;
  private final long rows;
  private Optional<Range.Keys> rest;
  private Future<?> closing = CompletableFuture.completedFuture(null);

  Batches(WalkSpec table, Supplier<Session> sessions, Range.Keys range, long rows) {
    this.table = table;
    this.sessions = sessions;
    this.session = sessions.get();
    this.walker = table.walker(session);
    this.rows = rows;
    this.rest = step(() -> walker.first(range)).map(first -> range);
  }

  @Override
  public boolean hasNext() {
    return rest.isPresent();
  }

  @Override
  public Batch next() {
    Range.Keys range = rest.orElseThrow();
    Cut<Range.Keys> cut = step(() -> walker.cut(range, rows));
    rest = cut.rest();
    if (rest.isEmpty()) {
      close();
    }
    return new Batch(table, sessions, cut.batch());
  }

  private synchronized <T> T step(Supplier<T> query) {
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
