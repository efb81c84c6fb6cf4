package dev.eachbatch.internal.backfill;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.backfill.ledger.Ledger;
import dev.eachbatch.internal.backfill.ledger.LedgerDamage;
import dev.eachbatch.internal.backfill.ledger.LedgerEntry;
import dev.eachbatch.internal.backfill.ledger.LedgerPartition;
import dev.eachbatch.internal.backfill.ledger.Ledgers;
import dev.eachbatch.internal.backfill.ledger.StoredDefinition;
import dev.eachbatch.internal.backfill.ledger.Watch;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.Tuning;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.throttle.Health;
import dev.eachbatch.internal.throttle.RowRate;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * One run of a backfill, on the driver. It enters or resumes the backfill, and runs jobs until that
 * is done or a limit is reached.
 */
public final class BackfillRunner {
  private static final Logger LOG = LoggerFactory.getLogger(BackfillRunner.class);

  /** The ledger's entry before and after a run. */
  public record Outcome(LedgerEntry before, LedgerEntry after) {}

  /** Where a run stops. A run that {@code recurs} starts a finished backfill over. */
  public record Limits(long batches, Duration time, boolean recurs) {}

  /** The options as they are tuned, and the health signals that follow from them. */
  private record Pace(Tuning tuning, Options options, Health health) {}

  private final Session session;
  private final Definition definition;
  private final String name;
  private final Ledger ledger;
  private final Completion completion;

  public BackfillRunner(Session session, Definition definition, String name) {
    this.session = session;
    this.definition = definition;
    this.name = name;
    this.ledger = Ledgers.of(session, definition.table().name(), name);
    this.completion = new Completion(session, definition, ledger);
  }

  /**
   * Runs the backfill. While it is paused, the run waits here, and has no job.
   *
   * @param parallelism how many tasks the cluster runs at once
   * @param cluster runs each quota of a job, and returns when all have ended
   */
  public Outcome run(Limits limits, int parallelism, Consumer<BackfillSpec> cluster) {
    long began = System.nanoTime();
    Optional<LedgerEntry> found = ledger.read();
    if (limits.recurs && found.filter(entry -> entry.done() && entry.paused()).isPresent()) {
      return leftPaused(found.get(), found.get());
    }
    Pace pace = pace(found.map(LedgerEntry::tuning).orElse(Tuning.NONE));
    Optional<LedgerEntry> resumed = resumed(found, limits.recurs);
    LedgerEntry before = resumed.orElseGet(() -> enter(found));
    prepare(before);
    if (before.error().isPresent()) {
      ledger.error(before, Optional.empty());
    }
    if (resumed.isPresent() && before.done()) {
      LOG.warn(
          "Backfill \"{}\" finished earlier, at {}, so this run has changed nothing. To run it again, restart() it, or make it recurring.{}",
          name,
          before.finished().orElseThrow(),
          ProgressLine.setAside(before));
      return new Outcome(before, before);
    }
    if (resumed.isEmpty() && !before.done()) {
      // The top key is fixed by now, so a reload matters even if this run makes no batch.
      review(before);
    }
    long deadline = before.clock() + limits.time.minusNanos(System.nanoTime() - began).toMillis();
    LedgerEntry now = current(before);
    if (now.paused()) {
      return leftPaused(before, now);
    }
    try (ProgressLine progress = new ProgressLine(session.options(), ledger.sql(), now)) {
      now = finish(now, deadline, pace);
      // A partition may end before it has used its quota of maxBatches; the next job deals out the
      // rest.
      for (boolean first = true; first || now.clock() <= deadline; first = false) {
        List<BackfillSpec.Quota> quotas =
            quotas(now, limits.batches - now.batches() + before.batches(), first);
        if (quotas.isEmpty()) {
          break;
        } else if (now.paused()) {
          awaitResumption(now, deadline);
        } else {
          pace = now.tuning().equals(pace.tuning) ? pace : pace(now.tuning());
          runJob(now, quotas, deadline, pace, parallelism, cluster);
        }
        now = finish(current(before), deadline, pace);
      }
      progress.log(now);
    }
    return new Outcome(before, now);
  }

