package dev.eachbatch.internal.snapshot.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Timer;
import dev.eachbatch.internal.spark.compat.Commands;
import dev.eachbatch.internal.spark.compat.Events;
import dev.eachbatch.internal.spark.compat.Seqs;
import dev.eachbatch.internal.spark.compat.SubmittedStage;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.UUID;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.JobFailed;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerApplicationEnd;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.SparkListenerStageSubmitted;
import org.apache.spark.scheduler.SparkListenerUnpersistRDD;

/** Follows Spark's jobs and stages, for the {@link StageSnapshots} of each database. */
final class SnapshotListener extends SparkListener {
  /** Events arrive on a thread of their own, so a task may ask before its stage is known. */
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  private static final Duration SWEEP = Duration.ofSeconds(1);

  private final Map<List<Object>, String> tags = new HashMap<>();
  private final List<StageSnapshots> databases = new ArrayList<>();
  private final Map<Integer, Set<Integer>> jobsByStage = new HashMap<>();
  private final Map<Integer, SubmittedStage> stages = new HashMap<>();

  synchronized String tag(Options options) {
    return tags.computeIfAbsent(
        List.of(options.endpoint(), options.get(Option.SNAPSHOT_MAX_AGE)),
        unused -> {
          String tag = UUID.randomUUID().toString().substring(0, 8);
          StageSnapshots moments = new StageSnapshots(tag, options);
          databases.add(moments);
          SnapshotRequest.answer(tag, request -> choose(moments, request).get());
          return tag;
        });
  }

  @Override
  public synchronized void onJobStart(SparkListenerJobStart job) {
    Seqs.of(job, "stageIds", Integer.class)
        .forEach(id -> jobsByStage.computeIfAbsent(id, unused -> new TreeSet<>()).add(job.jobId()));
  }

  @Override
  public synchronized void onStageSubmitted(SparkListenerStageSubmitted submitted) {
    int id = submitted.stageInfo().stageId();
    Optional<Long> execution =
        Optional.ofNullable(submitted.properties())
            .map(properties -> properties.getProperty("spark.sql.execution.id"))
            .map(Long::valueOf);
    if (jobsByStage.containsKey(id)) {
      stages.putIfAbsent(id, new SubmittedStage(submitted.stageInfo(), firstJob(id), execution));
      notifyAll();
    }
  }

  /**
   * Spark drops events under load, so what has ended is also looked for, for as long as it runs.
   */
  synchronized void sweep(SparkContext context, Set<Integer> missedBefore) {
    if (context.isStopped()) {
      databases.forEach(StageSnapshots::close);
      return;
    }
    Set<Integer> missed =
        jobsByStage.values().stream()
            .flatMap(Set::stream)
            .filter(job -> !Events.jobRuns(context, job))
            .collect(toSet());
    missed.stream().filter(missedBefore::contains).forEach(job -> jobEnded(job, false));
    for (StageSnapshots moments : databases) {
      moments.executions().stream()
          .filter(id -> !Events.executionRuns(id))
          .forEach(moments::executionEnded);
    }
    Future<?> unused = Timer.after(SWEEP, () -> sweep(context, missed));
  }

  @Override
  public synchronized void onJobEnd(SparkListenerJobEnd job) {
    jobEnded(job.jobId(), job.jobResult() instanceof JobFailed);
  }

  private void jobEnded(int job, boolean failed) {
    // A stage that two jobs share goes on until both have ended.
    jobsByStage.values().forEach(jobs -> jobs.remove(job));
    jobsByStage.values().removeIf(Set::isEmpty);
    List<Integer> over =
        stages.keySet().stream().filter(id -> !jobsByStage.containsKey(id)).toList();
    over.forEach(stages::remove);
    stages.replaceAll(
        (id, stage) -> new SubmittedStage(stage.info(), firstJob(id), stage.execution()));
    for (StageSnapshots moments : databases) {
      over.forEach(moments::stageEnded);
      moments.jobEnded(job, failed);
    }
  }

  @Override
  public synchronized void onUnpersistRDD(SparkListenerUnpersistRDD event) {
    databases.forEach(moments -> moments.unpersisted(event.rddId()));
  }

  @Override
  public synchronized void onOtherEvent(SparkListenerEvent event) {
    Commands.ended(event).ifPresent(id -> databases.forEach(each -> each.executionEnded(id)));
  }

  @Override
  public synchronized void onApplicationEnd(SparkListenerApplicationEnd end) {
    databases.forEach(StageSnapshots::close);
  }

  private int firstJob(int stage) {
    return requireNonNull(jobsByStage.get(stage)).iterator().next();
  }

  private synchronized Supplier<Optional<String>> choose(
      StageSnapshots moments, SnapshotRequest request) {
    long deadline = System.nanoTime() + PATIENCE.toNanos();
    try {
      while (!stages.containsKey(request.stage()) && System.nanoTime() < deadline) {
        TimeUnit.NANOSECONDS.timedWait(this, deadline - System.nanoTime());
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    SubmittedStage stage = stages.get(request.stage());
    if (stage == null) {
      throw Errors.unavailable(
          "The driver cannot open this action's snapshot, as Spark's listeners have not heard of its stage. See the driver's log for dropped events, and run the action again.");
    }
    return moments.answer(stage, request);
  }
}
