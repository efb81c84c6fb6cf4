package dev.eachbatch.internal.stream;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.range.KeyChoice;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.CheckpointFingerprint;
import dev.eachbatch.internal.plan.walk.Position;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.zip.CRC32;
import org.jspecify.annotations.Nullable;

/**
 * Finds out that rows have fallen behind a stream's checkpoint, where it would never read them. A
 * checkpoint carries a {@link CheckpointFingerprint}; rows may leave that, but none may join it.
 */
public final class Lookback {
  private static final int HASHED = 32;
  private static final int COUNTED = 10_000;

  /** An idle stream looks no more often than this, and counts no more often than that. */
  private static final Duration PAUSE = Duration.ofMillis(100);

  private static final Duration RECOUNT = Duration.ofSeconds(1);

  private final Session session;
  private final ResolvedTable target;
  private final Key key;

  private final Settings settings;

  private final WalkSql backward;
  private final MergedIndex index;
  private final boolean watchesKeys;
  private long looked = System.nanoTime() - RECOUNT.toNanos();
  private long counted = looked;

  public Lookback(Session session, ResolvedTable target, Key key) {
    this.session = session;
    this.target = target;
    this.key = key;
    this.settings = target.walkSettings();
    Optional<WalkSql> watched =
        backward(target, key, !session.rows(settings, sequence()).isEmpty());
    this.backward = watched.orElseGet(() -> new WalkSql(target.source(), key.reversed()));
    this.watchesKeys = watched.isPresent();
    this.index = new MergedIndex(session, target, backward.source(), backward.key());
  }

  /**
   * An old row may come to match indexWhere, as it may come to match where. So the keys of a
   * sequence are watched whole, or else not at all.
   */
  private static Optional<WalkSql> backward(ResolvedTable target, Key key, boolean sequence) {
    if (!sequence || !target.options().has(Option.INDEX_WHERE)) {
      return Optional.of(new WalkSql(target.source(), key.reversed()));
    }
    return KeyChoice.best(target.table(), Index::walkable).stream()
        .filter(whole -> whole.columns().equals(key.columns()))
        .map(whole -> new WalkSql(target.source().fenced(), whole.reversed()))
        .findFirst();
  }

  /** The checkpoint at a new place, if nothing has fallen behind the old one. */
  public Position advance(Position from, RangeEnd to) {
    List<@Nullable String> start = from.startAfter();
    Range.Keys behind = behind(to, null, start);
    List<List<TextRow>> answers = rows(List.of(state(), sequence()));
    List<TextRow> last = index.rows(behind, HASHED, "true");
    List<@Nullable String> countedFrom =
        last.size() < HASHED
            ? null
            : index.least(behind, COUNTED - 1).map(RangeEnd.Boundary::values).orElse(null);
    long count =
        last.size() < HASHED ? last.size() : index.count(counted(to, countedFrom, start), COUNTED);
    CheckpointFingerprint trail =
        new CheckpointFingerprint(
            start,
            rowsHash(),
            last.stream().map(this::hash).toList(),
            last.size() < HASHED ? null : values(last.get(HASHED - 1)),
            types(),
            Math.max(count, last.size()),
            countedFrom,
            answers.get(0).get(0).number("xmin"),
            sequence(answers.get(1)).orElse(null));
    // Afterward, so that no row can slip into the new trail unnoticed.
    verify(from, true);
    return Position.of(target, to, trail);
  }

  /** Fails if something has fallen behind a checkpoint that stays where it is. */
  public void verify(Position position) {
    session.link().pause(PAUSE.minusNanos(System.nanoTime() - looked));
    verify(position, System.nanoTime() - counted >= RECOUNT.toNanos());
  }

  private void verify(Position position, boolean recount) {
    looked = System.nanoTime();
    counted = recount ? looked : counted;
    List<List<TextRow>> answers = rows(List.of(state(), sequence()));
    TextRow state = answers.get(0).get(0);
    if (state.number("oid") != target.table().oid()) {
      throw Position.Use.CHECKPOINT.ofAnotherTable(target.table().name());
    }
    StreamKey.refuseSubscriber(target, state.flag("subscribed"));
    if (recount) {
      StreamKey.refuseNulls(session, target, key);
    }
    CheckpointFingerprint trail = position.trail();
    if (trail == null
        || !(position.edge(target, Position.Use.CHECKPOINT) instanceof RangeEnd.Boundary at)) {
      return;
    }
    Optional<CheckpointFingerprint.Sequence> sequence = sequence(answers.get(1));
    if (sequence.isPresent() && trail.sequence() != null) {
      verifySequence(at, trail, trail.sequence(), sequence.get(), answers.get(1).get(0));
    }
    if (watchesKeys && trail.rows() == rowsHash()) {
      verifyKeys(at, trail, recount);
    }
  }

