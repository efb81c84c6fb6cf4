package dev.eachbatch.internal.copy.job;

import java.time.Duration;
import java.util.List;

/** What a job has done to one table, or found about it. {@code Report} documents each field. */
public record TableResult(
    String name,
    State state,
    String strategy,
    Amount all,
    Amount moved,
    long deletedRows,
    String detail,
    long version,
    Duration time) {
  /** This is the detail of a table that a copy does not have yet. */
  public static final String NEW = "It is new.";

  /** These have the names of {@code Report.State}. */
  public enum State {
    WRITTEN,
    UNCHANGED,
    REMOVED,
    PLANNED,
    EQUAL,
    CHANGED,
    DAMAGED,
    MERGED,
    RELOADED
  }

  /** Returns the result for a table of which nothing was moved. */
  public static TableResult of(
      String name, State state, String strategy, Amount all, String detail) {
    return new TableResult(name, state, strategy, all, Amount.NONE, 0, detail, 0, Duration.ZERO);
  }

  /** Returns this result with what the run has written, and the number of rows it has taken out. */
  public TableResult moving(Amount written, long deleted) {
    return new TableResult(name, state, strategy, all, written, deleted, detail, version, time);
  }

  /** Returns this result with more sentences at the end of its detail. */
  public TableResult saying(List<String> more) {
    String longer = (detail + " " + String.join(" ", more)).strip();
    return new TableResult(name, state, strategy, all, moved, deletedRows, longer, version, time);
  }

  public TableResult inVersion(long lakeVersion) {
    return new TableResult(
        name, state, strategy, all, moved, deletedRows, detail, lakeVersion, time);
  }

  public TableResult taking(Duration spent) {
    return new TableResult(name, state, strategy, all, moved, deletedRows, detail, version, spent);
  }
}
