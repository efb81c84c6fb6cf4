package dev.eachbatch.internal.copy.job;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentSkipListMap;

/** The errors of a job's tables. Any thread may add one. */
public final class TableFailures {
  /** What the failure of one table does to the others. */
  public enum Policy {
    /** The job fails at once, as it must if it publishes all its tables together. */
    STOP,
    /** The other tables are finished first. */
    CONTINUE
  }

  private static final int MOST_MESSAGES = 10;

  private final String title;
  private final Policy policy;
  private final Map<String, EachBatchException> errors = new ConcurrentSkipListMap<>();

  public TableFailures(String title, Policy policy) {
    this.title = title;
    this.policy = policy;
  }

  /** Returns whether every table would fail alike: the server is gone, or the job was cancelled. */
  public static boolean endsAll(EachBatchException error) {
    String stopped =
        "(?s).*\\s(cancelled|interrupted|shut down)[\\s.].*|.* (cancelled|interrupted)";
    return error.kind() == Kind.UNAVAILABLE
        && (error.sqlState().orElse("").matches("08.*|57P0.")
            || String.valueOf(error.getMessage()).matches(stopped));
  }

  public Policy policy() {
    return policy;
  }

  /** Records a table's error; or throws it, if the job cannot go on without the table. */
  public void add(String table, EachBatchException error) {
    if (policy == Policy.STOP || endsAll(error)) {
      throw Errors.about(table, error);
    }
    errors.put(table, Errors.about(table, error));
  }

  /** Returns the names of the tables that have failed so far. */
  public Set<String> tables() {
    return errors.keySet();
  }

  /**
   * Throws one error for all the failed tables, if there are any. It has the kind of a failure that
   * another run would not mend, if there is one.
   *
   * @param current the number of other tables that the job has brought up to date
   */
  public void throwIfAny(int current) {
    if (errors.isEmpty()) {
      return;
    }
    List<EachBatchException> sorted =
        errors.values().stream()
            .sorted(
                Comparator.comparing(
                    error -> error.kind() == Kind.CHANGED || error.kind() == Kind.UNAVAILABLE))
            .toList();
    String messages =
        sorted.stream()
            .map(EachBatchException::getMessage)
            .distinct()
            .limit(MOST_MESSAGES)
            .collect(joining("\n"));
    String others =
        current == 1
            ? " The other table is current."
            : " The other " + current + " tables are current.";
    String summary = "The %s has failed for %s.".formatted(title, String.join(", ", tables()));
    EachBatchException all =
        Errors.reworded(sorted.get(0), messages + "\n" + summary + (current == 0 ? "" : others));
    sorted.stream().skip(1).forEach(all::addSuppressed);
    throw all;
  }
}
