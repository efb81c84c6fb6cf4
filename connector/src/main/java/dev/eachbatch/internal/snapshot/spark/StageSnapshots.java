package dev.eachbatch.internal.snapshot.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Timer;
import dev.eachbatch.internal.spark.compat.Events;
import dev.eachbatch.internal.spark.compat.SubmittedStage;
import dev.eachbatch.internal.spark.compat.SubmittedStage.ScanRdd;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.commons.collections4.map.LRUMap;

/**
 * Chooses the snapshot under which each stage reads one database: normally that of its SQL
 * execution, or else that of its job. A stage's rows are never mixed with rows that Spark has kept
 * from another moment.
 */
final class StageSnapshots {
  /** What all tasks of a stage get: a snapshot, or the error that kept rows disagree with it. */
  private record Choice(
      AsyncSnapshot snapshot, List<Integer> scanRdds, CompletableFuture<Optional<String>> error) {}

  /** The size of the maps whose entries no event removes. Those entries keep no snapshot open. */
  private static final int REMEMBERED = 1000;

  private final String tag;
  private final Options options;
  private final Map<Integer, Choice> byStage = new HashMap<>();
  private final Map<Integer, AsyncSnapshot> byJob = new HashMap<>();
  private final Map<Long, AsyncSnapshot> byExecution = new HashMap<>();
  private final Set<Long> endedExecutions = Collections.newSetFromMap(new LRUMap<>(REMEMBERED));
  private final Map<RddSnapshot, List<Integer>> scanRddsByPass = new HashMap<>();
  private final Map<Integer, CacheSnapshot> caches = new HashMap<>();
  private final Map<Integer, AsyncSnapshot> byShuffle = new LRUMap<>(REMEMBERED);
  private final Map<Integer, FirstActionSnapshot> firstActionByScan = new LRUMap<>(REMEMBERED);
  private final Map<Long, FirstActionSnapshot> firstActionByExecution = new HashMap<>();

  StageSnapshots(String tag, Options options) {
    this.tag = tag;
    this.options = options;
  }

  /** Chooses without blocking. The result waits for the snapshot, so call it with no lock held. */
  synchronized Supplier<Optional<String>> answer(SubmittedStage stage, SnapshotRequest request) {
    Choice choice = byStage.computeIfAbsent(stage.id(), id -> choose(stage, request));
    SnapshotClaim claim = request.claim();
    scanRddsByPass.keySet().forEach(pass -> pass.noteRead(stage.job(), request.partition()));
    FirstActionSnapshot first = firstActionByScan.get(claim.scan());
    if (first != null && stage.execution().isPresent()) {
      first.noteRead(stage.execution().get(), claim.scan(), choice.scanRdds());
    }
    return () -> {
      Optional<String> id = choice.snapshot().id(claim, choice.scanRdds());
      Optional<String> error = choice.error().join();
      if (error.isPresent()) {
        throw Errors.changed("%s", error.get());
      }
      return id;
    };
  }

  synchronized void stageEnded(int stage) {
    Choice choice = byStage.remove(stage);
    if (choice != null) {
      choice.snapshot().release();
      caches.values().forEach(cache -> cache.stageEnded(stage));
    }
  }

  synchronized void jobEnded(int job, boolean failed) {
    scanRddsByPass.keySet().removeIf(pass -> pass.jobEnded(job, failed));
    Optional.ofNullable(byJob.remove(job)).ifPresent(AsyncSnapshot::release);
  }

  synchronized void executionEnded(long execution) {
    endedExecutions.add(execution);
    Optional.ofNullable(firstActionByExecution.remove(execution))
        .ifPresent(FirstActionSnapshot::ended);
    Optional.ofNullable(byExecution.remove(execution)).ifPresent(AsyncSnapshot::release);
  }

  /** Releases the snapshots of SQL executions that have ended without an event. */
  synchronized void endFinishedExecutions() {
    Set<Long> holders = new HashSet<>(byExecution.keySet());
    holders.addAll(firstActionByExecution.keySet());
    holders.stream().filter(id -> !Events.executionRuns(id)).forEach(this::executionEnded);
  }

  synchronized void unpersisted(int rdd) {
    Optional.ofNullable(caches.remove(rdd)).ifPresent(CacheSnapshot::release);
  }

  synchronized void close() {
    byStage.values().forEach(choice -> choice.snapshot().release());
    byStage.clear();
    for (Map<?, AsyncSnapshot> owners : List.of(byJob, byExecution)) {
      owners.values().forEach(AsyncSnapshot::release);
      owners.clear();
    }
    scanRddsByPass.keySet().forEach(RddSnapshot::release);
    caches.values().forEach(CacheSnapshot::release);
  }

