package dev.eachbatch.internal.snapshot.spark;

import static java.util.Objects.requireNonNull;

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
import java.util.HashSet;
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

/** Follows Spark's jobs and stages, and reports them to each database's {@link StageSnapshots}. */
final class SnapshotListener extends SparkListener {
  /** How long a task waits for the event of its own stage, which arrives on another thread. */
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  private static final Duration SWEEP_INTERVAL = Duration.ofSeconds(1);

  private final Map<List<Object>, String> tags = new HashMap<>();
  private final List<StageSnapshots> databases = new ArrayList<>();
  private final Map<Integer, Set<Integer>> jobsByStage = new HashMap<>();
  private final Map<Integer, SubmittedStage> stages = new HashMap<>();

  static SnapshotListener start(SparkContext context) {
    SnapshotListener listener = new SnapshotListener();
    Events.listen(context, listener);
    listener.sweep(context, Set.of());
    return listener;
  }

  synchronized String tag(Options options) {
    List<Object> database = List.of(options.endpoint(), options.get(Option.SNAPSHOT_MAX_AGE));
    return tags.computeIfAbsent(database, unused -> register(options));
  }

  private String register(Options options) {
    String tag = UUID.randomUUID().toString().substring(0, 8);
    StageSnapshots database = new StageSnapshots(tag, options);
    databases.add(database);
    SnapshotRequest.serve(tag, request -> choose(database, request).get());
    return tag;
  }

  @Override
  public synchronized void onJobStart(SparkListenerJobStart job) {
    for (int stage : Seqs.of(job, "stageIds", Integer.class)) {
      jobsByStage.computeIfAbsent(stage, unused -> new TreeSet<>()).add(job.jobId());
    }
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
   * Ends the jobs and queries whose events Spark has dropped, and schedules the next sweep. A job
   * counts as ended once two sweeps in a row have missed it.
   */
  private synchronized void sweep(SparkContext context, Set<Integer> missedBefore) {
    if (context.isStopped()) {
      databases.forEach(StageSnapshots::close);
      return;
    }
    Set<Integer> missed = new HashSet<>();
    jobsByStage.values().forEach(missed::addAll);
    missed.removeIf(job -> Events.jobRuns(context, job));
    missed.stream().filter(missedBefore::contains).forEach(job -> jobEnded(job, false));
    databases.forEach(StageSnapshots::endFinishedExecutions);
    Future<?> unused = Timer.after(SWEEP_INTERVAL, () -> sweep(context, missed));
  }

  @Override
  public synchronized void onJobEnd(SparkListenerJobEnd job) {
    jobEnded(job.jobId(), job.jobResult() instanceof JobFailed);
  }

  private void jobEnded(int job, boolean failed) {
    // A stage that two jobs share runs until both have ended.
    jobsByStage.values().forEach(jobs -> jobs.remove(job));
    jobsByStage.values().removeIf(Set::isEmpty);
    List<Integer> ended =
        stages.keySet().stream().filter(id -> !jobsByStage.containsKey(id)).toList();
    ended.forEach(stages::remove);
    stages.replaceAll(
        (id, stage) -> new SubmittedStage(stage.info(), firstJob(id), stage.execution()));
    for (StageSnapshots database : databases) {
      ended.forEach(database::stageEnded);
      database.jobEnded(job, failed);
    }
  }

  @Override
  public synchronized void onUnpersistRDD(SparkListenerUnpersistRDD event) {
    databases.forEach(database -> database.unpersisted(event.rddId()));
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

  /** Waits until the request's stage is known, and chooses its snapshot under this lock. */
  private synchronized Supplier<Optional<String>> choose(
      StageSnapshots database, SnapshotRequest request) {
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
    return database.answer(stage, request);
  }
}
