package dev.eachbatch.internal.backfill;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.Tuning;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.IndexCheck;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.throttle.Health;
import dev.eachbatch.internal.throttle.RowRate;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.apache.commons.collections4.ListUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One run of a backfill, on the driver. It enters or resumes it, and runs jobs until a limit. */
public final class BackfillRunner {
  private static final Logger LOG = LoggerFactory.getLogger(BackfillRunner.class);

  private final Session session;
  private final Definition definition;
  private final String name;
  private final Ledger ledger;

  /** The ledger's entry before and after a run. */
  public record Outcome(LedgerEntry before, LedgerEntry after) {}

  public BackfillRunner(Session session, Definition definition, String name) {
    this.session = session;
    this.definition = definition;
    this.name = name;
    this.ledger = Ledgers.of(session, definition.table().name(), name);
  }

  /** The options as they are tuned, and the signals that follow from them. */
  private record Pace(Tuning tuning, Options options, Health health) {}

  /** Where a run stops. One that {@code recurs} starts a finished backfill over. */
  public record Limits(long batches, Duration time, boolean recurs) {}

  /**
   * Runs it. While it is paused, it waits here, and has no job.
   *
   * @param parallelism how many tasks the cluster runs at once
   * @param cluster runs each share of a job, and returns when all have ended
   */
  public Outcome run(Limits limits, int parallelism, Consumer<BackfillSpec> cluster) {
    long began = System.nanoTime();
    Optional<LedgerEntry> found = ledger.read();
    if (limits.recurs && found.filter(entry -> entry.done() && entry.paused()).isPresent()) {
      return leftPaused(found.get(), found.get());
    }
    Pace pace = pace(found.map(LedgerEntry::tuning).orElse(Tuning.NONE));
    boolean over =
        limits.recurs
            && found
                .filter(entry -> entry.startsOver(definition.table().name()) || lostItsPlace(entry))
                .isPresent();
    if (over && found.get().failed() > 0) {
      LOG.warn(
          "Backfill \"{}\" starts over, and forgets the rows that it had set aside: {}",
          name,
          found.get().failed());
    }
    LedgerEntry before = found.isEmpty() || over ? ledger.enter(definition, found) : found.get();
    resume(before);
    if (found.isPresent() && !over && before.done()) {
      LOG.warn(
          "Backfill \"{}\" finished earlier, at {}, so this run has changed nothing. To run it again, restart() it, or make it recurring.{}",
          name,
          before.finished().orElseThrow(),
          ProgressLine.setAside(before));
      return new Outcome(before, before);
    }
    if (found.isPresent() && !over && definition.sweep().isEmpty()) {
      recording(
          before,
          () -> {
            requireSameRows(before);
            return true;
          });
    }
    long deadline = before.clock() + limits.time.minusNanos(System.nanoTime() - began).toMillis();
    LedgerEntry now = current(before);
    if (now.paused()) {
      return leftPaused(before, now);
    }
    try (ProgressLine progress = new ProgressLine(session.options(), ledger.sql(), now)) {
      now = checked(now, deadline, pace);
      // A partition may end before its share of maxBatches does; the next job deals out the rest.
      for (boolean first = true; first || now.clock() <= deadline; first = false) {
        List<BackfillSpec.Assignment> shares =
            shares(now, limits.batches - now.batches() + before.batches(), first);
        if (shares.isEmpty()) {
          break;
        } else if (now.paused()) {
          now = checked(awaitResumption(now, deadline), deadline, pace);
          continue;
        }
        pace = now.tuning().equals(pace.tuning) ? pace : pace(now.tuning());
        if (pace.options.get(Option.MAX_FAILED_ROWS) > 0) {
          ledger.prepareFailures();
        }
        RowRate rate =
            RowRate.among(pace.options, Math.min(shares.size(), mostTasks(now, pace)), parallelism);
        work(now, spec(now, shares, deadline, rate, pace), cluster);
        now = checked(current(before), deadline, pace);
      }
      progress.log(now);
    }
    return new Outcome(before, now);
  }

  /** Stores its SQL in place of the ledger's. */
  public void amend() {
    LedgerEntry entry = ledger.require();
    entry.definition().requireAmendable(name, definition.stored(), definition.target().table());
    Errors.refuse(
        definition.work() instanceof Work.Code
            && entry.parts().stream().anyMatch(part -> part.branch().isPresent()),
        "Backfill \"%s\" cannot be amended to forEach: it goes through the table's partitions one after another, and code is told only a range of keys.",
        name);
    if (entry.damage().isPresent()) {
      throw entry.failure(entry.damage().get());
    } else if (!entry.definition().same(definition.stored())) {
      ledger.amend(entry, definition);
      if (!ledger.require().definition().same(definition.stored())) {
        throw Errors.changed(
            "Backfill \"%s\" was amended or restarted from elsewhere meanwhile.", name);
      }
    }
  }

