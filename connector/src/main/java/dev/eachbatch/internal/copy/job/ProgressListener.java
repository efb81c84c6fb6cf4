package dev.eachbatch.internal.copy.job;

/** Is told how many rows a job has read, and what share of its work is done, from 0 to 1. */
public interface ProgressListener {
  ProgressListener NONE = (rows, share) -> {};

  void progress(long rows, double share);
}
