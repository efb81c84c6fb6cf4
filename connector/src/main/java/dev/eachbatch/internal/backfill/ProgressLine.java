package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.Sessions;
import dev.eachbatch.internal.jdbc.Timer;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.sql.LedgerSql;
import java.time.Duration;
import java.util.Locale;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Logs how a running backfill is doing, on the driver. */
final class ProgressLine implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(ProgressLine.class);
  private static final Duration FIRST = Duration.ofSeconds(1);
  private static final Duration PERIOD = Duration.ofSeconds(10);

  private final Session session;
  private final LedgerSql ledger;
  private final LedgerEntry start;
  private volatile boolean closed;

  ProgressLine(Options options, LedgerSql ledger, LedgerEntry start) {
    this.session = Sessions.of(options).open("progress " + ledger.name(), () -> closed);
    this.ledger = ledger;
    this.start = start;
    Timer.now(this::watch);
  }

  void log(LedgerEntry now) {
    double rate =
        1000.0
            * (now.sum(LedgerEntry.Part::scanned) - start.sum(LedgerEntry.Part::scanned))
            / Math.max(1, now.clock() - start.clock());
    String line =
        String.format(
                Locale.ROOT,
                "Backfill \"%s\": %.1f%%, %,d rows changed, %,.0f rows a second",
                ledger.name(),
                now.percent(),
                now.sum(LedgerEntry.Part::changed),
                rate)
            + (now.done()
                ? ", done"
                : rate == 0
                    ? ""
                    : ", "
                        + org.apache.commons.lang3.time.DurationFormatUtils.formatDuration(
                            (long) (1000 * now.rowsLeft() / rate), "H:mm:ss")
                        + " left")
            + now.waiting().map(reason -> "; waiting: " + reason).orElse("");
    // Spark's shells and notebooks show only warnings.
    LOG.atLevel(LOG.isInfoEnabled() ? org.slf4j.event.Level.INFO : org.slf4j.event.Level.WARN)
        .log(line);
  }

  @Override
  public void close() {
    closed = true;
    session.close();
  }

  private void watch() {
    try (session) {
      for (session.link().pause(FIRST); !closed; session.link().pause(PERIOD)) {
        LedgerEntry.of(session.rows(ledger.read())).ifPresent(this::log);
      }
    } catch (PostgresException failure) {
      LOG.debug("The progress line has ended.", failure);
    }
  }
}