  /** Does its work once more on the rows that are set aside, here and not in a job. */
  public Outcome retryFailures(Limits limits) {
    long end =
        System.nanoTime()
            + Collections.min(List.of(limits.time, Duration.ofDays(36_500))).toNanos();
    LedgerEntry before = ledger.require();
    requireSound(before);
    if (before.paused()) {
      return leftPaused(before, before);
    }
    Pace pace = pace(before.tuning());
    BackfillSpec spec = spec(before, List.of(), 0, RowRate.of(pace.options, 1), pace);
    new FailureRetry(session, spec, partition -> definition.branchOf(before.parts().get(partition)))
        .run(ledger.failures().stream().limit(limits.batches).toList(), end);
    return new Outcome(before, ledger.require());
  }

  /** Writes nothing, not even a ledger. */
  public BackfillPreview preview(boolean recurs) {
    Optional<LedgerEntry> entry = ledger.read();
    Pace pace = pace(entry.map(LedgerEntry::tuning).orElse(Tuning.NONE));
    entry = entry.filter(found -> !(recurs && found.done()));
    Optional<String> damage = entry.flatMap(this::damage);
    if (damage.isPresent()) {
      throw entry.get().failure(damage.get());
    }
    entry
        .filter(found -> !found.done() && definition.sweep().isEmpty())
        .ifPresent(this::requireSameRows);
    return BackfillPreview.of(session, definition, entry, pace.health, ledger.advice());
  }

  /**
   * Whether its last run has found that rows were reloaded or moved past it. A recurring one takes
   * those in its next round.
   */
  private boolean lostItsPlace(LedgerEntry entry) {
    return !entry.paused()
        && entry.definition().same(definition.stored())
        && entry
            .error()
            .filter(error -> error.contains(new WatchSql(ledger.sql()).forget()))
            .isPresent();
  }

  private void requireSameRows(LedgerEntry entry) {
    Reloads reloads = new Reloads(session, definition, ledger.sql());
    try {
      // A file that has changed is judged more surely, and the ledger is told of it later.
      if (reloads.review(entry).isEmpty()) {
        reloads.reviewRows(entry);
      }
    } catch (PostgresException failure) {
      throw failure.whileRunning(
          "Backfill \"%s\" cannot check %s".formatted(name, definition.table().name()));
    }
  }

  /** The entry once the table has been checked against it. */
  private LedgerEntry checked(LedgerEntry entry, long deadline, Pace pace) {
    if (entry.paused()) {
      return entry;
    }
    Completion completion = new Completion(session, definition, ledger);
    return recording(
            entry,
            () ->
                completion.advance(
                    entry,
                    () -> spec(entry, List.of(), deadline, RowRate.of(pace.options, 1), pace)))
        ? current(entry)
        : entry;
  }

  private Outcome leftPaused(LedgerEntry before, LedgerEntry now) {
    LOG.warn(
        "Backfill \"{}\" is paused, so this run has changed nothing. resume() it first.", name);
    return new Outcome(before, now);
  }

  private Pace pace(Tuning tuning) {
    Options options = ledger.tuned(session.options(), tuning);
    if (!tuning.values().isEmpty()) {
      LOG.warn("Backfill \"{}\" is tuned: {}", name, tuning.values());
    }
    if (options.get(Option.MAX_FAILED_ROWS) > 0) {
      definition.requireUniqueKey();
    }
    return new Pace(tuning, options, Health.check(session, options));
  }

  private void resume(LedgerEntry entry) {
    requireSound(entry);
    ledger.upgrade(entry, tableOid());
    if (entry.error().isPresent()) {
      ledger.error(entry, Optional.empty());
    }
  }

  private void requireSound(LedgerEntry entry) {
    Optional<String> damage = damage(entry);
    if (damage.isPresent()) {
      if (entry.damage().isEmpty()) {
        // status() has no key to find this with.
        ledger.error(entry, damage);
      }
      throw entry.failure(damage.get());
    }
  }

  private LedgerEntry awaitResumption(LedgerEntry paused, long deadline) {
    LedgerEntry now = paused;
    while (now.paused() && now.clock() <= deadline) {
      if (now.waiting().isEmpty()) {
        ledger.waiting(now, Optional.of("paused"));
      }
      session.link().pause(Duration.ofSeconds(1));
      now = current(paused);
    }
    ledger.waiting(now, Optional.empty());
    return now;
  }

