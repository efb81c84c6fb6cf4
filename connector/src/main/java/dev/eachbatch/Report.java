package dev.eachbatch;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.copy.job.Outcome;
import dev.eachbatch.internal.copy.job.TableResult;
import java.time.Duration;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** What an export, a sync or a verification has done or found. It prints as a table. */
public final class Report {
  /** What has happened to a table, or was found about it. */
  public enum State {
    /** An export has changed the table's files, or a sync has created its copy. */
    WRITTEN,
    /** The table's copy has kept all its files. */
    UNCHANGED,
    /** An export deletes the table's files, since it is gone or replaceChoices has left it out. */
    REMOVED,
    /** A dry run has checked the table. */
    PLANNED,
    /** The table's copy has the rows that the database has. */
    EQUAL,
    /** The table's copy is sound, and the database has changed since. */
    CHANGED,
    /** The table's copy is not what was written, or should have been. */
    DAMAGED,
    /** A sync has merged the table's changes into its copy. */
    MERGED,
    /** A sync has replaced all the rows of the table's copy. The detail says why. */
    RELOADED
  }

  /** The result for one table. In a dry run, rows and bytes estimate what the server holds. */
  public static final class Table {
    private final TableResult table;

    private Table(TableResult table) {
      this.table = table;
    }

    /** Returns the table's name with its schema, quoted as in SQL. */
    public String name() {
      return table.name();
    }

    public State state() {
      return State.valueOf(table.state().name());
    }

    /** Returns how the table is read: {@code pages}, {@code index} or {@code single}. */
    public String strategy() {
      return table.strategy();
    }

    /** Returns the number of rows in the copy. */
    public long rows() {
      return table.all().rows();
    }

    public long parts() {
      return table.all().parts();
    }

    /** Returns the size of the table's files in an export. */
    public long bytes() {
      return table.all().bytes();
    }

    /** Returns the number of rows that this run has written. */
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
     * Returns the number of rows that this run has taken out of the copy. In a table with no
     * primary key, an updated row counts too.
     */
    public long deletedRows() {
      return table.deletedRows();
    }

    /**
     * Returns the synced table's Iceberg snapshot id or Delta version, for {@link
     * EachBatch#changes}; else 0.
     */
    public long version() {
      return table.version();
    }

    /** Returns how long the job has worked on this table. Tables are worked on side by side. */
    public Duration time() {
      return table.time();
    }

    /** Says which parts and keys differ, or why all rows were read. It may be empty. */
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

  /** Returns false if the copy is damaged or incomplete, but not if the database has changed. */
  public boolean ok() {
    return outcome.ok();
  }

  /**
   * Returns whether a verification has found each table {@link State#EQUAL}, and has compared each
   * masked column. Check this, and not {@link #ok}, before you delete what you have copied.
   */
  public boolean equal() {
    return outcome.equal();
  }

  /** Returns the moment of the database that the copy now shows, or that it was compared with. */
  public Instant moment() {
    return OffsetDateTime.parse(outcome.moment().time()).toInstant();
  }

  public List<Table> tables() {
    return outcome.tables().stream().map(Table::new).toList();
  }

  /** Returns the run's warnings, each with its remedy. */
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
