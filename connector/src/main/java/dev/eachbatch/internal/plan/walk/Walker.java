package dev.eachbatch.internal.plan.walk;

import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.plan.range.KeyIndex;
import dev.eachbatch.internal.plan.range.KeyIndex.FoundKey;
import dev.eachbatch.internal.plan.range.Walk;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.ConsecutiveSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;

/** Runs the walk on PostgreSQL. A step that times out is taken again with half the rows. */
public final class Walker implements KeyIndex {
  /**
   * The most keys that one round trip walks. That many take about 50 ms when the index is in
   * memory.
   */
  private static final long MOST_KEYS = 500_000;

  private static final int MOST_STEPS = 64;

  /**
   * The time that one round trip, which is one transaction, should take. Its number of steps adapts
   * toward this.
   */
  private static final Duration BRIEF = Duration.ofMillis(500);

  private record Seen(Range.Keys batch, long rows) {}

  private final Session session;
  private final Settings settings;
  private final WalkSql sql;
  private final Walk walk = new Walk(this);
  private final StepSizer sizer;
  private final KeyQueries queries;
  private final Deque<Cut<Range.Keys>> ahead = new ArrayDeque<>();
  private Optional<Seen> full = Optional.empty();
  private boolean guessed;
  private boolean blind;
  private long aheadRows;
  private boolean looksAhead;
  private int mostSteps = 4;

  public Walker(Session session, Settings settings, Source source, Key key) {
    this.session = session;
    this.settings = settings;
    this.sql = new WalkSql(source, key);
    this.queries = new KeyQueries(key);
    this.sizer = new StepSizer(settings.timeout(), session.link()::elapsed);

    // If a key value may repeat, each step depends on what the last one found.
    this.looksAhead = key.unique() && !source.distinct();
  }

  @Override
  public Optional<FoundKey> find(Range.Keys range, long offset) {
    return found(
        sql.key(),
        queries.rows(query -> session.rows(settings, query), sql.find(range, offset), "repeats"));
  }

  /**
   * Returns the key after {@code offset} rows, if the range has that many. A step that times out is
   * taken in smaller ones.
   */
  public Optional<RangeEnd.Boundary> at(Range.Keys range, long offset) {
    Optional<RangeEnd.Boundary> found = Optional.empty();
    AtomicLong left = new AtomicLong(offset + 1);
    for (Range.Keys rest = range;
        left.get() > 0;
        rest = new Range.Keys(found.get().past(), range.to())) {
      Range.Keys from = rest;
      found =
          sizer.take(
              left.get(),
              rows -> {
                Optional<FoundKey> step = find(from, rows - 1);
                left.addAndGet(-rows);
                return step.map(FoundKey::boundary);
              });
      if (found.isEmpty()) {
        break;
      }
    }
    return found;
  }

  /** Reads the answer to {@link WalkSql#find}. */
  public static Optional<FoundKey> found(Key key, List<TextRow> rows) {
    int columns = key.columns().size();
    return rows.stream()
        .map(row -> new FoundKey(row.boundary(columns), "t".equals(row.values().get(columns))))
        .findFirst();
  }

  public Optional<RangeEnd.Boundary> first(Range.Keys range) {
    return walk.first(range);
  }

  public Cut<Range.Keys> cut(Range.Keys range, long rows) {
    return sizer.take(rows, size -> walk.cut(range, size));
  }

  /**
   * Cuts off a batch, and looks ahead in the same round trip for a caller who wants up to {@code
   * wanted} batches.
   */
  public Cut<Range.Keys> cut(Range.Keys range, long rows, long wanted) {
    Cut<Range.Keys> next = ahead.peek();
    if (next == null
        || rows != aheadRows
        || !range.equals(
            new Range.Keys(next.batch().from(), next.rest().orElse(next.batch()).to()))) {
      ahead.clear();

      aheadRows = rows;
      lookAhead(range, rows, wanted);
    }
    Cut<Range.Keys> taken = ahead.poll();
    if (taken == null) {
      guessed = false;
      taken = cut(range, rows);
      adapt(1);
    }
    if (blind) {
      full =
          guessed || taken.rest().isEmpty()
              ? Optional.empty()
              : Optional.of(new Seen(taken.batch(), rows));
    }
    return taken;
  }

