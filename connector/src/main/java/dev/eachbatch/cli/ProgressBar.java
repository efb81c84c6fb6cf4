package dev.eachbatch.cli;

import dev.eachbatch.BackfillStatus;
import dev.eachbatch.Progress;
import java.io.PrintWriter;
import java.time.Duration;
import java.util.Locale;
import java.util.function.LongSupplier;
import org.apache.commons.lang3.time.DurationFormatUtils;
import org.jspecify.annotations.Nullable;

/** Shows progress as one line that is redrawn on a terminal, or elsewhere as occasional lines. */
final class ProgressBar implements AutoCloseable {
  private static final int WIDTH = 20;

  /** These escape codes turn wrapping off, since a wrapped line could not be redrawn. */
  private static final String UNWRAPPED = "\u001B[?7l%s\u001B[?7h";

  private static final Duration BETWEEN_LINES = Duration.ofSeconds(10);
  private static final String CLEAR = "\u001B[K";

  private final PrintWriter out;
  private final boolean terminal;
  private final LongSupplier nanos;
  private @Nullable Long start;
  private boolean closed;
  private Duration nextLine = Duration.ofSeconds(1);

  ProgressBar(PrintWriter out, boolean terminal, LongSupplier nanos) {
    this.out = out;
    this.terminal = terminal;
    this.nanos = nanos;
    draw("Checking the tables...");
  }

  void show(Progress progress) {
    Duration elapsed = elapsed();
    String text =
        String.format(
            Locale.ROOT, "%3d%%  %,d rows", (int) (100 * progress.share()), progress.rows());
    if (elapsed.toMillis() > 0 && progress.share() > 0) {
      long left = (long) (elapsed.toMillis() * (1 - progress.share()) / progress.share());
      text +=
          String.format(
              Locale.ROOT,
              "  %,d rows/s  %s left",
              1000 * progress.rows() / elapsed.toMillis(),
              time(left));
    }
    show(progress.share(), text, elapsed, progress.share() > 0);
  }

  /** A backfill may have begun long ago, so its figures are the ledger's. */
  void show(BackfillStatus backfill) {

    String text =
        String.format(Locale.ROOT, "%3d%%  %,d rows", (int) backfill.percent(), backfill.rows())
            + (backfill.failedRows() == 0
                ? ""
                : String.format(Locale.ROOT, "  %,d set aside", backfill.failedRows()))
            + backfill
                .timeLeft()
                .map(
                    left ->
                        String.format(
                            Locale.ROOT,
                            "  %,.0f rows/s  %s left",
                            backfill.rowsPerSecond(),
                            time(left.toMillis())))
                .orElse(backfill.running() ? "" : "  no runner")
            + backfill
                .waiting()
                .map(
                    reason ->
                        "  held"
                            + backfill
                                .waitingFor()
                                .map(waited -> " " + time(waited.toMillis()))
                                .orElse("")
                            + ": "
                            + reason.replaceFirst(".*\\((max\\w+|yield\\w+)\\)$", "$1"))
                .orElse("");
    show(backfill.percent() / 100, text, elapsed(), true);
  }

  private Duration elapsed() {
    long now = nanos.getAsLong();
    start = start == null ? now : start;
    return Duration.ofNanos(now - start);
  }

  private static String time(long millis) {
    return DurationFormatUtils.formatDuration(millis, "H:mm:ss");
  }

  private void show(double share, String text, Duration elapsed, boolean worthALine) {
    int filled = (int) (WIDTH * share);
    draw("[" + "#".repeat(filled) + ".".repeat(WIDTH - filled) + "] " + text);
    if (!terminal && worthALine && elapsed.compareTo(nextLine) >= 0) {
      nextLine = elapsed.plus(BETWEEN_LINES);
      out.println(text);
    }
  }

  @Override
  public synchronized void close() {
    draw("");
    closed = true;
  }

  private synchronized void draw(String line) {
    if (terminal && !closed) {
      // The cursor returns to the start of the line, so that a warning overwrites the bar.
      out.print(CLEAR + (line.length() < 80 ? line : UNWRAPPED.formatted(line)) + "\r");
      out.flush();
    }
  }
}
