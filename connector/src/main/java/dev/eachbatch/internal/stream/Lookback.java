package dev.eachbatch.internal.stream;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.model.RangeEnd.Boundary;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.range.KeyChoice;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.CheckpointFingerprint;
import dev.eachbatch.internal.plan.walk.CheckpointFingerprint.Sequence;
import dev.eachbatch.internal.plan.walk.Position;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.zip.CRC32;
import org.jspecify.annotations.Nullable;

/**
 * Detects rows that have appeared behind a stream's checkpoint, where the stream would never read
 * them. Each checkpoint carries a {@link CheckpointFingerprint} of the keys just behind it: hashes
 * of the last few, and a count of many more. Those keys may vanish, but none may be added.
 */
public final class Lookback {
  private static final int HASHED_KEYS = 32;
  private static final int COUNTED_KEYS = 10_000;
  private static final Duration CHECK_INTERVAL = Duration.ofMillis(100);
  private static final Duration RECOUNT_INTERVAL = Duration.ofSeconds(1);

  /** The answers to {@link StreamSql#state} and, if one sequence fills the key, to its query. */
  private record State(TextRow table, Optional<TextRow> sequence) {}

  private final Session session;
  private final ResolvedTable target;
  private final Key key;
  private final String sequenceQuery;
  private final WalkSql backward;
  private final MergedIndex index;
  private final boolean watchesKeys;
  private long checkedAt = System.nanoTime() - RECOUNT_INTERVAL.toNanos();
  private long countedAt = checkedAt;

  public Lookback(Session session, ResolvedTable target, Key key) {
    this.session = session;
    this.target = target;
    this.key = key;
    this.sequenceQuery = StreamSql.sequence(target.table().name(), key.first().name());
    boolean hasSequence = !session.rows(target.walkSettings(), sequenceQuery).isEmpty();
    WalkSql usual = new WalkSql(target.source(), key.reversed());
    // An old row may come to match indexWhere, which is no fault. So a sequence's keys are watched
    // in an index of all rows, or else not at all.
    Optional<WalkSql> watched =
        hasSequence && target.options().has(Option.INDEX_WHERE)
            ? overAllRows(target, key)
            : Optional.of(usual);
    this.backward = watched.orElse(usual);
    this.watchesKeys = watched.isPresent();
    this.index = new MergedIndex(session, target, backward.source(), backward.key());
  }

  private static Optional<WalkSql> overAllRows(ResolvedTable target, Key key) {
    return KeyChoice.best(target.table(), Index::walkable).stream()
        .filter(whole -> whole.columns().equals(key.columns()))
        .map(whole -> new WalkSql(target.source().fenced(), whole.reversed()))
        .findFirst();
  }

  /** Returns the checkpoint at a new position, and fails if a row has fallen behind the old one. */
  public Position advance(Position from, RangeEnd to) {
    List<@Nullable String> start = from.startAfter();
    Range.Keys behind = behind(to, null, start);
    State state = state();
    List<TextRow> last = index.rows(behind, HASHED_KEYS, "true");
    List<@Nullable String> hashedFrom = null;
    List<@Nullable String> countedFrom = null;
    long count = last.size();
    if (count >= HASHED_KEYS) {
      hashedFrom = values(last.get(HASHED_KEYS - 1));
      countedFrom = index.least(behind, COUNTED_KEYS - 1).map(Boundary::values).orElse(null);
      count = Math.max(count, index.count(counted(to, countedFrom, start), COUNTED_KEYS));
    }
    CheckpointFingerprint fingerprint =
        new CheckpointFingerprint(
            start,
            conditionsHash(),
            last.stream().map(row -> hash(values(row))).toList(),
            hashedFrom,
            keyTypes(),
            count,
            countedFrom,
            state.table().number("xmin"),
            state.sequence().map(Lookback::sequence).orElse(null));
    // The old checkpoint is checked last, so that no row slips into the new fingerprint unnoticed.
    verify(from, true);
    return Position.of(target, to, fingerprint);
  }

  /** Fails if a row has fallen behind the checkpoint. It paces itself, as idle streams poll it. */
  public void verify(Position position) {
    session.link().pause(CHECK_INTERVAL.minusNanos(System.nanoTime() - checkedAt));
    verify(position, System.nanoTime() - countedAt >= RECOUNT_INTERVAL.toNanos());
  }

  private void verify(Position position, boolean recount) {
    checkedAt = System.nanoTime();
    countedAt = recount ? checkedAt : countedAt;
    State state = state();
    if (state.table().number("oid") != target.table().oid()) {
      throw Position.Use.CHECKPOINT.ofAnotherTable(target.table().name());
    }
    StreamKey.refuseSubscriber(target, state.table().flag("subscribed"));
    if (recount) {
      StreamKey.refuseNulls(session, target, key);
    }
    CheckpointFingerprint then = position.trail();
    if (then != null && position.edge(target, Position.Use.CHECKPOINT) instanceof Boundary at) {
      state.sequence().ifPresent(row -> verifySequence(at, then, row));
      if (watchesKeys && then.rows() == conditionsHash()) {
        verifyKeys(at, then, recount);
      }
    }
  }

