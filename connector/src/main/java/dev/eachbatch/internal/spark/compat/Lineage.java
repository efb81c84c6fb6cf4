package dev.eachbatch.internal.spark.compat;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import java.time.ZoneOffset;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.plans.logical.LocalRelation;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.catalyst.plans.logical.WriteDelta;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.execution.datasources.LogicalRelation;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2ScanRelation;
import org.apache.spark.sql.types.DataTypes;

/**
 * Follows the columns of a running write back to where they come from. Spark's types lack some of
 * PostgreSQL's values, so a scan of ours that feeds a write must carry those along, or fail.
 */
public final class Lineage {
  /** A scan of this connector. Its columns are known by their positions. */
  public interface Guardable {
    void guard(int position, ReadGuard guard);

    /**
     * Whether the scan gives rows, and not aggregates, in which PostgreSQL has replaced the
     * infinities.
     */
    boolean givesRows();

    /** Whether a column is a local time that the scan takes in the JVM's time zone. */
    boolean readsInJvmZone(int position);

    /**
     * Returns the most decimal places in a sample of a numeric column, if a sample can be taken.
     */
    Optional<Integer> sampledPlaces(int position);
  }

  /**
   * Where the values of one column come from.
   *
   * @param exact whether each value means what it says, and none may be the stand-in for an
   *     infinity
   * @param inJvmZone whether some values are local times that a read took in the JVM's time zone
   * @param ownRow whether some values come from the same column of the row that is updated
   */
  public record Origin(boolean exact, boolean inJvmZone, boolean ownRow) {
    /** The origin of values from a stream, a file, a cache or an RDD. */
    public static final Origin UNKNOWN = new Origin(false, false, false);
  }

  private final boolean changesRows;
  private final List<Attribute> columns;
  private final List<Attribute> stored;
  private final Derivations optimized;
  private final Derivations analyzed;

  private Lineage(V2WriteCommand command, LogicalPlan asAnalyzed) {
    changesRows = command instanceof WriteDelta;
    List<Attribute> output = Derivations.output(command.query());
    // The rows of an UPDATE or a MERGE begin with their operation.
    columns = output.subList(changesRows ? 1 : 0, output.size());
    stored = changesRows ? Seqs.of(command.table(), "output", Attribute.class) : List.of();
    optimized = new Derivations(command.query());
    analyzed = new Derivations(asAnalyzed);
  }

  /** Returns the lineage of a write, if this thread is about to run it. */
  public static Optional<Lineage> of(SparkSession spark, Write write) {
    return Commands.running(spark.sparkContext())
        .flatMap(
            running ->
                Commands.optimized(running, write)
                    .map(command -> new Lineage(command, running.logical())));
  }

  public Origin origin(int ordinal) {
    Set<ExprId> behind = optimized.behind(List.of(columns.get(ordinal)));
    boolean exact = true;
    boolean inJvmZone = false;
    for (LogicalPlan leaf : optimized.leaves()) {
      List<Attribute> output = Derivations.output(leaf);
      for (int i = 0; i < output.size(); i++) {
        Attribute column = output.get(i);
        if (behind.contains(column.exprId()) && mayStandIn(column)) {
          Optional<Guardable> scan = scan(leaf);
          exact &=
              scan.isPresent()
                  ? scan.get().givesRows()
                  : leaf instanceof LocalRelation && spelledOut(column);
          inJvmZone |=
              scan.isPresent()
                  ? scan.get().readsInJvmZone(i)
                  : isJdbc(leaf) && column.dataType().equals(DataTypes.TimestampType);
        }
      }
    }
    return new Origin(exact, inJvmZone, own(ordinal).filter(behind::contains).isPresent());
  }

  /**
   * Guards the scans behind the columns at these ordinals, and behind the keys that a MERGE joins
   * by.
   */
  public void guardValues(Collection<Integer> ordinals) {
    Set<ExprId> moved = optimized.behind(changesRows ? optimized.joinKeys() : List.of());
    Set<ExprId> written = new HashSet<>(moved);
    for (int ordinal : ordinals) {
      Set<ExprId> behind = optimized.behind(List.of(columns.get(ordinal)));
      written.addAll(behind);
      own(ordinal).ifPresent(behind::remove);
      moved.addAll(behind);
    }
    Set<ExprId> inspected = optimized.inspected();
    Set<ExprId> instants =
        optimized.behind(
            optimized.casts().stream()
                .filter(cast -> cast.dataType().simpleString().matches("(array<)*timestamp>*"))
                .toList());
    forEachScanned(
        (scan, position, alike) -> {
          if (alike.stream().anyMatch(column -> written.contains(column.exprId()))) {
            boolean refuses =
                alike.stream().anyMatch(column -> inspected.contains(column.exprId()));
            scan.guard(
                position,
                refuses
                    ? new ReadGuard.Refuses(
                        alike.stream().anyMatch(column -> instants.contains(column.exprId()))
                            ? SqlSettings.zone()
                            : ZoneOffset.UTC)
                    : new ReadGuard.Marks(
                        alike.stream().noneMatch(column -> moved.contains(column.exprId()))));
          }
        });
  }

