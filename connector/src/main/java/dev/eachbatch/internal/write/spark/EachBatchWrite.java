package dev.eachbatch.internal.write.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.spark.compat.Commands;
import dev.eachbatch.internal.spark.compat.DefaultCells;
import dev.eachbatch.internal.spark.compat.Lineage;
import dev.eachbatch.internal.spark.compat.TakesUpdates;
import dev.eachbatch.internal.write.RowsPlanner;
import dev.eachbatch.internal.write.WriteMode;
import dev.eachbatch.internal.write.WriteTarget;
import dev.eachbatch.internal.write.WriteTarget.WritePlan;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.distributions.Distribution;
import org.apache.spark.sql.connector.distributions.Distributions;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.SortDirection;
import org.apache.spark.sql.connector.expressions.SortOrder;
import org.apache.spark.sql.connector.write.BatchWrite;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.RequiresDistributionAndOrdering;
import org.apache.spark.sql.connector.write.SupportsTruncate;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;
import org.apache.spark.sql.types.StringType;
import org.jspecify.annotations.Nullable;

/**
 * The write of a DataFrame or an INSERT. To change rows, Spark deals them among the tasks by key
 * and sorts them. That keeps tasks from locking each other's rows, and brings the rows of one key
 * together. An insert takes its rows as they come.
 */
public final class EachBatchWrite implements Write, RequiresDistributionAndOrdering {
  private final SparkSession spark;
  private final WriteTarget target;
  private final DefaultCells defaults;

  /**
   * Whether the write comes from SQL whose plan was not found. That is right only under EXPLAIN.
   */
  private final boolean unplaced;

  /** The columns that are sent, with those of the key first. */
  private final List<MatchedColumn> sent;

  private final List<MatchedColumn> key;
  private final RowsPlanner planner;

  /** The names of the columns by which Spark distributes the rows, and sorts them. */
  private final List<String> distribution;

  private final List<String> ordering;

  /** How many tasks Spark shuffles the rows to; 0 if it does not. */
  private final int tasks;

  /**
   * Builds the write. A stream in update mode gives the rows that have changed, which is what an
   * upsert wants.
   *
   * @param byPosition whether columns may go by position when the command cannot be found
   */
  public record Builder(
      SparkSession spark,
      Options options,
      LogicalWriteInfo info,
      WriteMode mode,
      boolean byPosition)
      implements SupportsTruncate, TakesUpdates {
    /** Spark also truncates the new table of a REPLACE TABLE, which is empty anyway. */
    @Override
    public WriteBuilder truncate() {
      return mode instanceof WriteMode.Create
          ? this
          : new Builder(spark, options, info, new WriteMode.Overwrite(), byPosition);
    }

    @Override
    public Write build() {
      try (Session session = Sessions.of(options).open("catalog")) {
        return new EachBatchWrite(
            this,
            session,
            WriteTarget.load(
                session, mode, info.queryId(), spark.sparkContext().defaultParallelism()));
      }
    }
  }

  private EachBatchWrite(Builder builder, Session session, WriteTarget target) {
    this.spark = builder.spark();
    this.target = target;
    boolean overwrites = target.mode() instanceof WriteMode.Overwrite;
    boolean inserts = target.operation() == Operation.INSERT;
    if (overwrites || target.operation() == Operation.DELETE) {
      PartialOverwrites.refuse(
          target.options(), overwrites, target.table().kind() == Table.Kind.PARTITIONED);
    }
    Optional<Commands.RunningInsert> command = Commands.insert(spark);
    this.unplaced = command.isEmpty() && Commands.fromSql();
    this.defaults = command.map(Commands.RunningInsert::defaults).orElse(DefaultCells.NONE);
    ColumnMatcher matcher = new ColumnMatcher(target, builder.info().schema());
    List<MatchedColumn> given = matcher.given(command, unplaced || builder.byPosition(), defaults);
    this.key =
        target.key(given.stream().map(MatchedColumn::column).toList()).stream()
            .flatMap(column -> given.stream().filter(each -> each.column().equals(column)))
            .toList();
    this.sent =
        target.operation() == Operation.DELETE
            ? key
            : Stream.concat(
                    key.stream(),
                    given.stream().filter(each -> !target.facts().isComputed(each.column())))
                .distinct()
                .toList();
    this.planner =
        new RowsPlanner(
            session,
            target,
            encodings(Optional.empty()).layout(),
            defaults.patterns().stream().map(this::columnsAt).toList(),
            key.stream().anyMatch(EachBatchWrite::isLoose));

    boolean needsKey = !inserts || target.options().get(Option.ON_DUPLICATE_KEY).equals("any");
    List<String> unique = matcher.uniqueNames();
    List<String> keyNames = key.stream().map(each -> each.field().name()).toList();
    Errors.refuse(
        needsKey && !unique.containsAll(keyNames),
        "The columns %s do not have different names. Name each with AS.",
        List.of(builder.info().schema().fieldNames()));
    // A shuffle also ends a read of the same table before the first new row could join that read.
    boolean shuffles =
        needsKey
            || defaults.patterns().size() > 1
            || (!planner.atomic()
                && command.filter(insert -> SelfReads.mayRead(insert, target.table())).isPresent());
    this.tasks = shuffles ? planner.tasks() : 0;
    this.ordering = shuffles && unique.containsAll(keyNames) ? keyNames : List.of();
    this.distribution = ordering.isEmpty() ? unique : ordering;
  }

