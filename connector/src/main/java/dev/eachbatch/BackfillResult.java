package dev.eachbatch;

/**
 * What a run of a backfill did.
 *
 * @param rows how many rows were changed during the run
 * @param batches how many batches were committed during the run
 * @param status the state of the whole backfill at the run's end
 */
public record BackfillResult(long rows, long batches, BackfillStatus status) {
  /**
   * False if the run stopped at {@code maxBatches} or {@code maxRunTime}, or if the backfill is
   * paused or has rows set aside.
   */
  public boolean done() {
    return status.done();
  }
}
