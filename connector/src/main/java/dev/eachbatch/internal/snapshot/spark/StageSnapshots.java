package dev.eachbatch.internal.snapshot.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Timer;
import dev.eachbatch.internal.spark.compat.SubmittedStage;
import dev.eachbatch.internal.spark.compat.SubmittedStage.ScanRdd;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.commons.collections4.map.LRUMap;

/**
 * Chooses the moment at which each stage reads one database: that of its SQL execution, or else of
 * its job. Rows that Spark has kept from an earlier moment are never mixed with it.
 */
final class StageSnapshots {
  /** A stage's moment, unless an error has been found with it. All its tasks get the same. */
  private record Choice(
      AsyncSnapshot moment, List<Integer> scans, CompletableFuture<Optional<String>> checked) {}

  private static final int REMEMBERED = 1000;

  private final String tag;
  private final Options options;
  private final Map<Integer, Choice> byStage = new HashMap<>();
  private final Map<String, AsyncSnapshot> byOwner = new HashMap<>();
  private final Set<Long> endedExecutions = Collections.newSetFromMap(new LRUMap<>(REMEMBERED));
  private final Map<RddSnapshot, List<Integer>> passes = new HashMap<>();
  private final Map<Integer, CacheSnapshot> caches = new HashMap<>();
  private final Map<Integer, AsyncSnapshot> byShuffle = new LRUMap<>(REMEMBERED);
  private final Map<Integer, FirstActionSnapshot> firstActionByScan = new LRUMap<>(REMEMBERED);
  private final Map<Long, FirstActionSnapshot> firstActionByExecution = new HashMap<>();

  StageSnapshots(String tag, Options options) {
    this.tag = tag;
    this.options = options;
  }

  /** Chooses at once. The result waits for the snapshot, and gives its id. */
  synchronized Supplier<Optional<String>> answer(SubmittedStage stage, SnapshotRequest request) {
    Choice choice = byStage.computeIfAbsent(stage.id(), id -> choose(stage, request));
    passes.keySet().forEach(pass -> pass.reads(stage.job(), request.partition()));
    FirstActionSnapshot first = firstActionByScan.get(request.scan());
    if (first != null && stage.execution().isPresent()) {
      first.reads(stage.execution().get(), request.scan(), choice.scans());
    }
    return () -> {
      Optional<String> id = choice.moment().id(request, choice.scans());
      choice
          .checked()
          .join()
          .ifPresent(
              error -> {
                throw Errors.changed("%s", error);
              });
      return id;
    };
  }

  synchronized void stageEnded(int stage) {
    Choice choice = byStage.remove(stage);
    if (choice != null) {
      choice.moment().release();
      caches.values().forEach(cache -> cache.ended(stage));
    }
  }

  synchronized void jobEnded(int job, boolean failed) {
    passes.keySet().removeIf(pass -> pass.ended(job, failed));

    Optional.ofNullable(byOwner.remove("j" + job)).ifPresent(AsyncSnapshot::release);
  }

  synchronized void executionEnded(long execution) {
    endedExecutions.add(execution);
    Optional.ofNullable(firstActionByExecution.remove(execution))
        .ifPresent(FirstActionSnapshot::ended);
    Optional.ofNullable(byOwner.remove("x" + execution)).ifPresent(AsyncSnapshot::release);
  }

  /** The SQL executions that it holds a snapshot for. */
  synchronized Set<Long> executions() {
    Stream<Long> owners =
        byOwner.keySet().stream()
            .filter(owner -> owner.startsWith("x"))
            .map(owner -> Long.valueOf(owner.substring(1)));
    return Stream.concat(owners, firstActionByExecution.keySet().stream()).collect(toSet());
  }

  synchronized void unpersisted(int rdd) {
    Optional.ofNullable(caches.remove(rdd)).ifPresent(CacheSnapshot::letGo);
  }

  synchronized void close() {
    byStage.values().forEach(choice -> choice.moment().release());
    byStage.clear();
    byOwner.values().forEach(AsyncSnapshot::release);
    byOwner.clear();
    passes.keySet().forEach(RddSnapshot::close);
    caches.values().forEach(CacheSnapshot::letGo);
  }

