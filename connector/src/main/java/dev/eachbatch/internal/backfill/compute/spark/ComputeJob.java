package dev.eachbatch.internal.backfill.compute.spark;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.backfill.BackfillSpec;
import dev.eachbatch.internal.backfill.Rounds;
import dev.eachbatch.internal.backfill.compute.ComputeSql;
import dev.eachbatch.internal.backfill.compute.RoundSizer;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Parallel;
import dev.eachbatch.internal.spark.compat.Cancellation;
import dev.eachbatch.internal.spark.compat.Rows;
import java.time.Duration;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.jspecify.annotations.Nullable;

/**
 * Runs the jobs of a computed backfill on the driver. In each round, some partitions read at once,
 * one call of the function computes all their rows in Spark, and the partitions write at once.
 */
final class ComputeJob {
  /** A partition that is at work. */
  private record Active(Rounds rounds, ComputedPartition rows) {}

  private final SparkSession spark;
  private final String name;
  private final ComputedColumns columns;
  private final Function<Dataset<Row>, Dataset<Row>> function;

  /** The last partitions whose write was cut short, by their number. */
  private final Map<Integer, ComputedPartition> unwritten = new LinkedHashMap<>();

  private final RoundSizer size = new RoundSizer();
  private volatile BooleanSupplier cancelled = () -> false;

  ComputeJob(
      SparkSession spark,
      String name,
      ComputedColumns columns,
      Function<Dataset<Row>, Dataset<Row>> function) {
    this.spark = spark;
    this.name = name;
    this.columns = columns;
    this.function = function;
  }

  void run(BackfillSpec spec) {
    // As for any backfill, no more batches run at once than Spark has room for tasks.
    long tasks = Math.min(spec.rate().tasks(), spark.sparkContext().defaultParallelism());

    Map<Integer, Active> active = new ConcurrentHashMap<>();
    for (int next = 0; next < spec.size() || !active.isEmpty(); ) {
      for (; next < spec.size() && active.size() < tasks; next++) {
        ComputedPartition rows = unwritten.remove(spec.partition(next));
        active.put(
            spec.partition(next),
            new Active(
                new Rounds(
                    spec,
                    next,
                    spark.sparkContext().applicationId(),
                    () -> cancelled.getAsBoolean()),
                rows == null ? new ComputedPartition(columns, (ComputeSql) spec.work()) : rows));
      }
      round(active, tasks);
    }
  }

  private void round(Map<Integer, Active> active, long tasks) {
    long began = System.nanoTime();
    int sharing = active.size();
    Consumer<Map.Entry<Integer, Active>> stop =
        ended -> {
          if (ended.getValue().rows.cutShort()) {
            unwritten.put(ended.getKey(), ended.getValue().rows);
          }
          while (unwritten.size() > tasks) {
            unwritten.remove(unwritten.keySet().iterator().next());
          }
        };
    atOnce(
            active,
            each -> {
              each.rows.begin(RoundSizer.MOST_BYTES / sharing);
              return each.rounds.read(each.rows, (size.rows() - 1) / sharing + 1, size.time());
            })
        .entrySet()
        .forEach(stop);
    List<ComputedRow> fresh =
        active.values().stream().flatMap(each -> each.rows.fresh().stream()).toList();
    long bytes =
        fresh.isEmpty()
            ? 0
            : compute(
                fresh,
                active.values().stream().flatMap(each -> each.rows.inputs().stream()).toList());
    atOnce(active, each -> each.rows.writeBy(each.rounds)).entrySet().forEach(stop);
    size.took(fresh.size(), bytes, Duration.ofNanos(System.nanoTime() - began));
  }

