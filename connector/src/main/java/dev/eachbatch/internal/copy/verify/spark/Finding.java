package dev.eachbatch.internal.copy.verify.spark;

import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.TableResult.State;
import dev.eachbatch.internal.copy.selection.ChoiceMemory;
import java.util.List;

/** What a {@link Checker} has found about one table, and the size of its copy. */
public record Finding(State state, Amount size, String detail) {
  /** A finding names at most this many of the keys that differ. */
  public static final int MOST_KEYS = 5;

  public static Finding equal(Amount size) {
    return new Finding(State.EQUAL, size, "");
  }

  public static Finding changed(Amount size, String detail) {
    return new Finding(State.CHANGED, size, detail);
  }

  public static Finding damaged(Amount size, String detail) {
    return new Finding(State.DAMAGED, size, detail);
  }

  public static Finding otherColumns(Amount size) {
    return changed(size, "Its columns have changed.");
  }

  /** Judges a value that the copy's type cannot hold, which format version 1 would have rounded. */
  public static Finding misfit(Amount size, ChoiceMemory memory) {
    return memory.ofVersionOne()
        ? damaged(
            size,
            "The database has a value that the copy's type cannot hold, and an earlier eachbatch may have rounded it.")
        : changed(size, "It has a value that the copy's types cannot hold.");
  }

  /** Ends a sentence with the values of some keys, if there are any. */
  public static String seeKeys(List<String> columns, List<String> values) {
    return values.isEmpty()
        ? "."
        : "; see (%s) = (%s).".formatted(String.join(", ", columns), String.join("), (", values));
  }
}
