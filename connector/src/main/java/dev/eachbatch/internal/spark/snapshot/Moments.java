package dev.eachbatch.internal.spark.snapshot;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.Timer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.apache.spark.sql.execution.QueryExecution;

/**
 * Chooses the moment at which each stage reads one database: that of its SQL execution, or else of
 * its job. Rows that Spark has kept from an earlier moment are never mixed with it.
 */
final class Moments {
  /** A stage's moment, unless an error has been found with it. All its tasks get the same. */
  private record Choice(
      int job, Moment moment, List<Integer> scans, CompletableFuture<Optional<String>> checked) {}

  /** What the first action on a DataFrame read. Later ones reuse its shuffles and broadcasts. */
  private record FirstRun(long execution, Moment moment, Set<Integer> scans) {}

  private final String tag;
  private final Options options;
  private final Map<Integer, Choice> byStage = new HashMap<>();
  private final Map<String, Moment> byOwner = new HashMap<>();
  private final Set<Long> endedExecutions = Collections.newSetFromMap(new Recent<>());
  private final Map<Pass, List<Integer>> passes = new HashMap<>();
  private final Map<Integer, Cache> caches = new HashMap<>();
  private final Map<Integer, Moment> byShuffle = new Recent<>();
  private final Map<QueryExecution, FirstRun> firstRuns = new WeakHashMap<>();

  Moments(String tag, Options options) {
    this.tag = tag;
    this.options = options;
  }

  /** Chooses at once. The result waits for the snapshot, and gives its id. */
  synchronized Supplier<Optional<String>> answer(Stage stage, Question question) {
    Choice choice = byStage.computeIfAbsent(stage.id(), id -> choose(stage, question));
    passes.keySet().forEach(pass -> pass.reads(stage.job(), question.partition()));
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

  synchronized void jobEnded(int job, boolean failed) {
    byStage.values().stream()
        .filter(choice -> choice.job() == job)
        .forEach(choice -> choice.moment().release());
    byStage.values().removeIf(choice -> choice.job() == job);
    passes.keySet().removeIf(pass -> pass.ended(job, failed));
    caches.values().forEach(cache -> cache.ended(job));
    Optional.ofNullable(byOwner.remove("j" + job)).ifPresent(Moment::release);
  }

  synchronized void executionEnded(long execution) {
    endedExecutions.add(execution);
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
    List<Stage.Scan> scans = stage.scans(tag);
    List<Integer> rdds = scans.stream().map(Stage.Scan::rdd).toList();
    // PySpark's toLocalIterator() runs its jobs under the id of an execution that has ended.
    Optional<QueryExecution> query =
        stage.query().filter(unused -> !endedExecutions.contains(stage.execution().orElseThrow()));
    List<Cache> filling =
        scans.stream()
            .flatMap(scan -> scan.caches().stream())
            .map(rdd -> caches.computeIfAbsent(rdd.id(), id -> new Cache(id, rdd.numPartitions())))
            .distinct()
            .filter(cache -> !cache.full())
            .toList();
    boolean onlyFills = scans.stream().noneMatch(scan -> scan.caches().isEmpty());
    Optional<Moment> pinned =
        filling.stream()
            .filter(cache -> onlyFills)
            .map(Cache::retain)
            .filter(Optional::isPresent)
            .findFirst()
            .map(Optional::get);
    String owner = query.isPresent() ? "x" + stage.execution().orElseThrow() : "j" + stage.job();
    Supplier<Moment> own =
        () ->
            pinned.orElseGet(
                () -> byOwner.computeIfAbsent(owner, unused -> new Moment(options, tag + owner)));
    List<Moment> kept = new ArrayList<>();
    Optional<Pass> pass = pass(stage, query.isPresent(), rdds, question.partition());
    Moment moment = pass.map(goesOn -> goesOn.add(stage, own, kept::add)).orElseGet(own).retain();
    pinned.ifPresent(Moment::release);

    Map<Cache, Set<Moment>> cached = new HashMap<>();
    filling.forEach(cache -> cached.put(cache, cache.fill(stage, moment)));
    stage.shuffle().flatMap(id -> keptShuffle(id, stage, moment)).ifPresent(kept::add);
    query
        .filter(unused -> question.shared())
        .flatMap(q -> keptStages(q, stage, scans, moment))
        .ifPresent(kept::add);
    return new Choice(
        stage.job(),
        moment,
        rdds,
        CompletableFuture.supplyAsync(() -> mixture(moment, cached, kept), Timer::now));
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

  /** The moment of the rest of a shuffle, of which the stage writes only what is missing. */
  private Optional<Moment> keptShuffle(int shuffle, Stage stage, Moment moment) {
    return Optional.ofNullable(
            stage.partial()
                ? byShuffle.putIfAbsent(shuffle, moment)
                : byShuffle.put(shuffle, moment))
        .filter(earlier -> stage.partial());
  }

  /** The moment of the query's other scans, if an earlier action has read them for good. */
  private Optional<Moment> keptStages(
      QueryExecution query, Stage stage, List<Stage.Scan> scans, Moment moment) {
    long execution = stage.execution().orElseThrow();
    List<Integer> uncached =
        scans.stream().filter(scan -> scan.caches().isEmpty()).map(Stage.Scan::rdd).toList();
    if (uncached.isEmpty()) {
      return Optional.empty();
    }
    FirstRun first =
        firstRuns.computeIfAbsent(
            query, unused -> new FirstRun(execution, moment, new HashSet<>()));
    if (first.execution() == execution) {
      first.scans().addAll(uncached);
    }
    return Optional.of(first.moment()).filter(unused -> !uncached.containsAll(first.scans()));
  }

  private static Optional<String> mixture(
      Moment moment, Map<Cache, Set<Moment>> cached, List<Moment> kept) {
    List<Cache> stale =
        cached.keySet().stream()
            .filter(
                cache -> !requireNonNull(cached.get(cache)).stream().allMatch(moment::agreesWith))
            .toList();
    stale.forEach(Cache::empty);
    if (!stale.isEmpty()) {
      return Optional.of(
          "Some of these rows were cached at an earlier moment, and the database has changed since, so the rest could repeat or miss rows. The cache has been emptied. Run the action again.");
    }
    return Optional.of(
            "Some of the rows that this action needs were read earlier and kept, and the database has changed since, so the result would mix two moments. Run the action on a new DataFrame, such as df.select(\"*\").")
        .filter(error -> !kept.stream().allMatch(moment::agreesWith));
  }
}
