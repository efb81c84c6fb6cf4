package dev.eachbatch.internal.copy.job.spark;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.copy.parquet.Part;
import java.util.List;
import java.util.stream.Stream;

/** What a job on a database has done or found. {@code Report} has the meaning of each field. */
public record Outcome(boolean ok, List<Table> tables, List<String> notes) {
  /** The detail of a table that a copy does not have yet. */
  public static final String NEW = "It is new.";

  /** The note on a table that a later run adds to a copy, since the same patterns match it. */
  public static String newTable(String name) {
    return name + " is new to the copy. Exclude it if it should not be there.";
  }

  /** Rows, parts and bytes. */
  public record Amount(long rows, long parts, long bytes) {
    public static final Amount NONE = new Amount(0, 0, 0);

    public static Amount of(List<Part> parts) {
      return new Amount(
          parts.stream().mapToLong(Part::rows).sum(),
          parts.size(),
          parts.stream().mapToLong(Part::bytes).sum());
    }

    /** An estimate of what the server holds. */
    public static Amount ofShares(List<TableSlice> shares) {
      return new Amount(
          shares.stream().mapToLong(TableSlice::rows).sum(),
          shares.size(),
          shares.stream().mapToLong(TableSlice::bytes).sum());
    }
  }

  public record Table(
      String name,
      String state,
      String strategy,
      Amount all,
      Amount moved,
      long deletedRows,
      String detail) {
    public Table(
        String name, String state, String strategy, Amount all, Amount moved, String detail) {
      this(name, state, strategy, all, moved, 0, detail);
    }

    /** The same, with these sentences at the end of its detail. */
    public Table saying(List<String> more) {
      return new Table(
          name,
          state,
          strategy,
          all,
          moved,
          deletedRows,
          Stream.concat(Stream.of(detail), more.stream())
              .filter(text -> !text.isEmpty())
              .collect(joining(" ")));
    }
  }

  /** Is told how many rows have been read, and what share of the work is done. */
  public interface Listener {
    void progress(long rows, double share);
  }
}