  private Choice choose(SubmittedStage stage, SnapshotRequest request) {
    // This table may have come to need a snapshot since it was loaded, and so lack the mark.
    List<ScanRdd> scans =
        stage.scans(
            name -> name.endsWith(ActionSnapshots.mark("", tag)) || name.equals(request.table()));
    List<Integer> rdds = scans.stream().map(ScanRdd::rdd).toList();
    // PySpark's toLocalIterator() runs its jobs under the id of an execution that has ended.
    boolean inQuery = stage.inQuery() && !endedExecutions.contains(stage.execution().orElseThrow());
    List<CacheSnapshot> filling =
        scans.stream().flatMap(this::caches).distinct().filter(cache -> !cache.full()).toList();
    Optional<FirstActionSnapshot> first =
        Optional.ofNullable(firstActionByScan.get(request.scan()));
    Optional<AsyncSnapshot> earlier =
        ofCaches(scans, filling)
            .or(
                () ->
                    first.filter(unused -> !inQuery).flatMap(run -> run.retainFor(request.scan())));
    String owner = inQuery ? "x" + stage.execution().orElseThrow() : "j" + stage.job();
    Supplier<AsyncSnapshot> own =
        () ->
            earlier.orElseGet(
                () ->
                    byOwner.computeIfAbsent(
                        owner, unused -> new AsyncSnapshot(options, tag + owner)));
    KeptRows kept = new KeptRows();
    AsyncSnapshot moment =
        pass(stage, inQuery, rdds, request.partition())
            .map(pass -> pass.add(stage, own, kept::other))
            .orElseGet(own)
            .retain();
    earlier.ifPresent(AsyncSnapshot::release);

    filling.forEach(cache -> kept.cache(cache, cache.fill(stage, moment)));
    stage.shuffle().ifPresent(id -> shuffle(id, stage, moment, kept));
    if (first.isPresent()) {
      first.get().keptBeside(rdds).ifPresent(kept::other);
    } else if (request.shared() && inQuery) {
      firstAction(stage, request.scan(), moment);
    }
    return new Choice(
        moment, rdds, CompletableFuture.supplyAsync(() -> kept.mixture(moment), Timer::now));
  }

  private Stream<CacheSnapshot> caches(ScanRdd scan) {
    return scan.caches().entrySet().stream()
        .map(
            rdd ->
                caches.computeIfAbsent(rdd.getKey(), id -> new CacheSnapshot(id, rdd.getValue())));
  }

  /** Retains the moment at which a cache began to be filled, if no scan needs a fresh one. */
  private Optional<AsyncSnapshot> ofCaches(List<ScanRdd> scans, List<CacheSnapshot> filling) {
    if (!scans.stream()
        .allMatch(
            scan -> caches(scan).anyMatch(cache -> cache.held() || !filling.contains(cache)))) {
      return Optional.empty();
    }
    return filling.stream().filter(CacheSnapshot::held).findFirst().flatMap(CacheSnapshot::retain);
  }

  /** A scan that is not among the query's own fills a cache, whose rows may be older. */
  private void firstAction(SubmittedStage stage, int scan, AsyncSnapshot moment) {
    long execution = stage.execution().orElseThrow();
    Set<Integer> scans =
        stage
            .queryScans()
            .flatMap(
                each ->
                    each instanceof SnapshotClaim.Bearer ours
                        ? ours.claim().stream()
                        : Stream.empty())
            .filter(claim -> claim.tag().equals(tag))
            .map(SnapshotClaim::scan)
            .collect(toSet());
    if (scans.contains(scan) && scans.size() > 1) {
      FirstActionSnapshot run =
          firstActionByExecution.computeIfAbsent(
              execution, unused -> new FirstActionSnapshot(execution, moment, scans));
      scans.forEach(each -> firstActionByScan.put(each, run));
    }
  }

  /** A stage may write only what is missing of a shuffle. */
  private void shuffle(int id, SubmittedStage stage, AsyncSnapshot moment, KeptRows kept) {
    AsyncSnapshot rest = byShuffle.get(id);
    if (stage.partial() && rest != null) {
      kept.shuffle(id, rest);
    } else {
      byShuffle.put(id, moment);
    }
  }

  /** The stage's pass over an RDD, if any. Others over the same scans are likely abandoned. */
  private Optional<RddSnapshot> pass(
      SubmittedStage stage, boolean inQuery, List<Integer> scans, int partition) {
    boolean inPass = !inQuery && stage.partial() && stage.shuffle().isEmpty();
    for (RddSnapshot pass : List.copyOf(passes.keySet())) {
      if (!scans.equals(passes.get(pass)) || !pass.idle()) {
        continue;
      } else if (inPass && pass.goesOnWith(stage, partition)) {
        return Optional.of(pass);
      } else if (inPass) {
        passes.remove(pass);
      }
      pass.close();
    }
    Optional<RddSnapshot> fresh =
        Optional.of(new RddSnapshot(stage.partitions())).filter(unused -> inPass);
    fresh.ifPresent(pass -> passes.put(pass, scans));
    return fresh;
  }
}
