package dev.eachbatch.internal.stream;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Finds how far a stream may safely read. Keys are drawn in one order and committed in another, so
 * the highest key is safe only once every transaction that was open when it was seen has ended.
 */
public final class StreamWatermark {
  private static final Logger LOG = LoggerFactory.getLogger(StreamWatermark.class);
  private static final Duration POLL = Duration.ofMillis(200);
  private static final Duration REPORT_INTERVAL = Duration.ofSeconds(30);
  private static final Pattern FRACTION = Pattern.compile(":\\d\\d\\.(\\d+)");

  /**
   * How many transactions we assume one client message to hold, if their start times are hidden.
   */
  private static final int MOST_IN_A_MESSAGE = 8;

  private final Session session;
  private final ResolvedTable target;
  private final MergedIndex backward;
  private final String openTransactions;
  private final boolean mayTie;
  private @Nullable Candidate candidate;

  public StreamWatermark(Session session, ResolvedTable target, Key key) {
    this.session = session;
    this.target = target;
    Key reversed = key.first().nullable() ? key.reversed().withoutNulls() : key.reversed();
    this.backward = new MergedIndex(session, target, target.source(), reversed);
    List<TextRow> sequences = StreamKey.sequences(session, target, key);
    this.mayTie = sequences.isEmpty() && (key.columns().size() > 1 || !key.unique());
    this.openTransactions =
        sequences.size() == 1
            ? StreamSql.writers(target.table().name(), sequences.get(0).number("seqrelid"))
            : StreamSql.everyone();
  }

  /**
   * Returns a safe position beyond {@code start}, if there is one. Pass the same start until then.
   *
   * @param patience how long to wait for the highest key to become safe
   */
  public Optional<RangeEnd> beyond(RangeEnd start, Duration patience) {
    if (candidate == null) {
      Optional<RangeEnd.Boundary> top =
          backward.first(new Range.Keys(RangeEnd.OPEN, start.mirrored()));
      if (top.isEmpty()) {
        return Optional.empty();
      }
      candidate = new Candidate(top.get().past());
    }
    long began = System.nanoTime();
    while (!candidate.settled()) {
      if (since(began).compareTo(patience) >= 0) {
        return Optional.empty();
      }
      session.link().pause(candidate.pause());
    }
    RangeEnd safe = candidate.top;
    candidate = null;
    return Optional.of(safe);
  }

  /**
   * Returns how long a clock may keep giving this value, so that a later row could tie with it. The
   * value's fractional digits show how coarse the clock is, up to one second.
   */
  static Duration tick(String value) {
    Matcher fraction = FRACTION.matcher(value);
    int digits = fraction.find() ? fraction.group(1).length() : 0;
    return Duration.ofSeconds(1).dividedBy((long) Math.pow(10, digits));
  }

  /**
   * Returns whether an open transaction is the awaited one, or a successor from the same client
   * message. PostgreSQL gives all transactions of one message the same now().
   */
  static boolean continues(TextRow open, TextRow awaited) {
    if (open.text("id").equals(awaited.text("id"))) {
      return true;
    } else if (!open.names().contains("began")) {
      return false;
    }
    return open.find("began").isPresent()
        ? open.number("began") <= awaited.number("clock")
        : open.number("serial") - awaited.number("serial") < MOST_IN_A_MESSAGE;
  }

  /** Returns the backend's pid or the prepared transaction's name, whichever the row has. */
  private static String owner(TextRow transaction) {
    return transaction.text(1);
  }

  private static Duration since(long nanos) {
    return Duration.ofNanos(System.nanoTime() - nanos);
  }

  /** The highest key that was seen, while it waits to become safe. */
  private final class Candidate {
    private final RangeEnd top;
    private final Duration delay;
    private final long seenAt = System.nanoTime();
    private long reportedAt = seenAt;

    /** Prepared transactions are awaited last, since any open one may become prepared. */
    private final Deque<String> queries =
        new ArrayDeque<>(List.of(openTransactions, StreamSql.prepared()));

    /** The transactions that the current query first found and that still run, by owner. */
    private final Map<String, TextRow> awaited = new HashMap<>();

    Candidate(RangeEnd.Boundary top) {
      this.top = top;
      Duration tick = mayTie ? tick(requireNonNull(top.values().get(0))) : Duration.ZERO;
      this.delay = target.options().get(Option.SETTLE_TIME).plus(tick);
    }

    boolean settled() {
      // The delay comes first, since a writer may draw its key before it begins a transaction.
      if (since(seenAt).compareTo(delay) < 0) {
        return false;
      }
      for (; !queries.isEmpty(); queries.remove()) {
        List<TextRow> open = new ArrayList<>(session.rows(queries.element()));
        if (awaited.isEmpty()) {
          open.forEach(row -> awaited.putIfAbsent(owner(row), row));
        }
        open.removeIf(row -> !isAwaited(row));
        awaited.keySet().retainAll(open.stream().map(StreamWatermark::owner).collect(toSet()));
        if (!open.isEmpty()) {
          report(open);
          return false;
        }
      }
      return true;
    }

    Duration pause() {
      Duration left = delay.minus(since(seenAt));
      return left.isNegative() ? POLL : Collections.min(List.of(left, POLL));
    }

    private boolean isAwaited(TextRow open) {
      TextRow first = awaited.get(owner(open));
      return first != null && continues(open, first);
    }

    private void report(List<TextRow> open) {
      if (since(reportedAt).compareTo(REPORT_INTERVAL) >= 0) {
        reportedAt = System.nanoTime();
        LOG.warn(
            "The stream of {} is waiting for transactions that could still commit a lower key: {} {}.",
            target.table().name(),
            open.get(0).names().get(1),
            open.stream().map(StreamWatermark::owner).toList());
      }
    }
  }
}
