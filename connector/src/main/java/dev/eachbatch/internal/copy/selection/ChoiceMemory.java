package dev.eachbatch.internal.copy.selection;

import com.fasterxml.jackson.annotation.JsonSetter;
import com.fasterxml.jackson.annotation.Nulls;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * The tables and columns that a copy's choices resolved to at its last run, by oid and attnum. The
 * next run follows them through renames, ATTACH and DETACH. The JSON names are a stored format.
 *
 * @param excluded the tables and partitions that a pattern excluded, as {@link OidRanges}
 * @param leftOut the tables that no pattern included, as {@link OidRanges}
 * @param tables the tables that were copied
 */
public record ChoiceMemory(List<Long> excluded, List<Long> leftOut, List<RememberedTable> tables) {
  public static final ChoiceMemory NONE = new ChoiceMemory(List.of(), List.of(), List.of());

  /**
   * One copied table.
   *
   * @param oid 0 in a copy of version 1, which stored only names
   * @param partitions its partitions as {@link OidRanges}, if anything of it is hidden
   * @param conditions the conditions that its copied rows meet
   * @param policed whether row-level security applied to it
   * @param viewer a digest of the login and its settings if they decide its rows, and else empty
   * @param tested the attnum of each column that the conditions name
   * @param hidden its masked and dropped columns
   * @param columns all its columns in order, if anything of it is hidden
   */
  public record RememberedTable(
      String name,
      long oid,
      List<Long> partitions,
      List<String> conditions,
      boolean policed,
      String viewer,
      Map<String, Long> tested,
      List<HiddenColumn> hidden,
      List<String> columns) {
    public static RememberedTable byName(String name, List<String> columns) {
      return new RememberedTable(
          name, 0, List.of(), List.of(), false, "", Map.of(), List.of(), columns);
    }

    boolean ofVersionOne() {
      return oid == 0;
    }

    boolean hides() {
      return !conditions.isEmpty() || policed || !hidden.isEmpty();
    }

    Optional<HiddenColumn> hidden(String column) {
      return hidden.stream().filter(each -> each.name.equals(column)).findFirst();
    }
  }

  /**
   * A masked or dropped column.
   *
   * @param number its attnum
   * @param mask the digest of its mask, or empty if it is dropped
   * @param chosenAs the name by which the choices know it, which is an earlier one after a rename
   */
  public record HiddenColumn(
      String name, long number, String mask, @JsonSetter(nulls = Nulls.AS_EMPTY) String chosenAs) {
    public HiddenColumn {
      chosenAs = chosenAs.isEmpty() ? name : chosenAs;
    }

    boolean dropped() {
      return mask.isEmpty();
    }

    /** Returns whether this shows nothing of the column that the earlier choice did not. */
    boolean hidesAllOf(HiddenColumn earlier) {
      return dropped() || mask.equals(MaskDigest.BLANK) || mask.equals(earlier.mask);
    }
  }

  /** Returns whether the copy has format version 1, which stored no oids and rounded numbers. */
  public boolean ofVersionOne() {
    return tables.stream().anyMatch(RememberedTable::ofVersionOne);
  }

  public ChoiceMemory with(List<RememberedTable> others) {
    return new ChoiceMemory(excluded, leftOut, others);
  }
}
