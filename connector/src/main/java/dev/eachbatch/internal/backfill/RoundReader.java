package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.groupingBy;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.backfill.ledger.Failure;
import dev.eachbatch.internal.backfill.ledger.LedgerDamage;
import dev.eachbatch.internal.backfill.ledger.LedgerPartition;
import dev.eachbatch.internal.backfill.ledger.MissedRow;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.walk.KeyQueries;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Retries;
import dev.eachbatch.internal.postgres.connection.RowStream;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.throttle.BatchSizer;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.LongFunction;
import java.util.stream.Collectors;
import org.apache.commons.collections4.ListUtils;
import org.apache.commons.lang3.mutable.MutableLong;

/**
 * Reads the rows of one partition's rounds: the missed rows first, and then on from the position.
 * Each step is one short query, and waits as a batch would.
 */
final class RoundReader {
  private static final long MOST_KEYS = 100_000;

  /** A round reads so many missed rows at most. While there are more, the position stays. */
  private static final long MOST_MISSED = 50_000;

  /** A step aims at this size, and is cut smaller at four times that. */
  private static final long STEP_BYTES = 4 << 20;

  /** Steps grow while they take less than this. */
  private static final Duration QUICK = Duration.ofMillis(250);

  /** The rows of one step: those of some ranges, in each of some branches. */
  private record Slice(List<Optional<Branch>> branches, List<Range.Keys> ranges, long keys) {}

  private final Session session;
  private final BackfillSpec spec;
  private final BackfillSpec.Quota quota;
  private final PartitionWorker worker;
  private long stepKeys = BatchSizer.FIRST_ROWS;
  private double rowsPerKey = 1;

  RoundReader(
      Session session, BackfillSpec spec, BackfillSpec.Quota quota, PartitionWorker worker) {
    this.session = session;
    this.spec = spec;
    this.quota = quota;
    this.worker = worker;
  }

  /** Returns empty if the partition is done, or its job is to end. */
  Optional<Round.Extent> read(Rounds.Input input, long rows, Duration time) {
    try {
      return worker.await().flatMap(permit -> new Reading(permit, input, rows, time).run());
    } catch (PostgresException failure) {
      throw failure.whileRunning(
          "Backfill \"%s\" cannot read %s".formatted(spec.ledger().name(), spec.table().name()));
    }
  }

  /** Finds the branch of each missed row. One that is nowhere gets the first. */
  private List<Round.Retry> retries(List<MissedRow> rows) {
    Map<RangeEnd.Boundary, Optional<Branch>> places = new HashMap<>();
    for (Optional<Branch> branch :
        quota.branches().size() > 1 ? quota.parts() : List.<Optional<Branch>>of()) {
      ChangeSql all = spec.change().in(branch).unfiltered();
      for (List<MissedRow> some : ListUtils.partition(rows, Round.MOST_RETRIES)) {
        session
            .rows(
                spec.settings(),
                all.select(some.stream().map(MissedRow::range).toList(), all.keyTexts(), false))
            .forEach(row -> places.put(row.boundary(row.values().size()), branch));
      }
    }
    Function<MissedRow, Optional<Branch>> place =
        row -> places.getOrDefault(row.key(), quota.parts().get(0));
    return rows.stream()
        .collect(
            groupingBy(
                row -> List.of(place.apply(row), row.tries()),
                LinkedHashMap::new,
                Collectors.toList()))
        .values()
        .stream()
        .flatMap(alike -> ListUtils.partition(alike, Round.MOST_RETRIES).stream())
        .map(some -> new Round.Retry(place.apply(some.get(0)), some))
        .toList();
  }

  private Slice cut(Range.Keys rest, long keys) {
    StableKey stable = spec.stable();
    if (stable == null) {
      Range.Keys range =
          spec.table().in(quota.parts().get(0)).walker(session).cut(rest, keys).batch();
      return new Slice(quota.parts(), List.of(range), keys);
    }
    ChecklistWalk walk =
        new ChecklistWalk(session, spec, stable, quota, new KeyQueries(stable.key()));
    return Retries.run(
        () -> {
          List<Optional<Branch>> holding = new ArrayList<>(quota.parts());
          return new Slice(holding, List.of(walk.first(rest, keys, holding)), keys);
        });
  }