  /** Stores this definition's SQL in place of the ledger's. */
  public void amend() {
    LedgerEntry entry = ledger.require();
    StoredDefinition amended = definition.stored();
    entry.definition().requireAmendable(name, amended, definition.target().table());
    boolean inBranches =
        definition.target().table().crowded()
            || entry.partitions().stream()
                .anyMatch(
                    partition ->
                        partition.branch().isPresent() || partition.checklistOpen().isPresent());
    Errors.refuse(
        definition.work() instanceof Work.Code
            && !entry.definition().work().equals(amended.work())
            && inBranches,
        "Backfill \"%s\" cannot be amended to forEach: it goes through the table's partitions one after another, and code is told only a range of keys.",
        name);
    if (entry.damage().isPresent()) {
      throw entry.failure(entry.damage().get());
    } else if (!entry.definition().same(amended)) {
      ledger.upgrade(entry, tableOid());
      ledger.amend(entry, amended);
      if (!ledger.require().definition().same(amended)) {
        throw Errors.changed(
            "Backfill \"%s\" was amended or restarted from elsewhere meanwhile.", name);
      }
    }
  }

  /**
   * Does the work once more on the rows that are set aside: on the driver, unless it goes in
   * rounds.
   */
  public Outcome retryFailures(Limits limits, int parallelism, Consumer<BackfillSpec> cluster) {
    long end =
        System.nanoTime()
            + Collections.min(List.of(limits.time, Duration.ofDays(36_500))).toNanos();
    LedgerEntry before = ledger.require();
    prepare(before);
    if (before.paused()) {
      return leftPaused(before, before);
    }
    Pace pace = pace(before.tuning());
    new FailureRetry(session, definition, before, driverSpec(before, 0, pace))
        .run(ledger.failures().stream().limit(limits.batches).toList(), end);
    LedgerEntry now = ledger.require();
    List<BackfillSpec.Quota> missed =
        now.partitions().stream()
            .filter(partition -> partition.missed() > 0)
            .map(
                partition ->
                    new BackfillSpec.Quota(
                        partition.number(),
                        branches(partition),
                        partition.batches() + 1,
                        Long.MAX_VALUE,
                        true))
            .toList();
    if (!missed.isEmpty()) {
      ledger.error(now, Optional.empty());
      runJob(
          now,
          missed,
          now.clock() + Duration.ofNanos(end - System.nanoTime()).toMillis(),
          pace,
          parallelism,
          cluster);
    }
    return new Outcome(before, ledger.require());
  }

  /** Makes the checks of a run, and writes nothing, not even a ledger. */
  public BackfillPreview preview(boolean recurs) {
    Optional<LedgerEntry> found = ledger.read();
    Pace pace = pace(found.map(LedgerEntry::tuning).orElse(Tuning.NONE));
    Optional<LedgerEntry> entry = resumed(found, recurs).filter(old -> !(recurs && old.done()));
    Optional<String> damage = entry.flatMap(this::damage);
    if (damage.isPresent()) {
      throw entry.get().failure(damage.get());
    }
    Optional<String> refusal = entry.flatMap(completion::refusal);
    if (refusal.isPresent()) {
      throw Errors.changed("%s", refusal.get());
    }
    return BackfillPreview.of(session, definition, entry, pace.health, ledger.advice());
  }

  /**
   * How many tasks may run. Gentle runs one, but keeps the ledger's partitions for a tuning that
   * adds tasks.
   */
  static long tasks(Options options) {
    return options.leftToGentle(Option.NUM_PARTITIONS) ? 1 : options.writers();
  }

