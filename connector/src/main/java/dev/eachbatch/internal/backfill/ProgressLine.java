package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.LedgerEntry;
import dev.eachbatch.internal.backfill.ledger.LedgerSql;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.connection.Timer;
import dev.eachbatch.internal.postgres.connection.Transaction;
import java.time.Duration;
import java.util.Deque;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.concurrent.ConcurrentLinkedDeque;
import org.apache.commons.lang3.time.DurationFormatUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/** Logs the progress of a running backfill on the driver, and writes a heartbeat to the ledger. */
final class ProgressLine implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(ProgressLine.class);
  private static final Duration BEAT = Duration.ofSeconds(2);
  private static final int BEATS_A_LINE = 5;

  /** The rate is measured over this many of the last heartbeats. */
  private static final int BEATS_A_RATE = 30;

  private record Sample(long clock, long scanned) {}

  private final Sessions sessions;
  private final LedgerSql ledger;
  private final LedgerEntry start;
  private final Deque<Sample> samples = new ConcurrentLinkedDeque<>();
  private final Session session;
  private volatile boolean closed;

  ProgressLine(Options options, LedgerSql ledger, LedgerEntry start) {
    this.sessions = Sessions.of(options);
    this.session = sessions.open("progress " + ledger.name(), () -> closed);
    this.ledger = ledger;
    this.start = start;
    samples.add(new Sample(start.clock(), start.scanned()));
    beat(session, Optional.of(0.0));
    Timer.now(this::watch);
  }

  /**
   * Returns a sentence on the rows that are set aside, with a space before it; or nothing, if there
   * are none.
   */
  static String setAside(LedgerEntry entry) {
    return entry.failed() == 0
        ? ""
        : String.format(
            Locale.ROOT,
            " Rows that have failed and are set aside: %,d. See failures().",
            entry.failed());
  }

  void log(LedgerEntry now) {
    double rate = rate(now);
    String line =
        String.format(
                Locale.ROOT,
                "Backfill \"%s\": %.1f%%, %,d rows changed, %,.0f rows a second",
                ledger.name(),
                now.percent(),
                now.changed(),
                rate)
            + (now.done() && now.failed() == 0 ? ", done" : "")
            + now.timeLeft(rate).map(left -> ", " + time(left) + " left").orElse("")
            + now.waiting()
                .map(
                    reason ->
                        "; waiting"
                            + now.waited().map(waited -> " for " + time(waited)).orElse("")
                            + ": "
                            + reason)
                .orElse("")
            + "."
            + setAside(now);
    // Spark's shells and notebooks show only warnings.
    LOG.atLevel(LOG.isInfoEnabled() && now.failed() == 0 ? Level.INFO : Level.WARN).log(line);
  }

  @Override
  public void close() {
    closed = true;
    session.close();
    boolean interrupted = Thread.interrupted();
    try (Session last = sessions.open("progress " + ledger.name())) {
      beat(last, Optional.empty());
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private void watch() {
    try (session) {
      for (int beats = 0; !closed; beats++) {
        try {
          session.link().pause(BEAT);
          Optional<LedgerEntry> now = LedgerEntry.of(session.rows(ledger.read()));
          if (now.isPresent()) {
            sample(now.get(), beats % BEATS_A_LINE == 0);
          }
        } catch (PostgresException failure) {
          LOG.debug("The progress line has missed a beat.", failure);
        }
      }
    }
  }

  private void sample(LedgerEntry now, boolean logged) {
    samples.add(new Sample(now.clock(), now.scanned()));
    if (samples.size() > BEATS_A_RATE) {
      samples.remove();
    }
    beat(session, Optional.of(rate(now)));
    if (logged) {
      log(now);
    }
  }

  /** A heartbeat is tried once, and its failure is no reason for the backfill to fail. */
  private void beat(Session through, Optional<Double> rate) {
    try (Transaction transaction =
        new Transaction(through, through.basic().with("synchronous_commit", "local"))) {
      transaction.commit(List.of(ledger.heartbeat(start.id(), rate)));
    } catch (PostgresException failure) {
      LOG.debug("The ledger has missed a beat.", failure);
    }
  }

  private double rate(LedgerEntry now) {
    Sample first = samples.element();
    return 1000.0
        * Math.max(0, now.scanned() - first.scanned)
        / Math.max(1, now.clock() - first.clock);
  }

  private static String time(Duration duration) {
    return DurationFormatUtils.formatDuration(duration.toMillis(), "H:mm:ss");
  }
}
