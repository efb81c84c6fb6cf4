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
import java.util.Optional;
import java.util.StringJoiner;
import java.util.function.BiConsumer;

/** How a read of every row would go, and why. Its {@code toString} is meant to be read. */
public final class Plan {
  private final AccessPath path;
  private final ReadPlan planned;
  private final Range typical;

  /**
   * One Spark task.
   *
   * @param batches an estimate, if the plan is {@link #sampled}
   * @param first the range of its first batch, for people to read
   * @param last that of its last
   */
  public record Partition(int batches, String first, String last) {}

  Plan(AccessPath path, ReadPlan planned, Range typical) {
    this.typical = typical;
    this.path = path;
    this.planned = planned;
  }

  /** As in ORDER BY. Empty unless the strategy is {@code index}. */
  public String key() {
    return path.key().map(Key::toString).orElse("");
  }

  /** {@code index}, {@code pages}, or {@code single} for one streamed statement. */
  public String strategy() {
    return path.strategy().toString();
  }

  /**
   * Whether the partitions come from a sample of the table, and each task walks its own. If not,
   * the driver has found every batch. The first and the last batch of a sampled partition are given
   * as its whole range.
   */
  public boolean sampled() {
    return planned.sampledRows().isPresent();
  }

  public long batchRows() {
    return planned.spec().batchRows();
  }

  /** The statement that reads a batch from the middle. */
  public String sql() {
    return planned.spec().sql().query(typical, BatchSql.NO_LIMIT);
  }

  /** A statement that finds where that batch ends. Empty unless the strategy is {@code index}. */
  public String walkSql() {
    BatchSql sql = planned.spec().sql().in(typical);
    return typical.inner() instanceof Range.Keys keys
        ? new WalkSql(sql.source(), requireNonNull(sql.key()))
            .find(new Range.Keys(keys.from(), RangeEnd.OPEN), batchRows())
        : "";
  }

  public List<Partition> partitions() {
    int tasks = planned.partitions().size();
    Optional<Integer> each =
        planned.sampledRows().map(rows -> (int) (rows / tasks / batchRows() + 1));
    return planned.partitions().stream()
        .map(partition -> partition.batches())
        .map(
            run ->
                new Partition(
                    each.orElseGet(() -> batches(run)),
                    "" + run.get(0),
                    "" + run.get(run.size() - 1)))
        .toList();
  }

  /** What is slow, unbounded or surprising about it, each with its remedy. */
  public List<String> advice() {
    return planned.advice();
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
    line.accept(
        "batches",
        (sampled() || byLeaf() ? "about " : "")
            + partitions.stream().mapToLong(Partition::batches).sum()
            + (path.strategy() == Strategy.SINGLE ? "" : " of " + batchRows() + " rows"));
    line.accept("partitions", partitions.size() + origin());
    if (!walkSql().isEmpty()) {
      line.accept("walk", walkSql());
    }
    line.accept("batch", sql());
    advice().forEach(advice -> line.accept("advice", advice));
    return text.toString();
  }

  private boolean byLeaf() {
    return planned.partitions().stream()
        .flatMap(partition -> partition.batches().stream())
        .anyMatch(Range.InBranch.class::isInstance);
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

  /** A branch that its task is yet to walk is shared evenly among the plan's ranges of it. */
  private int batches(List<Range> run) {
    long batches = 0;
    for (Range range : run) {
      batches +=
          range instanceof Range.InBranch part && !part.walked()
              ? Leaf.rows(part.branch().leaves()) / ranges(part) / batchRows() + 1
              : 1;
    }
    return (int) batches;
  }

  private long ranges(Range.InBranch part) {
    return part.inner().equals(Range.Keys.ALL)
        ? 1
        : planned.partitions().stream()
            .flatMap(partition -> partition.batches().stream())
            .filter(range -> range.onlyLeaves().equals(part.onlyLeaves()))
            .count();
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
