package dev.eachbatch.internal.spark.compat;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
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
    for (ScannedColumn column : scanned()) {
      if (column.isIn(written) && column.isIn(inspected)) {
        column.guard(
            new ReadGuard.Refuses(column.isIn(instants) ? SqlSettings.zone() : ZoneOffset.UTC));
      } else if (column.isIn(written)) {
        column.guard(new ReadGuard.Marks(!column.isIn(moved)));
      }
    }
  }

  /**
   * Makes sure that Spark rounds no number to bring two columns to one type, and none that an
   * UPDATE or a MERGE works out.
   *
   * @param targets the columns that such a statement assigns, by ordinal
   */
  public void guardArithmetic(Map<Integer, Column> targets) {
    List<ScannedColumn> scanned = scanned();
    Map<ExprId, Optional<Integer>> samples = new HashMap<>();
    Function<ExprId, Optional<Integer>> sample =
        id ->
            scanned.stream()
                .filter(column -> column.twins.contains(id))
                .findFirst()
                .flatMap(column -> column.scan.sampledPlaces(column.position));
    Arithmetic arithmetic =
        new Arithmetic(analyzed, column -> samples.computeIfAbsent(column.exprId(), sample));
    targets.forEach((ordinal, target) -> arithmetic.store(columns.get(ordinal), target));
    optimized.leaves().stream()
        .filter(leaf -> scan(leaf).isEmpty())
        .flatMap(leaf -> Derivations.output(leaf).stream())
        .forEach(arithmetic::trust);
    arithmetic.coerce();
    for (ScannedColumn column : scanned) {
      column.twins.stream()
          .flatMap(id -> arithmetic.mostPlaces(id).stream())
          .min(Comparator.naturalOrder())
          .ifPresent(most -> column.guard(new ReadGuard.Places(most)));
    }
  }

  /** Returns the old value of the column at an ordinal, in an UPDATE or a MERGE. */
  private Optional<ExprId> own(int ordinal) {
    return stored.stream().skip(ordinal).findFirst().map(Attribute::exprId);
  }

  /**
   * A column of one of our scans. Spark may read once for several equal scans, so it has an id in
   * each.
   */
  private record ScannedColumn(Guardable scan, int position, List<ExprId> twins) {
    boolean isIn(Set<ExprId> columns) {
      return !Collections.disjoint(columns, twins);
    }

    void guard(ReadGuard guard) {
      scan.guard(position, guard);
    }
  }

  private List<ScannedColumn> scanned() {
    List<ScannedColumn> columns = new ArrayList<>();
    List<LogicalPlan> ours =
        optimized.leaves().stream().filter(leaf -> scan(leaf).isPresent()).toList();
    for (LogicalPlan leaf : ours) {
      List<List<Attribute>> twins =
          ours.stream()
              .filter(other -> scan(other).equals(scan(leaf)))
              .map(Derivations::output)
              .toList();
      for (int i = 0; i < twins.get(0).size(); i++) {
        int position = i;
        List<ExprId> ids = twins.stream().map(output -> output.get(position).exprId()).toList();
        columns.add(new ScannedColumn(scan(leaf).orElseThrow(), position, ids));
      }
    }
    return columns;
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
