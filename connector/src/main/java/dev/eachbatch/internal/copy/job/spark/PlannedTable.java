package dev.eachbatch.internal.copy.job.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.copy.changes.DefinitionReader;
import dev.eachbatch.internal.copy.changes.DefinitionReader.Output;
import dev.eachbatch.internal.copy.changes.TableDefinition;
import dev.eachbatch.internal.copy.changes.TableFingerprint;
import dev.eachbatch.internal.copy.changes.XminTrust;
import dev.eachbatch.internal.copy.job.PageSlices;
import dev.eachbatch.internal.copy.selection.ChosenTable;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.ReadSpec;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.LongFunction;

/** One table of a job, checked and ready to be read in slices with its copy's names and types. */
public final class PlannedTable {
  private final ChosenTable chosen;
  private final TableLayout layout;
  private final DefinitionReader definitions;
  private final CopiedColumns columns;
  private final TableRead read;
  private final TableDefinition definition;

  PlannedTable(ChosenTable chosen, TableLayout layout, DefinitionReader definitions) {
    this(chosen, layout, definitions, layout.usualColumns());
  }

  private PlannedTable(
      ChosenTable chosen, TableLayout layout, DefinitionReader definitions, CopiedColumns columns) {
    this.chosen = chosen;
    this.layout = layout;
    this.definitions = definitions;
    this.columns = columns;
    ReadSpec spec = layout.spec();
    BatchSql sql = new BatchSql(spec.sql().source(), spec.sql().key(), columns.select());
    List<Field> fields = columns.mapped().stream().map(MappedColumn::field).toList();
    read = new TableRead(spec.asking(sql, spec.batchRows()), fields, true, chosen.hides());
    List<Output> outputs = new ArrayList<>();
    for (MappedColumn column : columns.mapped()) {
      String type = column.mapping().sparkType().sql();
      outputs.add(new Output(column.name(), columns.name(column.name()), type, column.select()));
    }
    definition = definitions.define(chosen, layout.resolved(), outputs);
  }

  /**
   * Returns this table with the names and types that its copy has settled on.
   *
   * @param adapted what {@link CopiedColumns#adapted} gave at the last run
   * @param earlier the type of each column of the copy, by its name there
   */
  public PlannedTable continuing(
      Map<String, String> adapted, Map<String, String> earlier, Set<String> reservedNames) {
    return with(new CopiedColumns(resolved(), adapted, earlier, reservedNames));
  }

  PlannedTable with(CopiedColumns others) {
    return new PlannedTable(chosen, layout, definitions, others);
  }

  public String name() {
    return chosen.name();
  }

  public ChosenTable chosen() {
    return chosen;
  }

  public ResolvedTable resolved() {
    return layout.resolved();
  }

  public Table described() {
    return resolved().table();
  }

  public CopiedColumns columns() {
    return columns;
  }

  /** Returns the read of all the chosen rows and columns. */
  public TableRead read() {
    return read;
  }

  /** Returns the read of only these columns, by their names in the copy. */
  public TableRead only(Set<String> names) {
    List<MappedColumn> some =
        columns.mapped().stream()
            .filter(column -> names.contains(columns.name(column.name())))
            .toList();
    BatchSql sql =
        new BatchSql(
            read.source(),
            read.spec().sql().key(),
            Select.of(some.stream().map(MappedColumn::select).toList()));
    return read.asking(sql, some.stream().map(MappedColumn::field).toList(), true);
  }

  public TableDefinition definition() {
    return definition;
  }

  /** Returns whether xmin tells which rows differ from a copy that was made at these moments. */
  public XminTrust trust(TableFingerprint earlier, List<Moment> moments) {
    return definitions.trust(definition, leaves(), earlier, moments);
  }

  /** Returns the copy's columns that a verification cannot compare, since it lacks their masks. */
  public Set<String> unchecked() {
    return chosen.unchecked().stream().map(columns::name).collect(toSet());
  }

  /** Returns the primary key by its names in the copy, or none if any of it cannot be compared. */
  public List<String> key() {
    List<String> key = described().primaryKey();
    boolean whole =
        chosen.columns().keySet().containsAll(key) && Collections.disjoint(key, chosen.unchecked());
    return whole ? key.stream().map(columns::name).toList() : List.of();
  }

  public String strategy() {
    return layout.strategy();
  }

  /** Returns the leaves that hold the chosen rows, or none if the table is not read by pages. */
  public List<Leaf> leaves() {
    return layout.leaves();
  }

  /** Identifies the file of one of {@link #leaves}, whose page numbers mean nothing in another. */
  public String storage(Leaf leaf) {
    return definitions.storage(leaf).orElseThrow();
  }

  /** Returns {@link DefinitionReader#countedDeletes} of the table. */
  public long countedDeletes() {
    return definitions.countedDeletes(leaves());
  }

  /** Returns slices that have each chosen row once. */
  public List<TableSlice> slices() {
    return layout.slices(read);
  }

  /** Cuts a leaf as {@link PageSlices#of} does. */
  public List<Range.Pages> cut(Leaf leaf, LongFunction<Optional<Long>> earlierEnd) {
    return layout.cut(leaf, earlierEnd);
  }

  public TableSlice slice(Range.Pages pages) {
    return layout.slice(read, pages);
  }
}
