package dev.eachbatch.internal.copy.selection;

import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * What a copy's choices came to at its last run, by the identity of each table and column. With it,
 * the next run follows them through a migration. The JSON names are a released format.
 *
 * @param excluded the tables and partitions that a pattern excluded, as {@link OidRanges}
 * @param leftOut likewise those that no pattern included
 * @param tables those that were copied
 */
public record Memory(List<Long> excluded, List<Long> leftOut, List<Table> tables) {
  public static final Memory NONE = new Memory(List.of(), List.of(), List.of());

  /**
   * One copied table.
   *
   * @param oid 0 in a copy of version 1, of which only the name and the columns are known
   * @param partitions as {@link OidRanges}, if something of it is hidden
   * @param conditions those that its rows meet
   * @param policed whether row-level security applied to it
   * @param viewer a digest of the login and its settings, if they decide which rows it has; else
   *     empty
   * @param tested the number of each column that the conditions name
   * @param hidden its masked and dropped columns
   * @param columns all that it has, in their order, if something of it is hidden
   */
  public record Table(
      String name,
      long oid,
      List<Long> partitions,
      List<String> conditions,
      boolean policed,
      String viewer,
      Map<String, Long> tested,
      List<Column> hidden,
      List<String> columns) {
    public static Table ofVersionOne(String name, List<String> columns) {
      return new Table(name, 0, List.of(), List.of(), false, "", Map.of(), List.of(), columns);
    }

    boolean hides() {
      return !conditions.isEmpty() || policed || !hidden.isEmpty();
    }

    Optional<Column> hidden(String column) {
      return hidden.stream().filter(each -> each.name.equals(column)).findFirst();
    }
  }

  /**
   * A hidden column.
   *
   * @param number its attnum
   * @param mask the digest of its mask; or empty, if it is dropped
   */
  public record Column(String name, long number, String mask) {}

  /** Whether a release that stored no identities has made the copy. That one rounded numbers. */
  public boolean ofVersionOne() {
    return tables.stream().anyMatch(table -> table.oid == 0);
  }

  public Memory with(List<Table> others) {
    return new Memory(excluded, leftOut, others);
  }
}