  private void verifySequence(Boundary at, CheckpointFingerprint then, TextRow row) {
    Sequence before = then.sequence();
    if (before == null) {
      return;
    }
    Sequence now = sequence(row);
    String name = row.text("name");
    Long last = now.last();
    boolean givesKeys = row.flag("plain") && key.first().type().is("int2", "int4", "int8");
    if (givesKeys
        && last != null
        && !last.equals(before.last())
        && last < Long.parseLong(requireNonNull(at.values().get(0)))) {
      throw fallenBehind(at, "its sequence %s has given the key %d".formatted(name, last));
    }
    boolean restarted = now.file() != before.file() && now.definition().equals(before.definition());
    if (restarted && then.types().equals(keyTypes())) {
      String isNew = target.table().hasCtid() ? StreamSql.writtenSince(then.xmin()) : "true";
      List<TextRow> rows = index.rows(behind(at, null, then.startAfter()), HASHED_KEYS, isNew);
      if (!rows.isEmpty() && rows.stream().allMatch(each -> each.flag("met"))) {
        throw fallenBehind(
            at, "its sequence " + name + " was restarted, and new rows have old keys");
      }
    }
  }

  private void verifyKeys(Boundary at, CheckpointFingerprint then, boolean recount) {
    Range.Keys hashed = behind(at, then.hashedFrom(), then.startAfter());
    for (TextRow row : index.rows(hashed, HASHED_KEYS + 1, "true")) {
      if (then.types().equals(keyTypes()) && !then.hashes().contains(hash(values(row)))) {
        throw fallenBehind(
            at, "a row has appeared with the key " + row.boundary(key.columns().size()));
      }
    }
    if (recount
        && index.count(counted(at, then.countedFrom(), then.startAfter()), then.count() + 1)
            > then.count()) {
      throw fallenBehind(at, "rows have appeared with lower keys");
    }
  }

  /** Returns the counted keys, without the lowest one if any number of rows may share that. */
  private Range.Keys counted(
      RangeEnd at, @Nullable List<@Nullable String> from, @Nullable List<@Nullable String> start) {
    return !key.unique() && from != null ? behind(at, null, from) : behind(at, from, start);
  }

  /** Returns the backward range down to and including {@code from}, or else down to the start. */
  private Range.Keys behind(
      RangeEnd at, @Nullable List<@Nullable String> from, @Nullable List<@Nullable String> start) {
    List<@Nullable String> values = from == null ? start : from;
    if (values != null && !key.admits(values)) {
      throw Position.Use.CHECKPOINT.damaged(
          "%s is no value of the key (%s)".formatted(values, key));
    }
    RangeEnd lowest = values == null ? RangeEnd.OPEN : new Boundary(values, from == null);
    return new Range.Keys(at.mirrored(), lowest.mirrored());
  }

  private EachBatchException fallenBehind(Boundary at, String why) {
    return Errors.data(
        "The stream of %s would skip rows: %s, behind the checkpoint (%s). Each new row's key (%s) must be above all earlier ones; settleTime allows for keys that come late. Mend that, and use a new checkpointLocation, with startAfter if the old rows are not wanted again.",
        target.table().name(), why, at, key);
  }

  private State state() {
    List<String> queries = List.of(StreamSql.state(target.table().name()), sequenceQuery);
    List<QueryResult> answers = session.results(target.walkSettings(), queries);
    List<TextRow> sequences = answers.get(1).rows();
    Optional<TextRow> sequence =
        sequences.stream().findFirst().filter(row -> sequences.size() == 1);
    return new State(answers.get(0).rows().get(0), sequence);
  }

  private static Sequence sequence(TextRow row) {
    Long last = row.find("last").map(Long::valueOf).orElse(null);
    return new Sequence(row.number("file"), row.text("definition"), last);
  }

  /** Identifies the indexWhere, as a fingerprint says nothing about the rows of another one. */
  private long conditionsHash() {
    return hash(backward.source().indexed());
  }

  /** Names the key's types and time zone, on which the keys' text, and so their hashes, depend. */
  private String keyTypes() {
    return key.columns().stream()
        .map(KeyColumn::type)
        .map(type -> type.name() + (type.is("timestamptz") ? " " + target.server().zone() : ""))
        .collect(joining(", "));
  }

  private List<@Nullable String> values(TextRow row) {
    return row.boundary(key.columns().size()).values();
  }

  /** Hashes a key. Checkpoints store the result, so it must never change. */
  static long hash(List<? extends @Nullable String> texts) {
    CRC32 hash = new CRC32();
    hash.update(Json.write(texts).getBytes(UTF_8));
    return hash.getValue();
  }
}
