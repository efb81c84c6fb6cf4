package dev.eachbatch.internal.write.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.spark.compat.DriverEndpoint;
import dev.eachbatch.internal.spark.compat.Events;
import dev.eachbatch.internal.write.WriteSpec;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.jspecify.annotations.Nullable;

/**
 * On the driver, gives a write's tasks permission for each batch. So no more of them have a
 * connection than the job may, however many Spark runs; none goes on once one has failed; and it is
 * known how many rows stay written.
 */
final class WriteCoordinator extends SparkListener {
  private static final long POLL_MILLIS = 250;

  /** How long a failed write waits for the batches that are under way. */
  private static final Duration PATIENCE = Duration.ofSeconds(10);

  private final SparkContext context;
  private final WriteSpec spec;
  private final DriverEndpoint endpoint = new DriverEndpoint(this::answer);
  private final Set<Long> connectedTasks = new HashSet<>();
  private final Set<Long> writingTasks = new HashSet<>();
  private final Map<Integer, Long> writtenByPartition = new HashMap<>();
  private final Map<Integer, List<?>> progressByPartition = new HashMap<>();

  /** Whether some batch may or may not have been committed. */
  private boolean outcomeUnknown;

  private @Nullable EachBatchException failure;

  WriteCoordinator(SparkContext context, WriteSpec spec) {
    this.context = context;
    this.spec = spec;
  }

  /** Answers tasks until {@link #stop}, under the name that it returns. */
  String start() {
    String name = "eachbatch-write-" + UUID.randomUUID();
    endpoint.start(name);
    Events.listen(context, this);
    return name;
  }

  /** Lets no more batches begin, and returns a sentence on what has become of the rows. */
  synchronized String halt() {
    failure =
        failure == null ? Errors.unavailable("The write to %s has failed.", spec.table()) : failure;
    notifyAll();
    long deadline = System.nanoTime() + PATIENCE.toNanos();
    while (!writingTasks.isEmpty()
        && System.nanoTime() < deadline
        && !Thread.currentThread().isInterrupted()) {
      pause();
    }
    return outcome(!writingTasks.isEmpty());
  }

  void stop() {
    context.removeSparkListener(this);
    endpoint.stop();
  }

  /** A task whose executor is lost cannot report its own end. */
  @Override
  public void onTaskEnd(SparkListenerTaskEnd end) {
    leave(end.taskInfo().taskId());
  }

  private synchronized List<?> answer(List<?> message) {
    CoordinatorClient.Request request = CoordinatorClient.Request.valueOf((String) message.get(0));
    long task = (Long) message.get(1);
    int partition = (Integer) message.get(2);
    List<?> detail = (List<?>) message.get(3);
    return switch (request) {
      case BEGIN -> begin(task) ? List.of(true) : List.of();
      case END, END_UNKNOWN -> {
        outcomeUnknown |= request == CoordinatorClient.Request.END_UNKNOWN;
        writtenByPartition.merge(partition, (Long) detail.get(0), Math::max);
        writingTasks.remove(task);
        notifyAll();
        yield List.of();
      }
      case FAIL, STOP ->
          Errors.pack(fail(task, Errors.unpack(detail), request == CoordinatorClient.Request.STOP));
      case LEAVE -> {
        leave(task);
        yield List.of();
      }
      case SWAP_PROGRESS ->
          Objects.<List<?>>requireNonNullElse(
              progressByPartition.put(partition, detail), List.of());
    };
  }

  /** Returns false if the task must ask again. */
  private boolean begin(long task) {
    if (failure == null && !mayConnect(task)) {
      pause();
    }
    if (failure != null) {
      throw failure;
    } else if (!mayConnect(task)) {
      return false;
    }
    connectedTasks.add(task);
    writingTasks.add(task);
    return true;
  }

  private EachBatchException fail(long task, EachBatchException error, boolean stopsAll) {
    failure = failure == null && stopsAll ? error : failure;
    EachBatchException first = failure == null ? error : failure;
    String outcome = failure == null ? outcome(!Set.of(task).containsAll(connectedTasks)) : halt();
    return Errors.reworded(first, first.getMessage() + " " + outcome);
  }

  private String outcome(boolean othersGoOn) {
    long rows = writtenByPartition.values().stream().mapToLong(count -> count).sum();
    boolean maybeMore = othersGoOn || outcomeUnknown;
    if (!spec.destination().visible() || (rows == 0 && !maybeMore)) {
      return "Nothing was written.";
    }
    return String.format(
        Locale.ROOT,
        "The write is not atomic, so %s%,d of its rows stay written. With atomic=true, a write is all or nothing.",
        maybeMore ? "at least " : "",
        rows);
  }

  private boolean mayConnect(long task) {
    return connectedTasks.contains(task) || connectedTasks.size() < spec.rate().tasks();
  }

  private synchronized void leave(long task) {
    connectedTasks.remove(task);
    outcomeUnknown |= writingTasks.remove(task);
    notifyAll();
  }

  @SuppressWarnings("WaitNotInLoop") // Each caller checks its condition again.
  private void pause() {
    try {
      wait(POLL_MILLIS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