  /** Returns the binary rows of a query, or empty if they exceed a limit. */
  private Optional<List<byte[]>> fetch(String query, long mostRows, long mostBytes) {
    List<String> before =
        new ArrayList<>(List.of("SELECT FROM ONLY " + spec.table().name() + " WHERE false"));
    before.addAll(spec.keyChecks());
    session.begin(spec.settings(), before);
    RowStream stream = session.link().stream(BatchSql.marked(query));
    List<byte[]> fetched = new ArrayList<>();
    MutableLong bytes = new MutableLong();
    RowStream.Receiver receiver =
        (array, from, to) -> {
          fetched.add(to - from == array.length ? array : Arrays.copyOfRange(array, from, to));
          bytes.add(to - from);
        };
    try {
      while (session.link().read(stream, receiver)) {
        if (fetched.size() > mostRows || bytes.longValue() > mostBytes) {
          session.link().abandon();
          return Optional.empty();
        }
      }
    } catch (SQLException e) {
      throw session.link().failed(e);
    }
    session.end(List.of());
    return Optional.of(fetched);
  }

  /** The read of one round. */
  private final class Reading {
    private final LedgerPartition start;
    private final Rounds.Input input;
    private final long end;
    private long rowsLeft;

    /** No more keys are read than the quota's batches would write. */
    private long keysLeft;

    private boolean room = true;

    Reading(PartitionWorker.Permit permit, Rounds.Input input, long rows, Duration time) {
      this.start = permit.partition();
      this.input = input;
      // Most of the time that the run has left is kept for the writes.
      this.end =
          session.link().nanos()
              + Collections.min(List.of(time, permit.left().dividedBy(3))).toNanos();
      this.rowsLeft = rows;
      this.keysLeft =
          Math.min(quota.most() - start.batches(), Integer.MAX_VALUE)
              * Math.min(worker.batchRows(), Integer.MAX_VALUE);
    }

    Optional<Round.Extent> run() {
      TextRow horizon = session.rows(spec.settings(), ChangeSql.HORIZON).get(0);
      List<Round.Retry> retries = new ArrayList<>();
      // The range of a checklist is read whole, since its rows are written in any order. It may
      // hold missed rows too, so those wait.
      boolean listed = start.checklistRange().isPresent() && !quota.onlyMissed();
      for (Round.Retry retry : listed ? List.<Round.Retry>of() : retries(missed())) {
        for (List<MissedRow> left = retry.rows();
            !left.isEmpty() && (retries.isEmpty() || goesOn()); ) {
          List<MissedRow> rows = left;
          int taken =
              (int)
                  step(keys -> {
                        List<Range.Keys> ranges =
                            rows.stream().limit(keys).map(MissedRow::range).toList();
                        return new Slice(List.of(retry.branch()), ranges, ranges.size());
                      })
                      .keys();
          retries.add(new Round.Retry(retry.branch(), rows.subList(0, taken)));
          left = rows.subList(taken, rows.size());
        }
      }
      Optional<RangeEnd> reached = Optional.empty();

      Optional<Range.Keys> rest =
          Optional.of(start.checklistRange().map(Cut::batch).orElse(start.rest()))
              .filter(
                  unused ->
                      !start.done()
                          && !quota.onlyMissed()
                          && (listed || start.missed() <= MOST_MISSED));
      while (rest.isPresent() && (listed || (retries.isEmpty() && reached.isEmpty()) || goesOn())) {
        Range.Keys left = rest.get();
        reached = Optional.of(step(keys -> cut(left, keys)).ranges().get(0).to());
        rest = Cut.at(left, reached.get()).rest();
      }
      return Optional.of(
          new Round.Extent(
              start, ChangeSql.olderThan(horizon.text(0), horizon.text(1)), retries, reached));
    }

