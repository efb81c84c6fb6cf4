package dev.eachbatch;

import dev.eachbatch.internal.backfill.ledger.LedgerEntry;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Collections;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.StringJoiner;
import org.apache.commons.lang3.time.DurationFormatUtils;

/**
 * How far a backfill has come, in all its runs. Times are by the server's clock. {@code toString}
 * gives a line for people to read.
 *
 * @param percent how much of the table is behind the backfill; an estimate until it is done
 * @param rows how many rows its statements have changed; {@code forEach} counts none
 * @param waiting why a task is waiting, if one is
 * @param error why the last run stopped, if it failed; or why the ledger cannot be trusted
 * @param failedRows how many rows are set aside
 * @param running whether a runner has been heard of in the last 10 seconds, and has not ended
 * @param rowsPerSecond the rows scanned in a second, over the last minute; 0 with no runner
 * @param timeLeft an estimate at that rate
 * @param waitingFor how long the reason for waiting has held
 * @param lastProgress when the last batch was committed
 * @param tuning the options that {@link Backfill#tune} has set
 */
public record BackfillStatus(
    String name,
    State state,
    double percent,
    long rows,
    long batches,
    Optional<String> waiting,
    Optional<String> error,
    String table,
    long failedRows,
    boolean running,
    double rowsPerSecond,
    Optional<Duration> timeLeft,
    Optional<Duration> waitingFor,
    Optional<Instant> lastProgress,
    Optional<Instant> finishedAt,
    Map<String, String> tuning) {

  public enum State {
    /** The ledger does not have the backfill. */
    NOT_STARTED,
    /** The backfill has work left. A runner may or may not be at it. */
    IN_PROGRESS,
    PAUSED,
    /** The last run failed. Another run resumes the backfill, unless the error says otherwise. */
    FAILED,
    DONE,
    /** The backfill has come to its end, and has set rows aside. That is not {@link #done}. */
    DONE_WITH_FAILURES
  }

  public boolean done() {
    return state == State.DONE;
  }

  @Override
  public String toString() {
    StringJoiner line = new StringJoiner(", ", name + " of " + table + ": ", "");
    line.add(String.format(Locale.ROOT, "%s, %.1f%%, %,d rows changed", state, percent, rows));
    if (failedRows > 0) {
      line.add(String.format(Locale.ROOT, "%,d set aside", failedRows));
    }
    if (running) {
      line.add(
          rowsPerSecond == 0
              ? "running"
              : String.format(Locale.ROOT, "%,.0f rows/s", rowsPerSecond));
    } else if (state != State.NOT_STARTED && finishedAt.isEmpty()) {
      line.add("no runner");
    }
    timeLeft.ifPresent(left -> line.add(time(left) + " left"));
    finishedAt
        .map(time -> "finished " + time.truncatedTo(ChronoUnit.SECONDS))
        .or(() -> lastProgress.map(time -> "last progress " + time.truncatedTo(ChronoUnit.SECONDS)))
        .ifPresent(line::add);
    waiting.ifPresent(
        reason ->
            line.add(
                "waiting"
                    + waitingFor.map(waited -> " for " + time(waited)).orElse("")
                    + ": "
                    + reason));
    if (!tuning.isEmpty()) {
      line.add("tuned " + tuning);
    }
    return line + error.map(text -> "\n  " + text).orElse("");
  }

  static BackfillStatus notStarted(String name, String table) {
    return new BackfillStatus(
        name,
        State.NOT_STARTED,
        0,
        0,
        0,
        Optional.empty(),
        Optional.empty(),
        table,
        0,
        false,
        0,
        Optional.empty(),
        Optional.empty(),
        Optional.empty(),
        Optional.empty(),
        Map.of());
  }

  static BackfillStatus of(String name, LedgerEntry entry) {
    return new BackfillStatus(
        name,
        state(entry),
        entry.percent(),
        entry.changed(),
        entry.batches(),
        entry.waiting(),
        entry.damage().or(entry::error),
        entry.table(),
        entry.failed(),
        entry.running(),
        entry.rate(),
        entry.timeLeft(entry.rate()),
        entry.waited(),
        entry.lastProgress(),
        entry.finished(),
        Collections.unmodifiableMap(entry.tuning().values()));
  }

  private static State state(LedgerEntry entry) {
    if (entry.damage().isPresent()) {
      return State.FAILED;
    } else if (entry.done()) {
      return entry.failed() == 0 ? State.DONE : State.DONE_WITH_FAILURES;
    } else if (entry.paused()) {
      return State.PAUSED;
    }
    return entry.error().isPresent() ? State.FAILED : State.IN_PROGRESS;
  }

  private static String time(Duration duration) {
    return DurationFormatUtils.formatDuration(duration.toMillis(), "H:mm:ss");
  }
}
