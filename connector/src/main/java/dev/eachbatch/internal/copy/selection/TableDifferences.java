package dev.eachbatch.internal.copy.selection;

import static java.util.stream.Collectors.toSet;

import com.google.errorprone.annotations.FormatMethod;
import dev.eachbatch.internal.copy.selection.ChoiceMemory.HiddenColumn;
import dev.eachbatch.internal.copy.selection.ChoiceMemory.RememberedTable;
import dev.eachbatch.internal.copy.selection.StoredChoices.CopyKind;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/**
 * Collects the ways in which one table of a run would show or erase more than the tables whose name
 * or rows it has taken over. An {@code origin} is the words that name such a table in a sentence.
 */
final class TableDifferences {
  private final RememberedTable wanted;
  private final String table;
  private final Map<String, Long> numbers;
  private final CopyKind kind;
  private final Set<String> sentences = new LinkedHashSet<>();

  /** The numbers are the attnum of each of the table's columns, in their order. */
  TableDifferences(RememberedTable wanted, Map<String, Long> numbers, CopyKind kind) {
    this.wanted = wanted;
    this.table = wanted.name();
    this.numbers = numbers;
    this.kind = kind;
  }

  Set<String> sentences() {
    return sentences;
  }

  @FormatMethod
  void add(String format, Object... values) {
    sentences.add(format.formatted(values));
  }

  /**
   * Holds the table to all that was hidden of an earlier one.
   *
   * @param whole whether it stands for all of the earlier table, and not just has some of its rows
   */
  void follow(RememberedTable earlier, boolean whole) {
    String origin = earlier.name().equals(table) ? "" : " in " + earlier.name();
    compareRows(earlier, whole, origin);
    compareColumns(earlier, origin);
    if (earlier.oid() == wanted.oid()) {
      compareNumbers(earlier);
    } else if (!earlier.hidden().isEmpty()) {
      compareNames(earlier, whole ? "the table was replaced" : "it has rows of " + earlier.name());
    }
  }

  /** One condition fewer would show rows. One more would erase rows, if the copy has the table. */
  void compareRows(RememberedTable earlier, boolean inCopy, String origin) {
    Set<List<String>> then = earlier.conditions().stream().map(MaskDigest::words).collect(toSet());
    Set<List<String>> given = wanted.conditions().stream().map(MaskDigest::words).collect(toSet());
    if (inCopy ? !given.equals(then) : !given.containsAll(then)) {
      add("%s had %s%s, and would have %s.", table, where(earlier), origin, where(wanted));
    }
    if (earlier.policed() && !wanted.policed()) {
      add("%s was under row-level security%s, and would have all its rows.", table, origin);
    } else if (inCopy && !earlier.policed() && wanted.policed()) {
      add("%s had all its rows, and row-level security now hides some from this role.", table);
    } else if (!earlier.viewer().isEmpty()
        && !wanted.viewer().isEmpty()
        && !earlier.viewer().equals(wanted.viewer())) {
      add(
          "Which rows %s has depends on the role and its settings, and this run has others.",
          table);
    }
  }

  /** Checks that each column that was hidden still is, under its name and under its attnum. */
  void compareColumns(RememberedTable earlier, String origin) {
    for (HiddenColumn hidden : earlier.hidden()) {
      for (Map.Entry<String, Long> column : numbers.entrySet()) {
        boolean sameNumber = earlier.oid() == wanted.oid() && column.getValue() == hidden.number();
        if (sameNumber || column.getKey().equals(hidden.name())) {
          compareColumn(hidden, column.getKey(), origin);
        }
      }
    }
  }

  /** Where attnums say nothing, a hidden column may have taken a new name, or another's. */
  void compareNames(RememberedTable earlier, String why) {
    refuseNewColumns(earlier, why);
    List<String> order = numbers.keySet().stream().filter(earlier.columns()::contains).toList();
    List<String> then = earlier.columns().stream().filter(order::contains).toList();
    // Two columns that have swapped names leave a shown one in the place of a hidden one.
    for (int i = 0; i < order.size() && earlier.name().equals(table); i++) {
      if (shown(order.get(i)) && !shown(then.get(i))) {
        add(
            "Column \"%s\" of %s is in the place of \"%s\", and may hold what was hidden, since %s.",
            order.get(i), table, then.get(i), why);
      }
    }
  }

  /**
   * A column that the choices know by a new name may have any mask, since the SQL of the earlier
   * one has its old name.
   */
  private void compareColumn(HiddenColumn earlier, String name, String origin) {
    boolean renamed = !name.equals(earlier.name());
    String how =
        (earlier.dropped() ? "dropped" : "masked")
            + (renamed ? " as \"" + earlier.name() + "\"" : "");
    String was = "Column \"%s\" of %s was %s%s".formatted(name, table, how, origin);
    Optional<HiddenColumn> now = wanted.hidden(name);
    if (now.isEmpty()) {
      add("%s, and would be shown.", was);
    } else if (now.get().hidesAllOf(earlier)) {
      return;
    } else if (earlier.dropped()) {
      add("%s, and would only be masked.", was);
    } else if (kind != CopyKind.EMPTY_FOLDER && now.get().chosenAs().equals(earlier.chosenAs())) {
      add("%s, and would have another mask.", was);
    }
  }

  /** Follows the columns of a table that has kept its oid, by their attnums. */
  private void compareNumbers(RememberedTable earlier) {
    earlier.hidden().stream()
        .filter(column -> !numbers.containsValue(column.number()))
        .findFirst()
        .ifPresent(
            gone ->
                refuseNewColumns(earlier, "the hidden column \"" + gone.name() + "\" was dropped"));
    for (Map.Entry<String, Long> tested : earlier.tested().entrySet()) {
      Long now = numbers.get(tested.getKey());
      if (now != null
          && !now.equals(tested.getValue())
          && numbers.containsValue(tested.getValue())) {
        add(
            "The where of %s tests \"%s\", which is now the name of another column.",
            table, tested.getKey());
      }
    }
  }

  private void refuseNewColumns(RememberedTable earlier, String why) {
    for (String name : numbers.keySet()) {
      if (shown(name) && !earlier.columns().contains(name)) {
        add(
            "Column \"%s\" of %s is new, and may hold what was hidden, since %s.",
            name, table, why);
      }
    }
  }

  private boolean shown(String column) {
    return wanted.hidden(column).isEmpty();
  }

  private static String where(RememberedTable table) {
    return table.conditions().isEmpty()
        ? "no where"
        : "the where (" + String.join(") AND (", table.conditions()) + ")";
  }
}