    private List<MissedRow> missed() {
      String list = spec.ledger().missed(start.number()).list(Math.min(rowsLeft, MOST_MISSED));
      List<MissedRow> rows =
          start.missed() == 0 ? List.of() : session.rows(list).stream().map(MissedRow::of).toList();
      if ((rows.isEmpty() && start.missed() > 0 && unmoved())
          || !rows.stream().allMatch(row -> spec.table().key().admits(row.key().values()))) {
        throw Errors.data(
            "%s",
            new LedgerDamage(spec.ledger())
                .damaged(
                    "partition %d has lost the rows that it must read again"
                        .formatted(start.number())));
      }
      return rows;
    }

    private boolean goesOn() {
      return room && rowsLeft > 0 && keysLeft > 0 && session.link().nanos() - end < 0 && unmoved();
    }

    /** Waits as a batch would, and returns whether the partition is still where it was. */
    private boolean unmoved() {
      return worker.await().filter(now -> now.partition().batches() == start.batches()).isPresent();
    }

    /** Reads the slice of as many keys as fit in a step, and returns it. */
    private Slice step(LongFunction<Slice> cutter) {
      while (true) {
        long wanted = Math.min(keysLeft, (long) Math.ceil(rowsLeft / rowsPerKey));
        Slice slice =
            cutter.apply(spec.rate().cap(wanted > 0 ? Math.min(stepKeys, wanted) : stepKeys));
        try {
          if (take(slice)) {
            return slice;
          } else if (slice.keys() == 1) {
            throw PostgresException.permanent(
                Kind.DATA,
                "the rows of the key range %s take more than an eighth of the heap. Give Spark more memory"
                    .formatted(slice.ranges().get(0)),
                null);
          }
        } catch (PostgresException failure) {
          if (slice.keys() == 1
              && Failure.ofOneRow(failure)
              && spec.options().get(Option.MAX_FAILED_ROWS) > 0) {
            // The row's batch will meet it, and set it aside.
            return slice;
          } else if (slice.keys() == 1 || !(failure.timedOut() || Failure.ofOneRow(failure))) {
            throw failure;
          }
        }
        stepKeys = Math.max(1, slice.keys() / 4);
      }
    }

    /** Gives a slice's rows to the input, unless they are too many. */
    private boolean take(Slice slice) {
      long began = session.link().nanos();
      boolean least = slice.keys() == 1;
      long mostRows = least ? Long.MAX_VALUE : 2 * (rowsLeft > 0 ? rowsLeft : MOST_KEYS);
      long mostBytes = least ? Runtime.getRuntime().maxMemory() / 8 : 4 * STEP_BYTES;
      List<List<byte[]>> results = new ArrayList<>();
      long rows = 0;
      long bytes = 0;
      for (Optional<Branch> branch : slice.branches()) {
        String query = spec.change().in(branch).select(slice.ranges(), input.outputs(), false);
        long rowRoom = mostRows - rows;
        long byteRoom = mostBytes - bytes;
        Optional<List<byte[]>> fetched = Retries.run(() -> fetch(query, rowRoom, byteRoom));
        if (fetched.isEmpty()) {
          return false;
        }
        results.add(fetched.get());
        rows += fetched.get().size();
        bytes += fetched.get().stream().mapToLong(row -> row.length).sum();
      }
      results.forEach(each -> room &= input.take(each));
      worker.throttles().limiter().charge(slice.keys());
      rowsLeft -= rows;
      keysLeft -= slice.keys();
      rowsPerKey = (rows + 1.0) / (slice.keys() + 1);
      boolean quick = session.link().since(began).compareTo(QUICK) < 0;
      stepKeys =
          Collections.min(
              List.of(
                  MOST_KEYS,
                  Math.max(stepKeys, quick ? 4 * slice.keys() : 0),
                  1 + slice.keys() * STEP_BYTES / (bytes + 1)));
      return true;
    }
  }
}