  /**
   * Makes sure that Spark rounds no number to bring two columns to one type, and none that an
   * UPDATE or a MERGE works out.
   *
   * @param targets the columns that such a statement assigns, by ordinal
   */
  public void guardArithmetic(Map<Integer, Column> targets) {
    Map<ExprId, Supplier<Optional<Integer>>> samples = new HashMap<>();
    forEachScanned(
        (scan, position, alike) ->
            alike.forEach(
                column -> samples.put(column.exprId(), () -> scan.sampledPlaces(position))));
    Map<ExprId, Optional<Integer>> sampled = new HashMap<>();
    Arithmetic arithmetic =
        new Arithmetic(
            analyzed,
            column ->
                sampled.computeIfAbsent(
                    column.exprId(), id -> samples.getOrDefault(id, Optional::empty).get()));
    targets.forEach((ordinal, target) -> arithmetic.store(columns.get(ordinal), target));
    optimized.leaves().stream()
        .filter(leaf -> scan(leaf).isEmpty())
        .flatMap(leaf -> Derivations.output(leaf).stream())
        .forEach(arithmetic::trust);
    arithmetic.coerce();
    forEachScanned(
        (scan, position, alike) ->
            alike.stream()
                .flatMap(column -> arithmetic.mostPlaces(column).stream())
                .min(Comparator.naturalOrder())
                .ifPresent(most -> scan.guard(position, new ReadGuard.Places(most))));
  }

  /** Returns the old value of the column at an ordinal, in an UPDATE or a MERGE. */
  private Optional<ExprId> own(int ordinal) {
    return stored.stream().skip(ordinal).findFirst().map(Attribute::exprId);
  }

  private interface ScannedColumn {
    void accept(Guardable scan, int position, List<Attribute> alike);
  }

  /**
   * Visits each column of our scans. Spark may read once for several equal scans, so a column comes
   * with its twins in those.
   */
  private void forEachScanned(ScannedColumn action) {
    List<LogicalPlan> ours =
        optimized.leaves().stream().filter(leaf -> scan(leaf).isPresent()).toList();
    for (LogicalPlan leaf : ours) {
      List<List<Attribute>> twins =
          ours.stream()
              .filter(other -> scan(other).equals(scan(leaf)))
              .map(Derivations::output)
              .toList();
      IntStream.range(0, twins.get(0).size())
          .forEach(
              i ->
                  action.accept(
                      scan(leaf).orElseThrow(),
                      i,
                      twins.stream().map(output -> output.get(i)).toList()));
    }
  }

  /** Whether a column that Spark has evaluated beforehand comes from literals alone. */
  private boolean spelledOut(Attribute column) {
    Set<ExprId> behind = analyzed.behind(List.of(column));
    return analyzed.leaves().stream()
        .filter(
            leaf ->
                !leaf.nodeName().equals("ResolvedInlineTable")
                    && !(leaf instanceof LocalRelation && leaf.origin().sqlText().isDefined()))
        .flatMap(leaf -> Derivations.output(leaf).stream())
        .noneMatch(source -> behind.contains(source.exprId()) && mayStandIn(source));
  }

  private static boolean mayStandIn(Attribute column) {
    return column.dataType().typeName().matches("date|timestamp.*|array|struct|map|object");
  }

  private static boolean isJdbc(LogicalPlan leaf) {
    return leaf instanceof LogicalRelation relation
        && relation.relation().toString().startsWith("JDBCRelation");
  }

  private static Optional<Guardable> scan(LogicalPlan leaf) {
    return Optional.ofNullable(
        leaf instanceof DataSourceV2ScanRelation relation
                && relation.scan() instanceof Guardable ours
            ? ours
            : null);
  }
}
