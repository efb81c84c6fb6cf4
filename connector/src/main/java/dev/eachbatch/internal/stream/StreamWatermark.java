package dev.eachbatch.internal.stream;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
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
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * How far a stream may safely read. Keys are drawn in one order and committed in another, so the
 * highest key is safe only once every transaction that was open when it was seen has ended.
 */
public final class StreamWatermark {
  private static final Logger LOG = LoggerFactory.getLogger(StreamWatermark.class);
  private static final Duration POLL = Duration.ofMillis(200);
  private static final Duration REPORT = Duration.ofSeconds(30);

  /** The transactions that one message may hold, if the role cannot see when they began. */
  private static final int MOST_IN_A_MESSAGE = 8;

  private static final Pattern FRACTION = Pattern.compile(":\\d\\d\\.(\\d+)");

  private final Session session;
  private final ResolvedTable target;
  private final MergedIndex backward;
  private final Duration settleTime;
  private final String openTransactions;
  private final boolean mayTie;

  private @Nullable Candidate candidate;

  public StreamWatermark(Session session, ResolvedTable target, Key key) {
    this.session = session;
    this.target = target;

    this.backward =
        new MergedIndex(
            session,
            target,
            target.source(),
            key.first().nullable() ? key.reversed().withoutNulls() : key.reversed());
    this.settleTime = target.options().get(Option.SETTLE_TIME);
    String table = target.table().name();
    List<TextRow> sequences = session.rows(StreamSql.sequence(table, key.first().name()));
    if (sequences.isEmpty()
        && !key.first().type().is("timestamp", "timestamptz", "date")
        && !target.options().has(Option.KEY)) {
      for (KeyColumn later : key.columns().subList(1, key.columns().size())) {
        if (!session.rows(StreamSql.sequence(table, later.name())).isEmpty()) {
          throw Errors.configuration(
              "A stream cannot use the key (%s) of %s: only %s grows, so new rows would fall behind the checkpoint. Give a key that begins with it.",
              key, table, later.name());
        }
      }
    }
    sequences.forEach(sequence -> StreamKey.refuseSequence(target, sequence));
    this.mayTie = sequences.isEmpty() && (key.columns().size() > 1 || !key.unique());
    if (sequences.size() == 1 && sequences.get(0).number("seqcache") > 1) {
      LOG.warn(
          "Sequence {} has CACHE above 1, so a session may insert a low key at any later time, and the stream of {} would miss that row.",
          sequences.get(0).text("name"),
          table);
    } else if (sequences.isEmpty() && !key.first().type().is("timestamp", "timestamptz")) {
      LOG.warn(
          "The stream of {} sees a new row only if its key ({}) is above all earlier ones.",
          table,
          key);
    }
    this.openTransactions =
        sequences.size() == 1
            ? StreamSql.writers(table, sequences.get(0).number("seqrelid"))
            : StreamSql.everyone();
  }

  /**
   * A safe place beyond {@code start}, if there is one. Until it returns one, {@code start} must
   * not move.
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
   * How long a clock may go on giving the key's first value, which a later row could share with a
   * lower rest of the key. The value's digits show how coarse the clock is, up to a second.
   */
  private Duration tick(RangeEnd.Boundary top) {
    Matcher fraction = FRACTION.matcher(requireNonNull(top.values().get(0)));
    int digits = fraction.find() ? fraction.group(1).length() : 0;
    return mayTie ? Duration.ofSeconds(1).dividedBy((long) Math.pow(10, digits)) : Duration.ZERO;
  }

  /** Whether it is the first, or came in the same message and so has the same now(). */
  private static boolean continues(TextRow open, TextRow first) {
    if (open.text("id").equals(first.text("id"))) {
      return true;
    } else if (!open.names().contains("began")) {
      return false;
    }
    return open.find("began").isPresent()
        ? open.number("began") <= first.number("clock")
        : open.number("serial") - first.number("serial") < MOST_IN_A_MESSAGE;
  }

  private static Duration since(long nanos) {
    return Duration.ofNanos(System.nanoTime() - nanos);
  }

  /** A key that has been seen, and what it still waits for. */
  private final class Candidate {
    private final RangeEnd top;
    private final long seen = System.nanoTime();
    private long reported = seen;

    /** Open transactions; then prepared ones, which any of the first may have become. */
    private final Deque<String> queries =
        new ArrayDeque<>(List.of(openTransactions, StreamSql.prepared()));

    /** The first transaction that was seen of each backend, or of each prepared name. */
    private @Nullable Map<String, TextRow> awaited;

    private final Duration delay;

    Candidate(RangeEnd.Boundary top) {
      this.top = top;
      this.delay = settleTime.plus(tick(top));
    }

    boolean settled() {
      // The time comes first: in it, a writer may draw its key before it begins a transaction.
      if (since(seen).compareTo(delay) < 0) {
        return false;
      }
      while (!queries.isEmpty()) {
        List<TextRow> open = new ArrayList<>(session.rows(queries.element()));
        Map<String, TextRow> first =
            awaited == null
                ? open.stream()
                    .collect(Collectors.toMap(row -> row.text(1), row -> row, (a, b) -> a))
                : awaited;
        open.removeIf(
            row -> !first.containsKey(row.text(1)) || !continues(row, first.get(row.text(1))));
        if (!open.isEmpty()) {
          first.keySet().retainAll(open.stream().map(row -> row.text(1)).collect(toSet()));
          awaited = first;
          report(open);
          return false;
        }
        queries.remove();
        awaited = null;
      }
      return true;
    }

    Duration pause() {
      Duration left = delay.minus(since(seen));
      return left.isNegative() ? POLL : Collections.min(List.of(left, POLL));
    }

    private void report(List<TextRow> open) {
      if (since(reported).compareTo(REPORT) >= 0) {
        reported = System.nanoTime();
        LOG.warn(
            "The stream of {} is waiting for transactions that could still commit a lower key: {} {}.",
            target.table().name(),
            open.get(0).names().get(1),
            open.stream().map(row -> row.text(1)).toList());
      }
    }
  }
}
