package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.backfill.ledger.Checklist;
import dev.eachbatch.internal.backfill.ledger.Failure;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.walk.StepSizer;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import org.apache.commons.collections4.ListUtils;

/**
 * Finds out whether an update has moved a row past a backfill, where a {@link StableKey} cannot
 * follow each move: as with the key (day, id) on a table that is partitioned by day. Each row is
 * marked in the ledger before the first batch and by the batch that meets it, and a {@link Tally}
 * compares those marks with the rows at the end.
 *
 * @param id the SQL of the columns that a move leaves as they are
 * @param rowHash the SQL of a hash of those columns and of the partition columns
 * @param followed whether the walk follows each move, unless one id has so many rows that a range
 *     ends among them
 */
record Census(List<String> id, String rowHash, boolean followed) implements Serializable {
  private static final long STEP_ROWS = 50_000;

  /** The rows of a range, and those of them that pass the filters. */
  record Rows(List<Checklist.Item> all, List<Checklist.Item> wanted) {}

  /** Empty if no row can move, or if no column would tell a moved row from a new one. */
  static Optional<Census> of(Definition definition) {
    Set<String> moving = StableKey.movingColumns(definition.target().table());
    Predicate<KeyColumn> stays = stays(definition);
    List<KeyColumn> key = definition.table().key().columns();
    List<String> id =
        ListUtils.union(key, definition.change().identity()).stream()
            .filter(stays)
            .map(KeyColumn::sql)
            .distinct()
            .toList();
    if (id.isEmpty() || key.stream().allMatch(stays)) {
      return Optional.empty();
    }
    List<String> row = ListUtils.union(id, moving.stream().map(Quote::name).toList());
    return Optional.of(
        new Census(
            id,
            definition.stableKey().map(StableKey::rowHash).orElse(StableKey.hash(row)),
            stays.test(key.get(0))
                && definition.stableKey().filter(StableKey::isWholeId).isPresent()));
  }

  /**
   * Marks the rows before the first batch, and returns true; unless the walk will follow each move
   * by itself.
   */
  boolean begin(Session session, Definition definition, MarkFile marks) {
    if (followed && !hasLargeId(session, definition)) {
      return false;
    }
    scan(
        session,
        definition,
        definition.table(),
        rows -> Arrays.stream(Tally.marks(rows, Tally.Event.START)).forEach(marks::add));
    return true;
  }

  /**
   * Returns the rows of a range. None is wanted unless they are {@code filtered}, which reads the
   * table and not only its index.
   */
  Rows rows(
      Function<String, List<TextRow>> run, WalkSpec table, Range.Keys range, boolean filtered) {
    boolean asks = filtered && !table.source().filters().isEmpty();
    String outputs =
        ", int8send(%s) || int8send(%s) AS item, %s AS wanted"
            .formatted(
                StableKey.hash(id),
                rowHash,
                asks ? Conditions.opaque(table.source().filters()) : "false");
    TextRow answer =
        run.apply(
                "SELECT encode(string_agg(item, ''), 'base64') AS items, encode(string_agg(item, '') FILTER (WHERE wanted), 'base64') AS wanted FROM (%s) counted"
                    .formatted(table.sql().rows(range, BatchSql.NO_LIMIT, outputs)))
            .get(0);
    List<Checklist.Item> all = items(answer, "items");
    return new Rows(all, filtered && !asks ? all : items(answer, "wanted"));
  }

  /**
   * Whether a row may have moved past the backfill, so that it was changed twice, or is wanted and
   * was missed. Each batch has ended.
   */
  boolean moved(Session session, Definition definition, BackfillSpec spec, Tally tally) {
    if (tally.even()) {
      return false;
    }
    scan(session, definition, spec.table(), rows -> tally.add(Tally.marks(rows, Tally.Event.END)));
    Tally.Verdict verdict = tally.verdict();
    if (verdict.changedTwice() || verdict.missed().length == 0) {
      return verdict.changedTwice();
    }
    // A row that was missed does no harm if it is not wanted. Only such rows are filtered, as the
    // filter may fail on a row that is set aside.
    List<TextRow> found = new ArrayList<>();
    steps(
        session,
        definition,
        spec.table(),
        (table, range) -> {
          List<Long> missed =
              rows(sql -> session.rows(table.settings(), sql), table, range, false).all().stream()
                  .filter(verdict::isMissed)
                  .map(Checklist.Item::row)
                  .toList();
          if (found.isEmpty() && !missed.isEmpty()) {
            found.addAll(session.rows(spec.settings(), wanted(table, range, missed)));
          }
        });
    return !found.isEmpty();
  }

