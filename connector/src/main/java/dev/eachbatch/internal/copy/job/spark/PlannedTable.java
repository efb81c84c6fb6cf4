package dev.eachbatch.internal.copy.job.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.copy.changes.TableFingerprints;
import dev.eachbatch.internal.copy.parquet.PageParts;
import dev.eachbatch.internal.copy.selection.ChosenTable;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.PageRanges;
import dev.eachbatch.internal.read.Planner;
import dev.eachbatch.internal.read.ReadPlan;
import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.LongFunction;
import org.apache.commons.collections4.ListUtils;

/** One table of a job, checked and ready to be cut into shares. */
public final class PlannedTable {
  private final ChosenTable chosen;
  private final ResolvedTable target;
  private final TableRead read;
  private final TableFingerprints stamps;
  private final List<String> expressions;
  private final Optional<String> doubt;
  private final CopiedColumns columns;
  private final List<String> filters;
  private final boolean byPages;
  private final List<Leaf> leaves;
  private final List<Partition> others;
  private final List<String> advice;
  private final long locks;
  private final long tableRows;
  private final long batchRows;

  /** For that many tasks at once. */
  PlannedTable(
      Session session,
      ChosenTable chosen,
      ResolvedTable described,
      TableFingerprints stamps,
      int tasks) {
    this.chosen = chosen;
    this.stamps = stamps;
    byPages = ChosenTable.byPages(described);
    tableRows = described.table().rows();
    batchRows = described.batchRows();
    long parts =
        described.table().stored() ? tableRows / batchRows / PageParts.MOST_BATCHES + 1 : tasks;
    target =
        described.under(
            described
                .options()
                .with(
                    Option.NUM_PARTITIONS,
                    Long.toString(Math.min(Integer.MAX_VALUE, byPages ? tasks : parts))));
    columns = new CopiedColumns(target, Map.of(), Map.of());
    List<MappedColumn> attributes = columns.attributes();
    List<String> outputs = attributes.stream().map(MappedColumn::select).toList();
    List<Field> fields = attributes.stream().map(MappedColumn::field).toList();
    AccessPath path =
        byPages ? AccessPath.byPages(target) : AccessPath.of(target, List.of(), List.of(), true);
    Planner planner =
        new Planner(
            session,
            new ReadRequest(
                path, Select.of(outputs), target.columns(), BatchSql.NO_LIMIT, List.of()),
            tasks);
    Optional<ReadPlan> planned = byPages ? Optional.empty() : Optional.of(planner.plan());
    read =
        new TableRead(
            planned.map(ReadPlan::spec).orElseGet(() -> planner.spec(tasks)),
            fields,
            true,
            chosen.hides(session.options()));
    others = planned.map(ReadPlan::partitions).orElse(List.of());
    advice = planned.map(ReadPlan::advice).orElse(target.advice());
    leaves =
        byPages
            ? chosen.leaves(session, target).stream()
                .filter(leaf -> stamps.storage(leaf).isPresent())
                .toList()
            : List.of();
    locks =
        byPages
            ? PageRanges.locks(leaves)
            : target.byLeaf() ? Subtrees.of(target.table()).mostLocks() : target.locks();
    expressions = chosen.expressions(session.options());
    filters = chosen.filters(session.options());
    doubt = stamps.doubt(target, expressions);
  }

  private PlannedTable(PlannedTable same, CopiedColumns columns) {
    this.columns = columns;
    BatchSql sql = same.read.spec().sql();
    read =
        same.read.asking(
            new BatchSql(
                sql.source(),
                sql.key(),
                Select.of(columns.attributes().stream().map(MappedColumn::select).toList())),
            columns.attributes().stream().map(MappedColumn::field).toList(),
            true);
    chosen = same.chosen;
    target = same.target;
    stamps = same.stamps;
    expressions = same.expressions;
    filters = same.filters;
    doubt = same.doubt;
    byPages = same.byPages;
    leaves = same.leaves;
    others = same.others;
    advice = same.advice;
    locks = same.locks;
    tableRows = same.tableRows;
    batchRows = same.batchRows;
  }