  private Choice choose(SubmittedStage stage, SnapshotRequest request) {
    SnapshotClaim claim = request.claim();
    // The asking table lacks the mark if it has come to need a snapshot since it was loaded.
    String mark = ActionSnapshots.mark("", tag);
    List<ScanRdd> scans = stage.scans(name -> name.endsWith(mark) || name.equals(claim.table()));
    List<Integer> rdds = scans.stream().map(ScanRdd::rdd).toList();
    // PySpark's toLocalIterator() runs its jobs under the id of an execution that has ended.
    boolean inQuery = stage.inQuery() && !endedExecutions.contains(stage.execution().orElseThrow());
    List<CacheSnapshot> filling =
        scans.stream().flatMap(this::caches).distinct().filter(cache -> !cache.full()).toList();
    FirstActionSnapshot first = firstActionByScan.get(claim.scan());

    // Work that is under way keeps its snapshot. Otherwise the stage takes its action's.
    Optional<AsyncSnapshot> earlier =
        retainFromCaches(scans, filling)
            .or(() -> first == null || inQuery ? Optional.empty() : first.retainFor(claim.scan()));
    Supplier<AsyncSnapshot> usual = () -> earlier.orElseGet(() -> ofAction(stage, inQuery));
    KeptRows kept = new KeptRows();
    Optional<RddSnapshot> pass = pass(stage, inQuery, rdds, request.partition());
    AsyncSnapshot snapshot =
        (pass.isPresent() ? pass.get().add(stage, usual, kept) : usual.get()).retain();
    earlier.ifPresent(AsyncSnapshot::release);

    filling.forEach(cache -> kept.addCache(cache, cache.fill(stage, snapshot)));
    stage.shuffle().ifPresent(id -> noteShuffle(id, stage, snapshot, kept));
    if (first != null) {
      first.keptBeside(rdds).ifPresent(kept::addPermanent);
    } else if (claim.shared() && inQuery) {
      noteFirstAction(stage, claim.scan(), snapshot);
    }
    return new Choice(
        snapshot,
        rdds,
        CompletableFuture.supplyAsync(() -> kept.discardStale(snapshot), Timer::now));
  }

  private AsyncSnapshot ofAction(SubmittedStage stage, boolean inQuery) {
    return inQuery
        ? byExecution.computeIfAbsent(stage.execution().orElseThrow(), id -> open("x" + id))
        : byJob.computeIfAbsent(stage.job(), id -> open("j" + id));
  }

  private AsyncSnapshot open(String owner) {
    return new AsyncSnapshot(options, tag + owner);
  }

  private Stream<CacheSnapshot> caches(ScanRdd scan) {
    scan.caches()
        .forEach(
            (rdd, partitions) ->
                caches.computeIfAbsent(rdd, id -> new CacheSnapshot(id, partitions)));
    return scan.caches().keySet().stream().map(rdd -> requireNonNull(caches.get(rdd)));
  }

  /** Retains the snapshot of a partly filled cache, unless some scan needs fresh rows. */
  private Optional<AsyncSnapshot> retainFromCaches(
      List<ScanRdd> scans, List<CacheSnapshot> filling) {
    for (ScanRdd scan : scans) {
      if (caches(scan).noneMatch(cache -> cache.held() || !filling.contains(cache))) {
        return Optional.empty();
      }
    }
    return filling.stream().filter(CacheSnapshot::held).findFirst().flatMap(CacheSnapshot::retain);
  }

  /**
   * Remembers a query with several scans. A scan outside its plan fills a cache, and is ignored.
   */
  private void noteFirstAction(SubmittedStage stage, int scan, AsyncSnapshot snapshot) {
    Set<Integer> scans =
        stage
            .queryScans()
            .filter(SnapshotClaim.Bearer.class::isInstance)
            .flatMap(ours -> ((SnapshotClaim.Bearer) ours).claim().stream())
            .filter(claim -> claim.tag().equals(tag))
            .map(SnapshotClaim::scan)
            .collect(toSet());
    if (scans.contains(scan) && scans.size() > 1) {
      FirstActionSnapshot first =
          firstActionByExecution.computeIfAbsent(
              stage.execution().orElseThrow(), id -> new FirstActionSnapshot(id, snapshot, scans));
      scans.forEach(each -> firstActionByScan.put(each, first));
    }
  }

  /** A partial stage writes only what a shuffle lacks, so the rest of the shuffle is kept. */
  private void noteShuffle(int id, SubmittedStage stage, AsyncSnapshot snapshot, KeptRows kept) {
    AsyncSnapshot rest = byShuffle.get(id);
    if (stage.partial() && rest != null) {
      kept.addShuffle(id, rest);
    } else {
      byShuffle.put(id, snapshot);
    }
  }

  /**
   * Returns the pass over an RDD that the stage continues or begins, if any. Other idle passes over
   * the same scans have probably been abandoned, so their snapshots are released.
   */
  private Optional<RddSnapshot> pass(
      SubmittedStage stage, boolean inQuery, List<Integer> rdds, int partition) {
    boolean inPass = !inQuery && stage.partial() && stage.shuffle().isEmpty();
    for (RddSnapshot pass : List.copyOf(scanRddsByPass.keySet())) {
      if (!rdds.equals(scanRddsByPass.get(pass)) || !pass.idle()) {
        continue;
      } else if (inPass && pass.continuesWith(stage, partition)) {
        return Optional.of(pass);
      } else if (inPass) {
        scanRddsByPass.remove(pass);
      }
      pass.release();
    }
    if (!inPass) {
      return Optional.empty();
    }
    RddSnapshot fresh = new RddSnapshot(stage.partitions());
    scanRddsByPass.put(fresh, rdds);
    return Optional.of(fresh);
  }
}
