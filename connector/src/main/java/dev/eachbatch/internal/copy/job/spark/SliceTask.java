package dev.eachbatch.internal.copy.job.spark;

import java.io.Serializable;

/** Work on one part. It may be done twice, even at the same time. Its result travels as JSON. */
public interface SliceTask<R> extends Serializable {
  /** How much it reads, as estimates. */
  long rows();

  long bytes();

  R run(Worker worker);
}
