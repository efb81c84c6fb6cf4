package dev.eachbatch.internal.spark.database;

import dev.eachbatch.internal.branch.Subtrees;
import dev.eachbatch.internal.choice.ChosenTable;
import dev.eachbatch.internal.choice.Stamps;
import dev.eachbatch.internal.common.Lists;
import dev.eachbatch.internal.export.PageParts;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.range.Partition;
import dev.eachbatch.internal.range.Range;
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.PageRanges;
import dev.eachbatch.internal.read.Planner;
import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.spark.pushdown.Relation;
import dev.eachbatch.internal.spark.pushdown.Relation.Attribute;
import dev.eachbatch.internal.sql.BatchSql;
import dev.eachbatch.internal.sql.Select;
import dev.eachbatch.internal.types.Field;
import java.util.List;
import java.util.Optional;
import java.util.function.LongFunction;

/** One table of a job, checked and ready to be cut into shares. */
public final class PlannedTable {
  private final ChosenTable chosen;
  private final ResolvedTable target;
  private final TableRead read;
  private final Stamps stamps;
  private final List<String> expressions;
  private final Optional<String> doubt;
  private final List<Attribute> attributes;
  private final boolean byPages;
  private final List<Leaf> leaves;
  private final List<Partition> others;
  private final List<String> advice;
  private final long locks;
  private final long tableRows;
  private final long batchRows;

  /** For that many tasks at once. */
  PlannedTable(
      Session session, ChosenTable chosen, ResolvedTable described, Stamps stamps, int tasks) {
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
    attributes = Relation.of(session, target).attributes();
    List<String> outputs = attributes.stream().map(Attribute::select).toList();
    List<Field> fields = attributes.stream().map(Attribute::field).toList();
    AccessPath path =
        byPages ? AccessPath.byPages(target) : AccessPath.of(target, List.of(), List.of(), true);
    Planner planner =
        new Planner(
            session,
            new ReadRequest(
                path, Select.of(outputs), target.columns(), BatchSql.NO_LIMIT, List.of()),
            tasks);
    Optional<Planner.Planned> planned = byPages ? Optional.empty() : Optional.of(planner.plan());
    read =
        new TableRead(
            planned.map(Planner.Planned::spec).orElseGet(() -> planner.spec(tasks)), fields, true);
    others = planned.map(Planner.Planned::partitions).orElse(List.of());
    advice = planned.map(Planner.Planned::advice).orElse(target.advice());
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
    doubt = stamps.doubt(target, expressions);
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

  public List<Attribute> attributes() {
    return attributes;
  }

  /** All the user's SQL that is evaluated on its rows. */
  public List<String> expressions() {
    return expressions;
  }

  public Stamps stamps() {
    return stamps;
  }

  /** Its primary key, if all of that is kept. */
  public List<String> key() {
    List<String> key = target.table().primaryKey();
    return chosen.columns().keySet().containsAll(key) ? key : List.of();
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

  /** Each warning once. */
  public static List<String> advice(List<PlannedTable> tables) {
    return tables.stream().flatMap(table -> table.advice.stream()).distinct().toList();
  }

  /** No more than the role's connections and the server's lock table allow. */
  long mostTasks(long wanted) {
    return target.mostTasks(wanted, locks);
  }

  /** All its rows. */
  public List<Share> shares() {
    return Lists.concat(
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
  public Share share(Range.Pages pages) {
    Leaf leaf = pages.leaf();
    long end = Math.max(pages.from(), Math.min(pages.to(), leaf.pages()));
    return share(
        Partition.unwalked(leaf.busy() ? pages : new Range.Pages(leaf, pages.from(), end)),
        (long) ((end - pages.from()) * leaf.rowsPerPage()));
  }

  private Share share(Partition ranges, long rows) {
    return new Share(
        read,
        ranges,
        rows,
        (long) ((double) target.table().bytes() * rows / Math.max(1, tableRows)));
  }
}