  private void verifySequence(
      RangeEnd.Boundary at,
      CheckpointFingerprint trail,
      CheckpointFingerprint.Sequence then,
      CheckpointFingerprint.Sequence now,
      TextRow row) {
    String name = row.text("name");
    Long last = now.last();
    if (last != null
        && !last.equals(then.last())
        && row.flag("plain")
        && key.first().type().is("int2", "int4", "int8")
        && last < Long.parseLong(requireNonNull(at.values().get(0)))) {
      throw fallen(at, "its sequence %s has given the key %d".formatted(name, last));
    }
    if (now.file() != then.file()
        && now.definition().equals(then.definition())
        && trail.types().equals(types())) {
      String isNew = target.table().hasCtid() ? StreamSql.writtenSince(trail.xmin()) : "true";
      List<TextRow> rows = index.rows(behind(at, null, trail.startAfter()), HASHED, isNew);
      if (!rows.isEmpty() && rows.stream().allMatch(found -> found.flag("met"))) {
        throw fallen(
            at, "its sequence %s was restarted, and new rows have old keys".formatted(name));
      }
    }
  }

  private void verifyKeys(RangeEnd.Boundary at, CheckpointFingerprint trail, boolean recount) {
    for (TextRow row :
        index.rows(behind(at, trail.hashedFrom(), trail.startAfter()), HASHED + 1, "true")) {
      if (trail.types().equals(types()) && !trail.hashes().contains(hash(row))) {
        throw fallen(at, "a row has appeared with the key " + row.boundary(key.columns().size()));
      }
    }
    if (recount
        && index.count(counted(at, trail.countedFrom(), trail.startAfter()), trail.count() + 1)
            > trail.count()) {
      throw fallen(at, "rows have appeared with lower keys");
    }
  }

  /**
   * The keys that a trail counts. Those of a key that is not unique leave out the furthest, which
   * any number of rows may share.
   */
  private Range.Keys counted(
      RangeEnd at,
      @Nullable List<@Nullable String> from,
      @Nullable List<@Nullable String> startAfter) {
    return !key.unique() && from != null ? behind(at, null, from) : behind(at, from, startAfter);
  }

  private EachBatchException fallen(RangeEnd.Boundary at, String why) {
    return Errors.data(
        "The stream of %s would skip rows: %s, behind the checkpoint (%s). Each new row's key (%s) must be above all earlier ones; settleTime allows for keys that come late. Mend that, and use a new checkpointLocation, with startAfter if the old rows are not wanted again.",
        target.table().name(), why, at, key);
  }

  /** In the backward key: from a place to these values, or else to the stream's start. */
  private Range.Keys behind(
      RangeEnd place,
      @Nullable List<@Nullable String> from,
      @Nullable List<@Nullable String> startAfter) {
    List<@Nullable String> values = from == null ? startAfter : from;
    if (values != null && !key.admits(values)) {
      throw Position.Use.CHECKPOINT.damaged(
          "%s is no value of the key (%s)".formatted(values, key));
    }
    return new Range.Keys(
        place.mirrored(),
        values == null ? RangeEnd.OPEN : new RangeEnd.Boundary(values, from == null).mirrored());
  }

  private List<List<TextRow>> rows(List<String> queries) {
    return session.results(settings, queries).stream().map(QueryResult::rows).toList();
  }

  private String state() {
    return StreamSql.state(target.table().name());
  }

  private String sequence() {
    return StreamSql.sequence(target.table().name(), key.first().name());
  }

  private static Optional<CheckpointFingerprint.Sequence> sequence(List<TextRow> rows) {
    return rows.stream()
        .filter(row -> rows.size() == 1)
        .map(
            row ->
                new CheckpointFingerprint.Sequence(
                    row.number("file"),
                    row.text("definition"),
                    row.find("last").map(Long::valueOf).orElse(null)))
        .findFirst();
  }

  /** A trail says nothing of the rows that another indexWhere picks. */
  private long rowsHash() {
    return hash(backward.source().indexed());
  }

  private String types() {
    return key.columns().stream()
        .map(
            column ->
                column.type().name()
                    + (column.type().is("timestamptz") ? " " + target.server().zone() : ""))
        .collect(joining(", "));
  }

  private List<@Nullable String> values(TextRow row) {
    return row.boundary(key.columns().size()).values();
  }

  private long hash(TextRow row) {
    return hash(values(row));
  }

  private static long hash(List<? extends @Nullable String> texts) {
    CRC32 hash = new CRC32();
    hash.update(Json.write(texts).getBytes(UTF_8));
    return hash.getValue();
  }
}