  /**
   * Returns the failures whose id some row of the table has. No index begins with the id, so this
   * reads all keys.
   */
  Set<Failure> withPresentId(
      Session session, Definition definition, WalkSpec whole, List<Failure> failures) {
    Predicate<KeyColumn> stays = stays(definition);
    List<KeyColumn> key = whole.key().columns();
    Map<Long, List<Failure>> byId = new HashMap<>();
    for (Failure failure : failures) {
      List<String> values =
          IntStream.range(0, key.size())
              .filter(i -> stays.test(key.get(i)))
              .mapToObj(
                  i ->
                      Optional.ofNullable(failure.key().values().get(i))
                          .map(value -> Quote.value(value, key.get(i).type()))
                          .orElse("NULL"))
              .toList();
      long hash =
          session
              .rows(whole.settings(), "SELECT %s AS hash".formatted(StableKey.hash(values)))
              .get(0)
              .number("hash");
      byId.computeIfAbsent(hash, unused -> new ArrayList<>()).add(failure);
    }
    Set<Failure> present = new HashSet<>();
    scan(
        session,
        definition,
        whole,
        rows -> rows.forEach(row -> present.addAll(byId.getOrDefault(row.id(), List.of()))));
    return present;
  }

  /**
   * Whether an id has half the rows at which a range would end among them. A step may cut an id in
   * two.
   */
  private boolean hasLargeId(Session session, Definition definition) {
    String columns = IntStream.range(0, id.size()).mapToObj(i -> "k" + i).collect(joining(", "));
    long most = Math.max(2, ChecklistWalk.mostSharing(definition.reach().size()) / 2);
    List<TextRow> large = new ArrayList<>();
    steps(
        session,
        definition,
        definition.table(),
        (table, range) -> {
          if (large.isEmpty()) {
            large.addAll(
                session.rows(
                    table.settings(),
                    "SELECT FROM (%s) keys GROUP BY %s HAVING count(*) >= %d LIMIT 1"
                        .formatted(table.sql().rows(range, BatchSql.NO_LIMIT, ""), columns, most)));
          }
        });
    return !large.isEmpty();
  }

  private static Predicate<KeyColumn> stays(Definition definition) {
    Set<String> moving = StableKey.movingColumns(definition.target().table());
    return column -> column.inputs().noneMatch(moving::contains);
  }

  /** Returns a row if one of these rows of the range passes the filters. */
  private String wanted(WalkSpec table, Range.Keys range, List<Long> rows) {
    String output =
        ", CASE WHEN %s THEN %s END AS wanted"
            .formatted(StableKey.among(rowHash, rows), Conditions.opaque(table.source().filters()));
    return "SELECT FROM (%s) counted WHERE wanted LIMIT 1"
        .formatted(table.sql().rows(range, BatchSql.NO_LIMIT, output));
  }

  private static List<Checklist.Item> items(TextRow answer, String column) {
    return Checklist.read(answer.find(column).orElse("").replace("\n", ""), "")
        .orElseThrow()
        .rows();
  }

  private void scan(
      Session session, Definition definition, WalkSpec whole, Consumer<List<Checklist.Item>> each) {
    steps(
        session,
        definition,
        whole,
        (table, range) ->
            each.accept(
                rows(sql -> session.rows(table.settings(), sql), table, range, false).all()));
  }

  /**
   * Goes through all the keys of each branch in short steps, which hold no snapshot between them.
   */
  private static void steps(
      Session session,
      Definition definition,
      WalkSpec whole,
      BiConsumer<WalkSpec, Range.Keys> work) {
    StepSizer sizer = new StepSizer(whole.settings().timeout(), session.link()::elapsed);
    for (Optional<Branch> branch : definition.reach()) {
      WalkSpec table = whole.in(branch);
      Walker walker = table.walker(session);
      for (Optional<Range.Keys> rest = Optional.of(Range.Keys.ALL); rest.isPresent(); ) {
        Range.Keys left = rest.get();
        rest =
            sizer.take(
                STEP_ROWS,
                rows -> {
                  Cut<Range.Keys> cut = walker.cut(left, rows);
                  work.accept(table, cut.batch());
                  return cut.rest();
                });
      }
    }
  }
}
