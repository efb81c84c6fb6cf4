package dev.eachbatch.internal.copy.verify.spark;

import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import java.util.List;
import java.util.Map;

/** Compares the tables of one kind of copy with the database, for {@link VerifyJob}. */
public interface Checker {
  /**
   * One table that a copy holds.
   *
   * @param name the qualified name of its source
   * @param location the name of its folder or its lake table
   */
  record StoredTable(String name, String location) {}

  /** Returns the copy's tables, grouped by the choices that they were made with. */
  Map<StoredChoices, List<StoredTable>> tables();

  /**
   * Compares the tables that the database still has, and marks damage for the next run to repair.
   * It may check the other tables for damage too.
   */
  Map<StoredTable, Finding> compare(Map<StoredTable, PlannedTable> present);
}