  /**
   * The same table, with the names and types that its copy has settled on.
   *
   * @param adapted what {@link CopiedColumns#adapted} gave at the last run
   * @param earlier the type of each column of the copy, by its name there
   */
  public PlannedTable continuing(Map<String, String> adapted, Map<String, String> earlier) {
    return with(new CopiedColumns(target, adapted, earlier));
  }

  PlannedTable with(CopiedColumns others) {
    return new PlannedTable(this, others);
  }

  public CopiedColumns columns() {
    return columns;
  }

  /** Those of the expressions that choose its rows. */
  public List<String> filters() {
    return filters;
  }

  /**
   * The columns of the copy that a verification cannot compare, since it was not given their masks.
   */
  public Set<String> unchecked() {
    return chosen.unchecked().stream().map(columns::name).collect(toSet());
  }

  /** A sentence that says so; or empty. */
  public String uncheckedRemark() {
    return unchecked().isEmpty()
        ? ""
        : "Not compared, since verify was not given the mask: "
            + String.join(", ", chosen.unchecked())
            + ".";
  }

  public String name() {
    return chosen.name();
  }

  public ChosenTable chosen() {
    return chosen;
  }

  public ResolvedTable target() {
    return target;
  }

  /** Of all its rows and kept columns. */
  public TableRead read() {
    return read;
  }

  public List<MappedColumn> attributes() {
    return columns.attributes();
  }

  /** All the user's SQL that is evaluated on its rows. */
  public List<String> expressions() {
    return expressions;
  }

  public TableFingerprints stamps() {
    return stamps;
  }

  /** Its primary key by the names in the copy, if all of that is kept and can be compared. */
  public List<String> key() {
    List<String> key = target.table().primaryKey();
    return chosen.columns().keySet().containsAll(key)
            && Collections.disjoint(key, chosen.unchecked())
        ? key.stream().map(columns::name).toList()
        : List.of();
  }

  public String strategy() {
    return byPages ? "pages" : target.strategy().toString();
  }

  /** Why its rows may change with no trace in them, if they may. */
  public Optional<String> doubt() {
    return doubt;
  }

  /** Those that hold its rows, if it is read by pages. */
  public List<Leaf> leaves() {
    return leaves;
  }

  /** The note of a verification that has left some columns out, if it has. */
  public static List<String> uncheckedNote(List<PlannedTable> tables) {
    return tables.stream().allMatch(table -> table.unchecked().isEmpty())
        ? List.of()
        : List.of(
            "Masked columns were not compared. To compare them too, give verify the copy's masks.");
  }

  /** Each warning once. */
  public static List<String> advice(List<PlannedTable> tables) {
    return tables.stream().flatMap(table -> table.advice.stream()).distinct().toList();
  }

  /** No more than the role's connections and the server's lock table allow. */
  long mostTasks(long wanted) {
    return target.mostTasks(wanted, locks);
  }

  /** All its rows. */
  public List<TableSlice> shares() {
    return ListUtils.union(
        leaves.stream()
            .flatMap(leaf -> cut(leaf, page -> Optional.empty()).stream())
            .map(this::share)
            .toList(),
        others.stream().map(ranges -> share(ranges, tableRows / others.size())).toList());
  }

  /** Into shares, where an earlier one that began at a page has ended if there was one. */
  public List<Range.Pages> cut(Leaf leaf, LongFunction<Optional<Long>> earlierEnd) {
    return PageParts.of(leaf, batchRows, earlierEnd);
  }

  /** The leaf was measured after the snapshot was taken, so that shows no row past its end. */
  public TableSlice share(Range.Pages pages) {
    Leaf leaf = pages.leaf();
    long end = Math.max(pages.from(), Math.min(pages.to(), leaf.pages()));
    return share(
        Partition.unwalked(leaf.busy() ? pages : new Range.Pages(leaf, pages.from(), end)),
        (long) ((end - pages.from()) * leaf.rowsPerPage()));
  }

  private TableSlice share(Partition ranges, long rows) {
    return new TableSlice(
        read,
        ranges,
        rows,
        (long) ((double) target.table().bytes() * rows / Math.max(1, tableRows)));
  }
}
