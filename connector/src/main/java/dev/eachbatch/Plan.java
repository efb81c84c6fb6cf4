package dev.eachbatch;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.range.Strategy;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.ReadPlan;
import java.util.List;
import java.util.StringJoiner;
import java.util.function.BiConsumer;
import java.util.stream.Stream;

/** How a read of every row would run, and why. Print it for a summary. */
public final class Plan {
  private final AccessPath path;
  private final ReadPlan plan;
  private final Range typical;

  /**
   * The work of one Spark task.
   *
   * @param batches how many batches it reads, which is an estimate if the plan is {@link #sampled}
   * @param first the range of its first batch, for people to read
   * @param last the range of its last batch
   */
  public record Partition(int batches, String first, String last) {}

  Plan(AccessPath path, ReadPlan plan, Range typical) {
    this.typical = typical;
    this.path = path;
    this.plan = plan;
  }

  /** Returns the key, written as in ORDER BY. It is empty unless the strategy is {@code index}. */
  public String key() {
    return path.key().map(Key::toString).orElse("");
  }

  /** Returns {@code index}, {@code pages}, or {@code single} for one streamed statement. */
  public String strategy() {
    return path.strategy().toString();
  }

  /**
   * Returns whether the partitions come from a sample, so that each task finds its own batches.
   * Such a partition gives its whole range as its first and last batch. Otherwise the driver has
   * found every batch.
   */
  public boolean sampled() {
    return plan.sampledRows().isPresent();
  }

  /** Returns about how many rows one statement reads. */
  public long batchRows() {
    return plan.spec().batchRows();
  }

  /** Returns the statement that reads a typical batch, which you can pass to EXPLAIN. */
  public String sql() {
    return plan.spec().sql().query(typical, BatchSql.NO_LIMIT);
  }

  /** Returns a statement that finds a batch's end. It is empty unless the strategy is index. */
  public String walkSql() {
    BatchSql sql = plan.spec().sql().in(typical);
    return typical.inner() instanceof Range.Keys keys
        ? new WalkSql(sql.source(), requireNonNull(sql.key()))
            .find(new Range.Keys(keys.from(), RangeEnd.OPEN), batchRows())
        : "";
  }

  /** Returns the Spark tasks, in order. */
  public List<Partition> partitions() {
    return plan.partitions().stream().map(partition -> describe(partition.batches())).toList();
  }

  private Partition describe(List<Range> run) {
    int tasks = plan.partitions().size();
    long batches =
        plan.sampledRows()
            .map(rows -> rows / tasks / batchRows() + 1)
            .orElseGet(() -> run.stream().mapToLong(this::batches).sum());
    return new Partition((int) batches, run.get(0).toString(), run.get(run.size() - 1).toString());
  }

  /** Returns what is slow, unbounded or surprising about the plan, each with its remedy. */
  public List<String> advice() {
    return plan.advice();
  }

  @Override
  public String toString() {
    List<Partition> partitions = partitions();
    StringJoiner text = new StringJoiner("\n");
    BiConsumer<String, String> line =
        (label, value) -> text.add("%-11s %s".formatted(label, value));
    line.accept("table", path.target().table().name());
    line.accept("key", key().isEmpty() ? "none" : key() + " (" + keyReason() + ")");
    line.accept("strategy", strategy());
    long batches = partitions.stream().mapToLong(Partition::batches).sum();
    String size = path.strategy() == Strategy.SINGLE ? "" : " of " + batchRows() + " rows";
    line.accept("batches", (sampled() || byLeaf() ? "about " : "") + batches + size);
    line.accept("partitions", partitions.size() + origin());
    if (!walkSql().isEmpty()) {
      line.accept("walk", walkSql());
    }
    line.accept("batch", sql());
    advice().forEach(advice -> line.accept("advice", advice));
    return text.toString();
  }

  private boolean byLeaf() {
    return ranges().anyMatch(Range.InBranch.class::isInstance);
  }

  private String origin() {
    if (byLeaf()) {
      return ", over the table's %d partitions, each by its own best index"
          .formatted(path.target().table().leaves().size());
    } else if (path.strategy() != Strategy.INDEX) {
      return "";
    }
    return sampled() ? ", from a sample; each task walks its own" : ", walked on the driver";
  }

  /** Estimates a range's batches. An unwalked branch's rows are spread evenly over its ranges. */
  private long batches(Range range) {
    if (!(range instanceof Range.InBranch part) || part.walked()) {
      return 1;
    }
    long siblings =
        part.inner().equals(Range.Keys.ALL)
            ? 1
            : ranges().filter(other -> other.onlyLeaves().equals(part.onlyLeaves())).count();
    return Leaf.rows(part.branch().leaves()) / siblings / batchRows() + 1;
  }

  private Stream<Range> ranges() {
    return plan.partitions().stream().flatMap(partition -> partition.batches().stream());
  }

  private String keyReason() {
    Key key = path.key().orElseThrow();
    Table table = path.target().table();
    if (path.target().options().has(Option.KEY) || !table.stored()) {
      return "as given";
    } else if (!key.unique()) {
      return "the best index; not unique"
          + (path.target().keyMayMove() ? ", so under a snapshot" : "");
    }
    boolean primary =
        table.indexes().stream()
            .anyMatch(index -> index.primary() && index.columns().equals(key.columns()));
    return (primary ? "the primary key" : "a unique index")
        + (path.target().movesBetweenLeaves() ? "; under a snapshot" : "");
  }
}
