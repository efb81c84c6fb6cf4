package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.internal.copy.job.Amount;
import java.io.Serializable;

/** Work on one slice of a table. It may run twice, even at once. Its result travels as JSON. */
public interface SliceTask<R> extends Serializable {
  /** Estimates how much the task reads from the database. */
  Amount size();

  R run(Worker worker);
}
