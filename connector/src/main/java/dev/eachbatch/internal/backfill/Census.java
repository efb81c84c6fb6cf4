package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.Checklist;
import dev.eachbatch.internal.backfill.ledger.Failure;
import dev.eachbatch.internal.backfill.ledger.Ledger;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.walk.StepSizer;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import org.apache.commons.collections4.ListUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Finds out whether an update has moved a row past a backfill, where a {@link StableKey} cannot
 * follow each move: as with the key (day, id) on a table that is partitioned by day. The rows are
 * counted in a {@link Tally} before the first batch, by each batch, and after the last.
 *
 * @param idHash the SQL of a hash of the columns that a move leaves as they are
 * @param rowHash the SQL of a hash of those columns and of the partition columns
 * @param serial the SQL of the last integer among the former columns, or of a NULL. A row with a
 *     higher value than any had at the start is new, and is not counted, so that it hides no move.
 */
record Census(String idHash, String rowHash, String serial) implements Serializable {
  private static final Logger LOG = LoggerFactory.getLogger(Census.class);
  private static final long STEP_ROWS = 50_000;

  /** Empty if each move is followed, or if no column would tell a moved row from a new one. */
  static Optional<Census> of(Definition definition) {
    Set<String> moving = StableKey.movingColumns(definition.target().table());
    Predicate<KeyColumn> stays = stays(definition);
    List<KeyColumn> key = definition.table().key().columns();
    List<KeyColumn> id =
        ListUtils.union(key, definition.change().identity()).stream().filter(stays).toList();
    boolean followed =
        stays.test(key.get(0)) && definition.stableKey().filter(StableKey::isWholeId).isPresent();
    if (followed || id.isEmpty() || key.stream().allMatch(stays)) {
      return Optional.empty();
    }
    List<String> names = id.stream().map(KeyColumn::sql).distinct().toList();
    List<String> row = ListUtils.union(names, moving.stream().map(Quote::name).toList());
    return Optional.of(
        new Census(
            StableKey.hash(names),
            definition.stableKey().map(StableKey::rowHash).orElse(StableKey.hash(row)),
            id.stream()
                .filter(column -> column.type().is("int2", "int4", "int8"))
                .map(KeyColumn::sql)
                .reduce("NULL", (earlier, later) -> later)));
  }

  /**
   * Counts the rows before the first batch. Empty if many share an id, as with one row a day for
   * each device: a delete and an insert would then look like a move.
   */
  Optional<Ledger.FirstCount> begin(Session session, Definition definition) {
    Tally tally = new Tally();
    LongSummaryStatistics serials = new LongSummaryStatistics();
    // The lowest hash of each bucket is a fair sample of the ids.
    Map<Integer, Long> lowest = new HashMap<>();
    Set<Long> repeated = new HashSet<>();
    steps(
        session,
        definition,
        definition.table(),
        (table, range) -> {
          TextRow answer =
              session.rows(table.settings(), query(table, range, Long.MAX_VALUE)).get(0);
          answer.find("newest").map(Long::valueOf).ifPresent(serials::accept);
          List<Checklist.Item> rows = items(answer);
          tally.atStart(rows);
          for (Checklist.Item row : rows) {
            Long least = lowest.get(Tally.bucket(row));
            if (least == null || row.id() < least) {
              lowest.put(Tally.bucket(row), row.id());
              repeated.remove(least);
            } else if (row.id() == least) {
              repeated.add(least);
            }
          }
        });
    return repeated.size() > lowest.size() / 10
        ? Optional.empty()
        : Optional.of(new Ledger.FirstCount(tally.stored(), serials.getMax()));
  }

  /** Returns the rows of a batch's range, but for those whose serial is above {@code newest}. */
  List<Checklist.Item> rows(
      Transaction transaction, WalkSpec table, Range.Keys range, long newest) {
    return items(transaction.rows(query(table, range, newest)).get(0));
  }

  /** Whether a row that the backfill is to change has moved past it. Each batch has ended. */
  boolean moved(
      Session session, Definition definition, BackfillSpec spec, Tally tally, long newest) {
    if (tally.even()) {
      return false;
    }
    steps(
        session,
        definition,
        spec.table(),
        (table, range) ->
            tally.atEnd(items(session.rows(table.settings(), query(table, range, newest)).get(0))));
    if (tally.hidden() > 0.5) {
      LOG.warn(
          "So many rows of {} were inserted or deleted during backfill \"{}\" that it may not notice a row which an update has moved to another partition.",
          spec.table().name(),
          spec.ledger().name());
    }
    // If where is false for all the rows of these buckets, none was missed or could be changed
    // twice.
    List<Integer> buckets = tally.moved();
    List<TextRow> wanted = new ArrayList<>();
    if (!buckets.isEmpty()) {
      steps(
          session,
          definition,
          spec.table(),
          (table, range) -> {
            if (wanted.isEmpty()) {
              wanted.addAll(session.rows(spec.settings(), wanted(table, range, buckets)));
            }
          });
    }
    return !wanted.isEmpty();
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
      List<String> id =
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
              .rows(whole.settings(), "SELECT %s AS hash".formatted(StableKey.hash(id)))
              .get(0)
              .number("hash");
      byId.computeIfAbsent(hash, unused -> new ArrayList<>()).add(failure);
    }
    Set<Failure> present = new HashSet<>();
    steps(
        session,
        definition,
        whole,
        (table, range) ->
            items(session.rows(table.settings(), query(table, range, Long.MAX_VALUE)).get(0))
                .forEach(row -> present.addAll(byId.getOrDefault(row.id(), List.of()))));
    return present;
  }

  private static Predicate<KeyColumn> stays(Definition definition) {
    Set<String> moving = StableKey.movingColumns(definition.target().table());
    return column -> column.inputs().noneMatch(moving::contains);
  }

  /** Returns the hashes of a range's rows as a checklist stores them, and their highest serial. */
  private String query(WalkSpec table, Range.Keys range, long newest) {
    String outputs =
        ", %s AS id_hash, %s AS row_hash, (%s)::int8 AS serial".formatted(idHash, rowHash, serial);
    return "SELECT replace(encode(string_agg(int8send(id_hash) || int8send(row_hash), ''), 'base64'), chr(10), '') AS hashes, max(serial) AS newest FROM (%s) counted WHERE serial IS NULL OR serial <= %d"
        .formatted(table.sql().rows(range, BatchSql.NO_LIMIT, outputs), newest);
  }

  /** Returns a row if a row of the range is in one of these buckets and passes the filters. */
  private String wanted(WalkSpec table, Range.Keys range, List<Integer> buckets) {
    String output =
        ", CASE WHEN %s & %d = ANY (%s) THEN %s END AS wanted"
            .formatted(
                idHash,
                Tally.BUCKETS - 1,
                Quote.array(buckets, "int8"),
                Conditions.opaque(table.source().filters()));
    return "SELECT FROM (%s) counted WHERE wanted LIMIT 1"
        .formatted(table.sql().rows(range, BatchSql.NO_LIMIT, output));
  }

  private static List<Checklist.Item> items(TextRow answer) {
    return Checklist.read(answer.find("hashes").orElse(""), "").orElseThrow().rows();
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
