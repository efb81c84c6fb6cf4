package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.internal.copy.job.RunLock;
import dev.eachbatch.internal.copy.job.TableResult;
import dev.eachbatch.internal.copy.selection.ChosenTable;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.copy.selection.StoredChoices.CopyKind;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Where a {@link CopyJob} keeps its copy: a folder of Parquet files, or a namespace of lake tables.
 * The job calls the methods in this order. Only {@link #lock} and {@link #write} change any data.
 */
public interface Target<T extends TableCopy> {
  CopyKind kind();

  /** Returns all the choices that the target has stored for this database. */
  List<StoredChoices> remembered();

  /** Returns the stored choices that a run of these tables must agree with. */
  List<StoredChoices> storedChoices(Set<String> tables);

  /**
   * Is told of all the chosen tables before each write, and returns the results of those that it
   * can prove unchanged without a plan, by name. It keeps those as they are, and is given only the
   * others from here on.
   */
  default Map<String, TableResult> keep(List<ChosenTable> tables) {
    return Map.of();
  }

  /** Pairs each table with its copy. One that cannot be copied goes to the job's failures. */
  List<T> pair(List<PlannedTable> tables);

  /** Refuses a table that this run must not write, or warns of what it will do. */
  default void check(T table) {}

  /** Returns whether the target has no table of this database yet. */
  boolean isEmpty();

  /** Takes {@link JobContext#lock} on the copies of these tables, or fails. */
  RunLock lock(List<T> tables);

  /**
   * Brings the copies to the job's moment, and returns the result of each that has not failed.
   *
   * @param choices what the copy is to remember of this run
   * @param replaced whether replaceChoices has overruled the stored choices
   */
  Map<T, TableResult> write(List<T> tables, StoredChoices choices, boolean replaced, RunLock lock);

  /** Returns a result for each copy that a run of these tables removes. */
  List<TableResult> removed(List<T> tables);
}
