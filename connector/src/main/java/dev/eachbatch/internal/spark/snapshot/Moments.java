package dev.eachbatch.internal.spark.snapshot;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.Recent;
import dev.eachbatch.internal.postgres.Timer;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.spark.sql.execution.QueryExecution;

/**
 * Chooses the moment at which each stage reads one database: that of its SQL execution, or else of
 * its job. Rows that Spark has kept from an earlier moment are never mixed with it.
 */
final class Moments {
  /** A stage's moment, unless an error has been found with it. All its tasks get the same. */
  private record Choice(
      Moment moment, List<Integer> scans, CompletableFuture<Optional<String>> checked) {}

  private static final int REMEMBERED = 1000;

  private final String tag;
  private final Options options;
  private final Map<Integer, Choice> byStage = new HashMap<>();
  private final Map<String, Moment> byOwner = new HashMap<>();
  private final Set<Long> endedExecutions = Collections.newSetFromMap(new Recent<>(REMEMBERED));
  private final Map<Pass, List<Integer>> passes = new HashMap<>();
  private final Map<Integer, Cache> caches = new HashMap<>();
  private final Map<Integer, Moment> byShuffle = new Recent<>(REMEMBERED);
  private final Map<Integer, FirstRun> firstRunByScan = new Recent<>(REMEMBERED);
  private final Map<Long, FirstRun> firstRunByExecution = new HashMap<>();

  Moments(String tag, Options options) {
    this.tag = tag;
    this.options = options;
  }

  /** Chooses at once. The result waits for the snapshot, and gives its id. */
  synchronized Supplier<Optional<String>> answer(Stage stage, Question question) {
    Choice choice = byStage.computeIfAbsent(stage.id(), id -> choose(stage, question));
    passes.keySet().forEach(pass -> pass.reads(stage.job(), question.partition()));
    FirstRun first = firstRunByScan.get(question.scan());
    if (first != null && stage.execution().isPresent()) {
      first.reads(stage.execution().get(), question.scan(), choice.scans());
    }
    return () -> {
      Optional<String> id = choice.moment().id(question, choice.scans());
      choice
          .checked()
          .join()
          .ifPresent(
              error -> {
                throw new EachBatchException(error);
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

    Optional.ofNullable(byOwner.remove("j" + job)).ifPresent(Moment::release);
  }

  synchronized void executionEnded(long execution) {
    endedExecutions.add(execution);
    Optional.ofNullable(firstRunByExecution.remove(execution)).ifPresent(FirstRun::ended);
    Optional.ofNullable(byOwner.remove("x" + execution)).ifPresent(Moment::release);
  }

  synchronized void unpersisted(int rdd) {
    Optional.ofNullable(caches.remove(rdd)).ifPresent(Cache::letGo);
  }

  synchronized void close() {
    byStage.values().forEach(choice -> choice.moment().release());
    byStage.clear();
    byOwner.values().forEach(Moment::release);
    byOwner.clear();
    passes.keySet().forEach(Pass::close);
    caches.values().forEach(Cache::letGo);
  }

  private Choice choose(Stage stage, Question question) {
    List<Stage.Scan> scans = stage.scans(tag, question.table());
    List<Integer> rdds = scans.stream().map(Stage.Scan::rdd).toList();
    // PySpark's toLocalIterator() runs its jobs under the id of an execution that has ended.
    Optional<QueryExecution> query =
        stage.query().filter(unused -> !endedExecutions.contains(stage.execution().orElseThrow()));
    List<Cache> filling =
        scans.stream().flatMap(this::caches).distinct().filter(cache -> !cache.full()).toList();
    Optional<FirstRun> first = Optional.ofNullable(firstRunByScan.get(question.scan()));
    Optional<Moment> earlier =
        ofCaches(scans, filling)
            .or(
                () ->
                    first
                        .filter(unused -> query.isEmpty())
                        .flatMap(run -> run.retainFor(question.scan())));
    String owner = query.isPresent() ? "x" + stage.execution().orElseThrow() : "j" + stage.job();
    Supplier<Moment> own =
        () ->
            earlier.orElseGet(
                () -> byOwner.computeIfAbsent(owner, unused -> new Moment(options, tag + owner)));
    Kept kept = new Kept();
    Moment moment =
        pass(stage, query.isPresent(), rdds, question.partition())
            .map(pass -> pass.add(stage, own, kept::other))
            .orElseGet(own)
            .retain();
    earlier.ifPresent(Moment::release);

    filling.forEach(cache -> kept.cache(cache, cache.fill(stage, moment)));
    stage.shuffle().ifPresent(id -> shuffle(id, stage, moment, kept));
    if (first.isPresent()) {
      first.get().keptBeside(rdds).ifPresent(kept::other);
    } else if (question.shared() && query.isPresent()) {
      firstRun(
          stage.execution().orElseThrow(),
          Stage.scansOf(query.get(), tag),
          question.scan(),
          moment);
    }
    return new Choice(
        moment, rdds, CompletableFuture.supplyAsync(() -> kept.mixture(moment), Timer::now));
  }

  private Stream<Cache> caches(Stage.Scan scan) {
    return scan.caches().stream()
        .map(rdd -> caches.computeIfAbsent(rdd.id(), id -> new Cache(id, rdd.numPartitions())));
  }

  /**
   * Retains the moment at which an earlier action began to fill a cache, if no scan needs a fresh
   * one.
   */
  private Optional<Moment> ofCaches(List<Stage.Scan> scans, List<Cache> filling) {
    if (!scans.stream()
        .allMatch(
            scan -> caches(scan).anyMatch(cache -> cache.held() || !filling.contains(cache)))) {
      return Optional.empty();
    }
    return filling.stream().filter(Cache::held).findFirst().flatMap(Cache::retain);
  }

  /** A scan that is not among the query's own fills a cache, whose rows may be older. */
  private void firstRun(long execution, Set<Integer> scans, int scan, Moment moment) {
    if (scans.contains(scan) && scans.size() > 1) {
      FirstRun run =
          firstRunByExecution.computeIfAbsent(
              execution, unused -> new FirstRun(execution, moment, scans));
      scans.forEach(each -> firstRunByScan.put(each, run));
    }
  }

  /** A stage may write only what is missing of a shuffle. */
  private void shuffle(int id, Stage stage, Moment moment, Kept kept) {
    Moment rest = byShuffle.get(id);
    if (stage.partial() && rest != null) {
      kept.shuffle(id, rest);
    } else {
      byShuffle.put(id, moment);
    }
  }

  /**
   * The pass that the stage is part of, if any. Others over the same scans are likely abandoned.
   */
  private Optional<Pass> pass(Stage stage, boolean inQuery, List<Integer> scans, int partition) {
    boolean inPass = !inQuery && stage.partial() && stage.shuffle().isEmpty();
    for (Pass pass : List.copyOf(passes.keySet())) {
      if (!scans.equals(passes.get(pass)) || !pass.idle()) {
        continue;
      } else if (inPass && pass.goesOnWith(stage, partition)) {
        return Optional.of(pass);
      } else if (inPass) {
        passes.remove(pass);
      }
      pass.close();
    }
    Optional<Pass> fresh = Optional.of(new Pass(stage.partitions())).filter(unused -> inPass);
    fresh.ifPresent(pass -> passes.put(pass, scans));
    return fresh;
  }
}
