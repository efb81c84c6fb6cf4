package dev.eachbatch.internal.write.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.spark.compat.DriverEndpoint;
import dev.eachbatch.internal.spark.compat.Events;
import dev.eachbatch.internal.write.BatchWriter;
import dev.eachbatch.internal.write.WriteSpec;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.jspecify.annotations.Nullable;

/**
 * On the driver, gives a write's tasks leave for each batch. So no more of them have a connection
 * than the job may, however many Spark runs; none goes on once one has failed; and it is known how
 * many rows stay.
 */
final class WriteCoordinator extends SparkListener {
  private static final long POLL_MILLIS = 250;

  /** For the batches that are under way when the write fails. */
  private static final Duration PATIENCE = Duration.ofSeconds(10);

  private final SparkContext context;
  private final WriteSpec spec;
  private final DriverEndpoint endpoint = new DriverEndpoint(this::answer);
  private final String name = "eachbatch-turns-" + UUID.randomUUID();
  private final Set<Long> connected = new HashSet<>();
  private final Set<Long> writing = new HashSet<>();

  /** The tasks of which a batch may or may not have been committed. */
  private final Set<Long> unsure = new HashSet<>();

  private final Map<Integer, Long> written = new HashMap<>();
  private @Nullable List<?> failure;

  /** A task's end of it. */
  static final class Task implements BatchWriter.Turn {
    private final String driver;
    private final TaskContext task;
    private boolean asked;

    Task(String driver, TaskContext task) {
      this.driver = driver;
      this.task = task;
    }

    @Override
    public void begin() {
      asked = true;
      while (ask("begin", 0L).isEmpty()) {
        if (task.isInterrupted()) {
          throw Errors.unavailable("The write was cancelled.");
        }
      }
    }

    @Override
    public void end(long rows, boolean unsure) {
      ask(unsure ? "doubt" : "end", rows);
    }

    /**
     * Returns the error, which then says how many rows stay. One that {@code stops} the other tasks
     * gives way to an earlier one that has.
     */
    EachBatchException fail(EachBatchException error, boolean stops) {
      List<?> first = ask(stops ? "stop" : "fail", Errors.pack(error));
      EachBatchException told = Errors.unpack(first);
      return first.get(0).equals(error.kind().name())
              && first.get(2).equals(error.sqlState().orElse(""))
          ? Errors.reworded(error, "" + told.getMessage())
          : told;
    }

    /** It has let go of its connection. */
    void leave() {
      if (asked) {
        asked = false;
        ask("leave", 0L);
      }
    }

    private List<?> ask(String what, Object detail) {
      return DriverEndpoint.ask(
          driver, List.of(what, task.taskAttemptId(), task.partitionId(), detail));
    }
  }

  WriteCoordinator(SparkContext context, WriteSpec spec) {
    this.context = context;
    this.spec = spec;
  }

  /** Answers tasks, until {@link #stop}, under the name that it returns. */
  String start() {
    endpoint.start(name);
    Events.listen(context, this);
    return name;
  }

  /** Lets no more batches begin, and returns what has become of the rows. */
  synchronized String halt() {
    failure =
        failure == null
            ? Errors.pack(Errors.unavailable("The write to %s has failed.", spec.table()))
            : failure;
    notifyAll();
    for (long end = System.nanoTime() + PATIENCE.toNanos();
        !writing.isEmpty()
            && System.nanoTime() < end
            && !Thread.currentThread().isInterrupted(); ) {
      pause();
    }
    return outcome(!writing.isEmpty());
  }

  private String outcome(boolean goesOn) {
    long rows = written.values().stream().mapToLong(count -> count).sum();
    if (spec.destination() != WriteSpec.Destination.TABLE
        || (rows == 0 && !goesOn && unsure.isEmpty())) {
      return "Nothing was written.";
    }
    return String.format(
        Locale.ROOT,
        "The write is not atomic, so %s%,d of its rows stay written. With atomic=true, a write is all or nothing.",
        goesOn || !unsure.isEmpty() ? "at least " : "",
        rows);
  }

  void stop() {
    context.removeSparkListener(this);
    endpoint.stop();
  }

  /** One whose executor is lost cannot say so itself. */
  @Override
  public void onTaskEnd(SparkListenerTaskEnd end) {
    leave(end.taskInfo().taskId());
  }

  private synchronized List<?> answer(List<?> request) {
    long task = (Long) request.get(1);
    switch ((String) request.get(0)) {
      case "begin" -> {
        return begin(task);
      }
      case "end", "doubt" -> {
        if (request.get(0).equals("doubt")) {
          unsure.add(task);
        }
        written.merge((Integer) request.get(2), (Long) request.get(3), Math::max);
        writing.remove(task);
        notifyAll();
      }
      case "fail", "stop" -> {
        List<?> own = (List<?>) request.get(3);
        failure = failure == null && request.get(0).equals("stop") ? own : failure;
        EachBatchException first = Errors.unpack(failure == null ? own : failure);
        return Errors.pack(
            Errors.reworded(
                first,
                first.getMessage()
                    + " "
                    + (failure == null ? outcome(!Set.of(task).containsAll(connected)) : halt())));
      }
      default -> leave(task);
    }
    return List.of();
  }

  /** Empty if the task must ask again. */
  private List<?> begin(long task) {
    if (failure == null && !mayConnect(task)) {
      pause();
    }
    if (failure != null) {
      throw Errors.unpack(failure);
    } else if (!mayConnect(task)) {
      return List.of();
    }
    connected.add(task);
    writing.add(task);
    return List.of(true);
  }

  private boolean mayConnect(long task) {
    return connected.contains(task) || connected.size() < spec.rate().tasks();
  }

  private synchronized void leave(long task) {
    connected.remove(task);
    if (writing.remove(task)) {
      unsure.add(task);
    }
    notifyAll();
  }

  @SuppressWarnings("WaitNotInLoop") // Its callers look again.
  private void pause() {
    try {
      wait(POLL_MILLIS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