  /** The entry that a run goes on with; empty if it begins anew. */
  private Optional<LedgerEntry> resumed(Optional<LedgerEntry> found, boolean recurs) {
    return found.filter(entry -> !(recurs && entry.startsOver(definition.table().name())));
  }

  private LedgerEntry enter(Optional<LedgerEntry> previous) {
    previous
        .filter(old -> old.failed() > 0)
        .ifPresent(
            old ->
                LOG.warn(
                    "Backfill \"{}\" starts over, and forgets the rows that it had set aside: {}",
                    name,
                    old.failed()));
    try (MarkFile marks = new MarkFile()) {
      return ledger.enter(
          definition.stored(),
          definition.target(),
          () -> completion.firstCount(marks) ? Optional.of(marks::chunks) : Optional.empty(),
          new BackfillSplitter(session, definition)::split,
          previous);
    }
  }

  /**
   * Fails if the entry is damaged, and otherwise brings it to the current version, if it has work
   * left.
   */
  private void prepare(LedgerEntry entry) {
    Optional<String> damage = damage(entry);
    if (damage.isPresent()) {
      if (entry.damage().isEmpty()) {
        // status() has no key to find this damage with.
        ledger.error(entry, damage);
      }
      throw entry.failure(damage.get());
    }
    if (!entry.done() || entry.failed() > 0) {
      ledger.upgrade(entry, tableOid());
    }
    if (definition.stableKey().isPresent()
        && entry.unfinished().stream().anyMatch(partition -> partition.branch().isPresent())) {
      LOG.warn(
          "Backfill \"{}\" was begun by an earlier version, and goes through the table's partitions one after another. A row that an update moves to another partition may be changed twice or not at all. restart() it if rows move.",
          name);
    }
  }

  /**
   * Returns the entry's damage, if it has any. This fails if the entry is of another definition.
   */
  private Optional<String> damage(LedgerEntry entry) {
    entry.definition().requireSame(name, definition.stored());
    return entry
        .damage()
        .or(
            () ->
                new LedgerDamage(ledger.sql())
                    .of(entry, session, definition.table(), definition.trustedBranches()));
  }

  private Optional<Watch> review(LedgerEntry entry) {
    return recordingFailure(entry, () -> completion.review(entry, true));
  }

  /**
   * Makes the last check, if the backfill has passed all its keys, and returns the entry after it.
   */
  private LedgerEntry finish(LedgerEntry entry, long deadline, Pace pace) {
    if (entry.paused() || entry.done() || !entry.unfinished().isEmpty()) {
      return entry;
    }
    recordingFailure(
        entry,
        () -> {
          completion.finish(entry, driverSpec(entry, deadline, pace));
          return true;
        });
    return current(entry);
  }

  private void runJob(
      LedgerEntry entry,
      List<BackfillSpec.Quota> quotas,
      long deadline,
      Pace pace,
      int parallelism,
      Consumer<BackfillSpec> cluster) {
    RowRate rate =
        RowRate.among(pace.options, Math.min(quotas.size(), mostTasks(entry, pace)), parallelism);
    BackfillSpec spec = spec(entry, quotas, deadline, rate, pace, review(entry));
    if (spec.options().get(Option.MAX_FAILED_ROWS) > 0 || spec.work() instanceof Work.InRounds) {
      ledger.checkFailures();
    }
    // The connection would only idle for as long as the job takes.
    session.close();
    recordingFailure(
        entry,
        () -> {
          cluster.accept(spec);
          return true;
        });
    ledger.waiting(Optional.empty());
  }