  @Override
  public String description() {
    return "eachbatch " + target.operation() + " " + target.name();
  }

  @Override
  public Distribution requiredDistribution() {
    Expression[] columns =
        distribution.stream().map(Relation::reference).toArray(Expression[]::new);
    return tasks == 0
        ? Distributions.unspecified()
        : Distributions.clustered(
            columns.length == 0 ? new Expression[] {Expressions.literal(0)} : columns);
  }

  @Override
  public int requiredNumPartitions() {
    return tasks;
  }

  @Override
  public SortOrder[] requiredOrdering() {
    return ordering.stream()
        .map(name -> Expressions.sort(Relation.reference(name), SortDirection.ASCENDING))
        .toArray(SortOrder[]::new);
  }

  /** Spark has optimized the query by now, so it is known where its values come from. */
  @Override
  public BatchWrite toBatch() {
    Errors.refuse(
        unplaced,
        "Cannot tell how this INSERT INTO %s matches its columns, since it was planned before it ran. Run it with spark.sql().",
        target.name());
    Optional<Lineage> lineage = Lineage.of(spark, this);
    ColumnEncodings encodings = encodings(lineage);
    encodings.guardScans(Map.of());
    return driver(encodings, session -> planner.plan(session, encodings.layout()));
  }

  @Override
  public StreamingWrite toStreaming() {
    return driver(encodings(Optional.empty()), planner::planMicroBatch);
  }

  private DriverWrite driver(ColumnEncodings encodings, Function<Session, WritePlan> planning) {
    RowEncoder encoder = encodings.encoder();
    try (Session session = Sessions.of(target.options()).open("catalog")) {
      return new DriverWrite(
          spark.sparkContext(),
          target.queryId(),
          planning.apply(session),
          encoder,
          statementsByRow(encoder));
    }
  }

  private ColumnEncodings encodings(Optional<Lineage> lineage) {
    return new ColumnEncodings(target, sent, key.size(), lineage);
  }

  /**
   * Spark has put NULL for each DEFAULT, so a task can tell a row's statement only by the row's
   * values.
   */
  private Map<List<@Nullable String>, List<Integer>> statementsByRow(RowEncoder encoder) {
    Map<List<@Nullable String>, List<Integer>> statements = new HashMap<>();
    List<Set<Integer>> patterns = defaults.patterns();
    List<InternalRow> rows = patterns.size() == 1 ? List.of() : defaults.evaluated(spark, this);
    for (int i = 0; i < rows.size(); i++) {
      statements
          .computeIfAbsent(encoder.texts(rows.get(i), sent.size()), row -> new ArrayList<>())
          .add(patterns.indexOf(defaults.rows().get(i)));
    }
    return statements;
  }

  private Set<Column> columnsAt(Set<Integer> ordinals) {
    return sent.stream()
        .filter(each -> ordinals.contains(each.ordinal()))
        .map(MatchedColumn::column)
        .collect(toSet());
  }

  /** Whether two values in Spark may be one key in PostgreSQL, as two spellings of a uuid are. */
  private static boolean isLoose(MatchedColumn key) {
    return !key.column().type().is("int2", "int4", "int8", "date", "bool")
        || key.field().dataType() instanceof StringType;
  }
}
