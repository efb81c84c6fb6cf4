package dev.eachbatch.internal.copy.job;

/** Receives the rows that a job has read, and the share of its work that is done, from 0 to 1. */
public interface ProgressListener {
  ProgressListener NONE = (rows, share) -> {};

  void progress(long rows, double share);
}