  /**
   * Runs a step in each partition, and removes and returns those for which it is false. The first
   * failure stops the others.
   */
  private Map<Integer, Active> atOnce(Map<Integer, Active> active, Predicate<Active> step) {
    Map<Integer, Active> ended = new ConcurrentHashMap<>();
    AtomicReference<@Nullable RuntimeException> first = new AtomicReference<>();
    // The watch takes a task's slot, so it does not last while the function runs.
    try (Cancellation watch = Cancellation.of(spark.sparkContext(), "backfill " + name)) {
      cancelled = () -> first.get() != null || watch.getAsBoolean();
      Parallel.forEach(
          active.entrySet(),
          Math.max(1, active.size()),
          each -> {
            try (Rounds unused = each.getValue().rounds) {
              if (!step.test(each.getValue())) {
                ended.put(each.getKey(), each.getValue());
              }
            } catch (RuntimeException e) {
              first.compareAndSet(null, e);
            }
          },
          watch::interrupt,
          () -> {});
    }
    RuntimeException failure = first.get();
    if (failure != null) {
      throw failure;
    }
    active.keySet().removeAll(ended.keySet());
    return ended;
  }

  /** Calls the function, gives each row its result, and returns the bytes of all results. */
  private long compute(List<ComputedRow> rows, List<byte[]> inputs) {
    Set<String> ids = new HashSet<>();
    for (ComputedRow row :
        rows.stream().allMatch(row -> row.id.equals(row.key)) ? List.<ComputedRow>of() : rows) {
      if (!ids.add(row.id)) {
        throw Errors.data(
            "Backfill \"%s\" cannot tell two rows apart: Spark reads the key of both as (%s). Read the key as a STRING, in customSchema.",
            name, row.id);
      }
    }
    try {
      return RoundSource.with(
          spark,
          columns.forTasks(),
          columns.own().size(),
          inputs,
          input -> {
            Dataset<Row> returned = function.apply(input);
            Errors.refuse(returned == null, "compute has returned null, and not a DataFrame.");
            Dataset<Row> result = columns.narrowed(returned);
            return assign(
                columns.results(result.schema()),
                Rows.collect(result),
                new RowFinder(rows, row -> row.id));
          });
    } catch (CancellationException abandoned) {
      // An error in the ledger would stop the run that has taken over from a dead client.
      throw abandoned;
    } catch (Exception failure) {
      throw explained(failure);
    }
  }

  private long assign(List<ComputedColumns.Result> types, InternalRow[] results, RowFinder given) {
    long bytes = 0;
    for (InternalRow result : results) {
      String id = ComputedRow.text(columns.identity(), i -> types.get(i).encoder().text(result, i));
      ComputedRow row = result.isNullAt(0) ? null : given.find(id);
      if (row == null || row.result != null) {
        throw Errors.data(
            "compute has returned the key (%s) = (%s) %s.",
            types.stream()
                .limit(columns.identity())
                .map(type -> type.column().name())
                .collect(joining(", ")),
            id,
            row == null
                ? "though it was not given that row. Leave the key as it is"
                : "twice. Return one row for each at most: a join may have matched several");
      }
      row.result = result;
      row.columns = types;
      bytes += Rows.size(result);
    }
    return bytes;
  }

  /**
   * Keeps the function's own failure as the cause, and its message, which from Python has the
   * traceback.
   */
  private EachBatchException explained(Exception failure) {
    String subject =
        "Backfill \"%s\" stopped, and has written nothing of this round: ".formatted(name);
    EachBatchException ours = ExceptionUtils.throwableOfType(failure, EachBatchException.class);
    if (ours != null) {
      return Errors.reworded(ours, subject + ours.getMessage());
    }
    Throwable root = ExceptionUtils.getRootCause(failure);
    // A SparkException with no cause is a cancelled job, or lost executors.
    boolean passing =
        root.getClass().getSimpleName().matches("SparkException|InterruptedException");
    return new EachBatchException(
        passing ? EachBatchException.Kind.UNAVAILABLE : EachBatchException.Kind.CONFIGURATION,
        subject + "compute failed with " + root,
        null,
        failure);
  }
}
