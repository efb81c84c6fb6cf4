package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.internal.copy.changes.DefinitionReader;
import dev.eachbatch.internal.copy.job.PageSlices;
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
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.PageRanges;
import dev.eachbatch.internal.read.Planner;
import dev.eachbatch.internal.read.ReadPlan;
import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.read.ReadSpec;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.LongFunction;

/** Where a table's chosen rows lie and how they are cut into slices, whatever their types. */
final class TableLayout {
  private final ResolvedTable resolved;
  private final CopiedColumns usualColumns;
  private final ReadSpec spec;
  private final boolean byPages;
  private final List<Leaf> leaves;
  private final Optional<ReadPlan> plan;
  private final long batchRows;

  /** Plans the table for that many Spark tasks at once. */
  TableLayout(
      Session session,
      ChosenTable chosen,
      ResolvedTable described,
      DefinitionReader definitions,
      int tasks) {
    byPages = ChosenTable.byPages(described);
    batchRows = described.batchRows();
    boolean bySize = !byPages && described.table().stored();
    long slices =
        bySize ? described.table().rows() / batchRows / PageSlices.MOST_BATCHES + 1 : tasks;
    String partitions = Long.toString(Math.min(Integer.MAX_VALUE, slices));
    resolved = described.under(described.options().with(Option.NUM_PARTITIONS, partitions));
    usualColumns = new CopiedColumns(resolved, Map.of(), Map.of(), Set.of());
    Select select = usualColumns.select();
    AccessPath path =
        byPages
            ? AccessPath.byPages(resolved)
            : AccessPath.of(resolved, List.of(), List.of(), true);
    ReadRequest request =
        new ReadRequest(path, select, resolved.columns(), BatchSql.NO_LIMIT, List.of());
    Planner planner = new Planner(session, request, tasks);
    plan = byPages ? Optional.empty() : Optional.of(planner.plan());
    spec = plan.map(ReadPlan::spec).orElseGet(() -> planner.spec(tasks));
    List<Leaf> all = byPages ? chosen.leaves(session, resolved) : List.of();
    leaves = all.stream().filter(leaf -> definitions.storage(leaf).isPresent()).toList();
  }

  ResolvedTable resolved() {
    return resolved;
  }

  CopiedColumns usualColumns() {
    return usualColumns;
  }

  ReadSpec spec() {
    return spec;
  }

  List<Leaf> leaves() {
    return leaves;
  }

  String strategy() {
    return byPages ? "pages" : resolved.strategy().toString();
  }

  List<String> advice() {
    return plan.map(ReadPlan::advice).orElse(resolved.advice());
  }

  /** Returns as many of the wanted tasks as the role's connections and the lock table allow. */
  long mostTasks(long wanted) {
    if (byPages) {
      return resolved.mostTasks(wanted, PageRanges.locks(leaves));
    }
    return resolved.mostTasks(
        wanted, resolved.byLeaf() ? Subtrees.of(resolved.table()).mostLocks() : resolved.locks());
  }

  List<Range.Pages> cut(Leaf leaf, LongFunction<Optional<Long>> earlierEnd) {
    return PageSlices.of(leaf, batchRows, earlierEnd);
  }

  List<TableSlice> slices(TableRead read) {
    List<TableSlice> slices = new ArrayList<>();
    for (Leaf leaf : leaves) {
      cut(leaf, page -> Optional.empty()).forEach(pages -> slices.add(slice(read, pages)));
    }
    List<Partition> walked = plan.map(ReadPlan::partitions).orElse(List.of());
    for (Partition ranges : walked) {
      slices.add(slice(read, ranges, resolved.table().rows() / walked.size()));
    }
    return slices;
  }

  /** A leaf was measured after the snapshot was taken, so the snapshot has no row past its end. */
  TableSlice slice(TableRead read, Range.Pages pages) {
    Leaf leaf = pages.leaf();
    long end = Math.max(pages.from(), Math.min(pages.to(), leaf.pages()));
    Range.Pages bounded = leaf.busy() ? pages : new Range.Pages(leaf, pages.from(), end);
    return slice(
        read, Partition.unwalked(bounded), (long) ((end - pages.from()) * leaf.rowsPerPage()));
  }

  private TableSlice slice(TableRead read, Partition ranges, long rows) {
    double share = (double) rows / Math.max(1, resolved.table().rows());
    return new TableSlice(read, ranges, rows, (long) (resolved.table().bytes() * share));
  }
}
