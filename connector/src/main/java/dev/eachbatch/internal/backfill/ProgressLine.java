package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.LedgerEntry.Part;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.Sessions;
import dev.eachbatch.internal.jdbc.Timer;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.sql.LedgerSql;
import java.time.Duration;
import java.util.Locale;
import org.apache.commons.lang3.time.DurationFormatUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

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
    long scanned = now.sum(Part::scanned) - start.sum(Part::scanned);
    double rate = 1000.0 * scanned / Math.max(1, now.clock() - start.clock());
    String line =
        String.format(
            Locale.ROOT,
            "Backfill \"%s\": %.1f%%, %,d rows changed, %,.0f rows a second",
            ledger.name(),
            now.percent(),
            now.sum(Part::changed),
            rate);
    if (now.done()) {
      line += ", done";
    } else if (rate != 0) {
      long millis = (long) (1000 * now.sum(Part::rowsLeft) / rate);
      line += ", " + DurationFormatUtils.formatDuration(millis, "H:mm:ss") + " left";
    }
    line += now.waiting().map(reason -> "; waiting: " + reason).orElse("");
    // Spark's shells and notebooks show only warnings.
    LOG.atLevel(LOG.isInfoEnabled() ? Level.INFO : Level.WARN).log(line);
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