  /**
   * Declares that the caller will not call {@link #saw}. A real step of the walk then decides
   * whether the next boundaries can be guessed.
   */
  public Walker blind() {
    blind = true;
    return this;
  }

  /**
   * Notes that the latest batch had at least this many rows, which decides whether the next
   * boundaries can be guessed.
   */
  public void saw(Range.Keys batch, long rows) {
    full =
        Optional.of(new Seen(batch, rows))
            .filter(seen -> rows >= ConsecutiveSql.FILLED * aheadRows);
    if (guessed && full.isEmpty()) {
      ahead.clear();
    }
  }

  /** Returns the range's first batches, at most {@code most}. An empty range is one batch. */
  public List<Cut<Range.Keys>> batches(Range.Keys range, long rows, long most) {
    List<Cut<Range.Keys>> cuts = new ArrayList<>();
    for (Optional<Range.Keys> rest = Optional.of(range); rest.isPresent() && cuts.size() < most; ) {
      Cut<Range.Keys> cut = cut(rest.get(), rows, most - cuts.size());
      cuts.add(cut);
      rest = cut.rest();
    }
    return cuts;
  }

  private void adapt(int steps) {
    long fitting = steps * BRIEF.toNanos() / Math.max(1, session.link().elapsed().toNanos());
    mostSteps = (int) Math.min(fitting, Math.min(MOST_STEPS, 4 * steps));
  }

  private void lookAhead(Range.Keys range, long rows, long wanted) {
    boolean learning =
        blind
            && new ConsecutiveSql(sql.key()).counts()
            && full.filter(seen -> seen.batch().from() instanceof RangeEnd.Boundary).isEmpty();
    if (wanted < 2 || !looksAhead || learning) {
      return;
    }
    try {
      List<TextRow> numbers = numbers(range, rows);
      guessed = !numbers.isEmpty();
      int steps = (int) Math.min(Math.min(wanted, mostSteps), MOST_KEYS / rows);
      if (guessed) {
        queue(range, numbers, blind ? numbers.size() : MOST_STEPS);
      } else if (steps > 1) {
        List<QueryResult> answers =
            QueryResult.last(steps, session.tryOnce(settings, sql.steps(range, rows, steps)));
        adapt(steps);
        queue(range, answers.stream().flatMap(step -> step.rows().stream()).toList(), steps);
      }
    } catch (PostgresException failure) {
      if (failure.lasting() && !KeyQueries.unsendable(failure)) {
        throw failure;
      }
      // Fall back to single steps, which are retried. What seems a lost connection may be a slow
      // round trip, as that sends nothing until its end.
      looksAhead = failure.passing();
    }
  }

  private List<TextRow> numbers(Range.Keys range, long rows) {
    return full.flatMap(
            seen ->
                new ConsecutiveSql(sql.key())
                    .boundaries(seen.batch(), seen.rows(), range, rows, MOST_STEPS))
        .map(query -> blind ? ConsecutiveSql.whileFilled(sql, query, rows) : query)
        .map(query -> QueryResult.last(session.tryOnce(settings, List.of(query))).rows())
        .orElse(List.of());
  }

  /**
   * Queues the batches between boundaries. With fewer boundaries than were asked for, the last
   * batch runs to the range's end.
   */
  private void queue(Range.Keys range, List<TextRow> boundaries, int asked) {
    Range.Keys rest = range;
    for (TextRow boundary : boundaries) {
      List<Range.Keys> parts = rest.cutAt(List.of(boundary.boundary(sql.key().columns().size())));
      rest = parts.get(1);
      ahead.add(new Cut<>(parts.get(0), Optional.of(rest), false));
    }
    if (boundaries.size() < asked) {
      ahead.add(Cut.whole(rest));
    }
  }
}
