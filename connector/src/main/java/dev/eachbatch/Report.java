package dev.eachbatch;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.copy.job.spark.Outcome;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** What a job on a database has done or found. It prints as a table. */
public final class Report {
  /** What has become of a table. */
  public enum State {
    /** An export has changed its files, or a sync has created its copy. */
    WRITTEN,
    /** Its copy has kept all its files. */
    UNCHANGED,
    /** It is gone, or replaceChoices has left it out, so an export deletes its files. */
    REMOVED,
    /** A dry run has checked it. */
    PLANNED,
    /** Its copy has the rows that the database has. */
    EQUAL,
    /** Its copy is sound, and the database has changed since. */
    CHANGED,
    /** Its copy is not what was written, or should have been. */
    DAMAGED,
    /** A sync has brought its changes into its copy. */
    MERGED,
    /** A sync has replaced all the rows of its copy. The detail says why. */
    RELOADED
  }

  /** One table. In a dry run, its rows and bytes are estimates of what the server holds. */
  public static final class Table {
    private final Outcome.Table table;

    private Table(Outcome.Table table) {
      this.table = table;
    }

    /** With its schema, as in SQL. */
    public String name() {
      return table.name();
    }

    public State state() {
      return State.valueOf(table.state());
    }

    /** {@code pages}, {@code index} or {@code single}. */
    public String strategy() {
      return table.strategy();
    }

    /** In the copy. */
    public long rows() {
      return table.all().rows();
    }

    public long parts() {
      return table.all().parts();
    }

    /** Of its files in an export. */
    public long bytes() {
      return table.all().bytes();
    }

    /** Those that this run has written. */
    public long movedRows() {
      return table.moved().rows();
    }

    public long movedParts() {
      return table.moved().parts();
    }

    public long movedBytes() {
      return table.moved().bytes();
    }

    /**
     * Those that this run has taken out of the copy. Without a primary key, an updated row counts
     * too.
     */
    public long deletedRows() {
      return table.deletedRows();
    }

    /** Which parts and keys differ, or why all rows were read; or empty. */
    public String detail() {
      return table.detail();
    }

    @Override
    public String toString() {
      return (name() + " " + state() + " " + detail()).strip();
    }
  }

  private final Outcome outcome;

  Report(Outcome outcome) {
    this.outcome = outcome;
  }

  /**
   * False if the copy is damaged or not complete. A database that has changed since is no fault.
   */
  public boolean ok() {
    return outcome.ok();
  }

  /**
   * Whether a verification has found each table {@link State#EQUAL}. Ask this, and not {@link #ok},
   * before you delete the source.
   */
  public boolean equal() {
    return ok()
        && !tables().isEmpty()
        && tables().stream().allMatch(table -> table.state() == State.EQUAL);
  }

  public List<Table> tables() {
    return outcome.tables().stream().map(Table::new).toList();
  }

  /** Warnings, each with its remedy. */
  public List<String> notes() {
    return outcome.notes();
  }

  @Override
  public String toString() {
    Set<State> states = tables().stream().map(Table::state).collect(toSet());
    Map<String, Function<Table, String>> columns = new LinkedHashMap<>();
    columns.put("table", Table::name);
    columns.put("state", table -> table.state().name().toLowerCase(Locale.ROOT));
    columns.put("rows", table -> number(table.rows()));
    if (tables().stream().anyMatch(table -> table.parts() > 0)) {
      columns.put("size", table -> size(table.bytes()));
      columns.put("parts", table -> number(table.parts()));
    }
    if (states.contains(State.PLANNED)) {
      columns.put("strategy", Table::strategy);
    } else if (!Set.of(State.EQUAL, State.CHANGED, State.DAMAGED).containsAll(states)) {
      columns.put("rows moved", table -> number(table.movedRows()));
    }
    if (states.contains(State.MERGED)
        || tables().stream().anyMatch(table -> table.deletedRows() > 0)) {
      columns.put("rows deleted", table -> number(table.deletedRows()));
    }
    List<List<String>> lines = new ArrayList<>(List.of(List.copyOf(columns.keySet())));
    tables()
        .forEach(
            table -> lines.add(columns.values().stream().map(cell -> cell.apply(table)).toList()));
    int[] widths =
        IntStream.range(0, columns.size())
            .map(i -> lines.stream().mapToInt(line -> line.get(i).length()).max().orElseThrow())
            .toArray();
    String form =
        IntStream.range(0, columns.size())
            .mapToObj(i -> (i < 2 ? "%-" : "%") + widths[i] + "s")
            .collect(joining("  "));
    return Stream.of(
            lines.stream()
                .filter(line -> lines.size() > 1)
                .map(line -> String.format(form, line.toArray()).stripTrailing()),
            tables().stream()
                .filter(table -> !table.detail().isEmpty())
                .map(table -> table.name() + ": " + table.detail()),
            notes().stream())
        .flatMap(each -> each)
        .collect(joining("\n"));
  }

  private static String number(long value) {
    return String.format(Locale.ROOT, "%,d", value);
  }

  private static String size(long bytes) {
    int power = bytes < 1 << 20 ? 1 : Math.min(4, (63 - Long.numberOfLeadingZeros(bytes)) / 10);
    return String.format(
        Locale.ROOT,
        power == 1 ? "%.0f %siB" : "%.1f %siB",
        Math.ceil(10.0 * bytes / (1L << (10 * power))) / 10,
        " KMGT".charAt(power));
  }
}
