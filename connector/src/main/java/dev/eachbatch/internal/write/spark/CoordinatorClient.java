package dev.eachbatch.internal.write.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.spark.compat.DriverEndpoint;
import dev.eachbatch.internal.write.BatchWriter;
import java.util.List;
import java.util.Optional;
import org.apache.spark.TaskContext;

/**
 * A task's end of the {@link WriteCoordinator}. Spark's RPC carries only classes of the JDK for it.
 */
final class CoordinatorClient implements BatchWriter.Permit {
  /** What a task asks of the driver. */
  enum Request {
    /** Asks for permission to write one batch. */
    BEGIN,
    /** Reports the end of a batch, and the rows that the task has written. */
    END,
    /** Reports the end of a batch whose COMMIT got no answer. */
    END_UNKNOWN,
    /** Reports an error after which Spark may try the task again. */
    FAIL,
    /** Reports an error that stops all the tasks. */
    STOP,
    /** Reports that the task has closed its connection. */
    LEAVE,
    /** Stores the {@link Progress} of the task's partition, and asks for the one before. */
    SWAP_PROGRESS
  }

  /**
   * What the attempts at a partition have done. Spark tells a retry nothing of them, and a lost
   * executor takes its memory along, so the driver keeps this.
   *
   * @param rows the most rows that may have been written
   * @param error what stopped the attempt that wrote them, if it could say
   */
  record Progress(long rows, Optional<EachBatchException> error) {
    static final Progress UNKNOWN = new Progress(Long.MAX_VALUE, Optional.empty());
  }

  private final String coordinator;
  private final TaskContext task;
  private boolean connected;

  CoordinatorClient(String coordinator, TaskContext task) {
    this.coordinator = coordinator;
    this.task = task;
  }

  @Override
  public void acquire() {
    connected = true;
    while (ask(Request.BEGIN, List.of()).isEmpty()) {
      if (task.isInterrupted()) {
        throw Errors.unavailable("The write was cancelled.");
      }
    }
  }

  @Override
  public void release(long written, boolean outcomeUnknown) {
    ask(outcomeUnknown ? Request.END_UNKNOWN : Request.END, List.of(written));
  }

  /**
   * Reports an error, and returns it with the number of rows that stay written. If another task has
   * stopped the write already, it returns that task's error.
   */
  EachBatchException fail(EachBatchException error, boolean stopsAll) {
    EachBatchException first =
        Errors.unpack(ask(stopsAll ? Request.STOP : Request.FAIL, Errors.pack(error)));
    // The task's own error has the cause, which does not travel.
    return first.kind() == error.kind() && first.sqlState().equals(error.sqlState())
        ? Errors.reworded(error, "" + first.getMessage())
        : first;
  }

  Progress swap(Progress progress) {
    List<?> before =
        ask(
            Request.SWAP_PROGRESS,
            List.of(progress.rows, progress.error.map(Errors::pack).orElse(List.of())));
    return before.isEmpty()
        ? new Progress(0, Optional.empty())
        : new Progress(
            (Long) before.get(0),
            Optional.<List<?>>of((List<?>) before.get(1))
                .filter(error -> !error.isEmpty())
                .map(Errors::unpack));
  }

  void leave() {
    if (connected) {
      connected = false;
      ask(Request.LEAVE, List.of());
    }
  }

  private List<?> ask(Request request, List<?> detail) {
    return DriverEndpoint.ask(
        coordinator, List.of(request.name(), task.taskAttemptId(), task.partitionId(), detail));
  }
}