  private void awaitResumption(LedgerEntry paused, long deadline) {
    for (LedgerEntry now = paused; now.paused() && now.clock() <= deadline; now = current(paused)) {
      if (now.waiting().isEmpty()) {
        ledger.waiting(Optional.of("paused"));
      }
      session.link().pause(Duration.ofSeconds(1));
    }
    ledger.waiting(Optional.empty());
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

  private long mostTasks(LedgerEntry entry, Pace pace) {
    ResolvedTable target = definition.target();
    boolean whole =
        !definition.branches().isEmpty()
            && definition.stableKey().isEmpty()
            && entry.partitions().stream().allMatch(partition -> partition.branch().isEmpty());
    // The driver keeps a connection for the progress line.
    return Math.min(
        Math.max(1, target.server().connections() - 1),
        target.mostTasks(tasks(pace.options), whole ? target.locks() : definition.locks()));
  }

  /**
   * The entry as it is now. This fails if it was restarted or amended, or if any runner has
   * recorded an error.
   */
  private LedgerEntry current(LedgerEntry before) {
    LedgerEntry now =
        ledger
            .read()
            .filter(entry -> entry.id().equals(before.id()))
            .orElseThrow(ledger.sql()::restarted);
    if (now.damage().isPresent()) {
      throw now.failure(now.damage().get());
    } else if (now.error().isPresent()) {
      // The ledger does not keep the kind of an error.
      throw Errors.changed("%s", now.error().get());
    }
    return now;
  }

  /** Runs a step, and notes its failure in the ledger, unless the server is out of reach. */
  private <T> T recordingFailure(LedgerEntry entry, Supplier<T> step) {
    try {
      return step.get();
    } catch (EachBatchException failure) {
      if (!(failure instanceof PostgresException lost && lost.state().matches("08.*|57P.*"))) {
        try {
          ledger.error(entry, Optional.ofNullable(failure.getMessage()));
          ledger.waiting(Optional.empty());
        } catch (EachBatchException unrecorded) {
          failure.addSuppressed(unrecorded);
        }
      }
      throw failure;
    }
  }

  /**
   * Deals that many batches out to the partitions. A run always tries one batch, so that a loop of
   * short runs ends.
   */
  private List<BackfillSpec.Quota> quotas(LedgerEntry entry, long batches, boolean first) {
    List<LedgerPartition> open = entry.unfinished().stream().limit(Math.max(0, batches)).toList();
    List<BackfillSpec.Quota> quotas = new ArrayList<>();
    for (LedgerPartition partition : open) {
      long least = first && quotas.isEmpty() ? partition.batches() + 1 : 0;
      long own = batches / open.size() + (quotas.size() < batches % open.size() ? 1 : 0);
      quotas.add(
          new BackfillSpec.Quota(
              partition.number(), branches(partition), least, partition.batches() + own, false));
    }
    return quotas;
  }

  private List<Branch> branches(LedgerPartition partition) {
    return definition.branchesOf(partition).stream().flatMap(Optional::stream).toList();
  }

  private BackfillSpec driverSpec(LedgerEntry entry, long deadline, Pace pace) {
    return spec(entry, List.of(), deadline, RowRate.of(pace.options, 1), pace, Optional.empty());
  }

  /**
   * The time zone is the entry's, since another runner may have entered the backfill in its own.
   */
  private BackfillSpec spec(
      LedgerEntry entry,
      List<BackfillSpec.Quota> quotas,
      long deadline,
      RowRate rate,
      Pace pace,
      Optional<Watch> watch) {
    WalkSpec table = definition.table();
    return new BackfillSpec(
        pace.options,
        ledger.sql(),
        entry.id(),
        tableOid(),
        definition.keyChecks(),
        new WalkSpec(
            table.name(),
            table.source(),
            table.key(),
            table.settings().with("TimeZone", entry.zone())),
        definition.work(),
        definition.change(),
        definition.settings().with("TimeZone", entry.zone()),
        quotas,
        deadline,
        rate,
        pace.health,
        pace.tuning,
        definition.sweep().orElse(null),
        definition.stableKey().orElse(null),
        Census.of(definition).orElse(null),
        watch.orElse(null),
        definition.target().table().hasCtid());
  }

  private long tableOid() {
    return definition.target().table().oid();
  }
}