  /** Fails if the entry is of another backfill. */
  private Optional<String> damage(LedgerEntry entry) {
    entry.definition().requireSame(name, definition.stored());
    return entry.damage().or(() -> new LedgerDamage(ledger.sql()).of(entry, session, definition));
  }

  /** The ledger has as many partitions under gentle, so that a tuning can add tasks. */
  static long tasks(Options options) {
    return options.leftToGentle(Option.NUM_PARTITIONS) ? 1 : options.writers();
  }

  private long mostTasks(LedgerEntry entry, Pace pace) {
    ResolvedTable target = definition.target();
    boolean whole =
        !definition.branches().isEmpty()
            && entry.parts().stream().allMatch(part -> part.branch().isEmpty());
    // The driver keeps a connection for the progress line.
    return Math.min(
        Math.max(1, target.server().connections() - 1),
        target.mostTasks(tasks(pace.options), whole ? target.locks() : definition.locks()));
  }

  /** A unique key's index is the parent's, so one leaf shows whether it is still there. */
  private List<String> keyChecks() {
    if (definition.sweep().isPresent()) {
      return List.of();
    }
    Table table = definition.target().table();
    Key key = definition.table().key();
    IndexCheck index = IndexCheck.of(table, session.options());
    return ListUtils.union(
        KeySql.unchanged(table, key),
        Subtrees.typical(table).map(Branch::leaves).map(index::on).orElse(index).statements(key));
  }

  private long tableOid() {
    return definition.target().table().oid();
  }

  private LedgerEntry current(LedgerEntry before) {
    LedgerEntry now =
        ledger
            .read()
            .filter(entry -> entry.id().equals(before.id()))
            .orElseThrow(() -> Ledger.restarted(ledger.sql()));
    Optional<String> error = now.damage().or(now::error);
    if (error.isPresent()) {
      // Another runner may have recorded it, and the ledger does not keep its kind.
      throw now.damage().isPresent() ? now.failure(error.get()) : Errors.changed("%s", error.get());
    }
    return now;
  }

  private void work(LedgerEntry entry, BackfillSpec spec, Consumer<BackfillSpec> cluster) {
    // It would only idle for as long as the job takes.
    session.close();
    recording(
        entry,
        () -> {
          cluster.accept(spec);
          return true;
        });
    ledger.waiting(entry, Optional.empty());
  }

  /** Runs a step, and notes its failure in the ledger. */
  private boolean recording(LedgerEntry entry, BooleanSupplier step) {
    try {
      return step.getAsBoolean();
    } catch (EachBatchException failure) {
      if (!(failure instanceof PostgresException lost && lost.state().matches("08.*|57P.*"))) {
        try {
          ledger.error(entry, Optional.ofNullable(failure.getMessage()));
          ledger.waiting(entry, Optional.empty());
        } catch (EachBatchException unrecorded) {
          failure.addSuppressed(unrecorded);
        }
      }
      throw failure;
    }
  }

  /** A run always tries one batch, so that a loop of short runs ends. */
  private List<BackfillSpec.Assignment> shares(LedgerEntry entry, long batches, boolean first) {
    List<LedgerEntry.LedgerPartition> open =
        entry.unfinished().stream().limit(Math.max(0, batches)).toList();
    List<BackfillSpec.Assignment> shares = new ArrayList<>();
    for (LedgerEntry.LedgerPartition part : open) {
      long least = first && shares.isEmpty() ? part.batches() + 1 : 0;
      long share = batches / open.size() + (shares.size() < batches % open.size() ? 1 : 0);
      shares.add(
          new BackfillSpec.Assignment(
              part.number(),
              definition.branchOf(part).orElse(null),
              least,
              part.batches() + share));
    }
    return shares;
  }

  /**
   * Another runner may have entered the backfill, in its own time zone, since this one's was
   * settled.
   */
  private BackfillSpec spec(
      LedgerEntry entry,
      List<BackfillSpec.Assignment> shares,
      long deadline,
      RowRate rate,
      Pace pace) {
    WalkSpec table = definition.table();
    Settings walking = table.settings().with("TimeZone", entry.zone());
    return new BackfillSpec(
        pace.options,
        ledger.sql(),
        entry.id(),
        tableOid(),
        keyChecks(),
        new WalkSpec(table.name(), table.source(), table.key(), walking),
        definition.work(),
        definition.change(),
        definition.settings().with("TimeZone", entry.zone()),
        shares,
        deadline,
        rate,
        pace.health,
        pace.tuning,
        definition.sweep().orElse(null),
        MovedRows.of(definition).orElse(null));
  }
}
