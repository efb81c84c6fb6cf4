package dev.eachbatch.internal.write.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.spark.compat.Commands;
import dev.eachbatch.internal.spark.compat.DefaultCells;
import dev.eachbatch.internal.spark.compat.Lineage;
import dev.eachbatch.internal.spark.compat.SqlSettings;
import dev.eachbatch.internal.spark.compat.TakesUpdates;
import dev.eachbatch.internal.write.WritePlanner;
import dev.eachbatch.internal.write.WriteSpec;
import dev.eachbatch.internal.write.WriteSql;
import dev.eachbatch.internal.write.spark.ColumnMatcher.MatchedColumn;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.BiPredicate;
import java.util.function.Predicate;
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
import org.apache.spark.sql.connector.write.RequiresDistributionAndOrdering;
import org.apache.spark.sql.connector.write.SupportsTruncate;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * A write. To change rows, Spark deals them among the tasks by key and sorts them, which keeps
 * tasks from locking each other's rows, and brings the rows of one key together. An insert takes
 * them as they come.
 */
public final class EachBatchWrite implements Write, RequiresDistributionAndOrdering {
  private final SparkSession spark;
  private final ResolvedTable target;
  private final Mapped mapped;
  private final boolean overwrites;
  private final Prepared prepared;
  private final WriteSpec spec;
  private final String query;
  private final boolean shuffles;

  private final DefaultCells defaults;
  private final List<String> key;
  private final List<String> spread;

  /** It comes from SQL whose plan was not found. That is as it should be only under EXPLAIN. */
  private final boolean explained;

  /** The columns that are sent, those of the key first, and the columns by which rows are found. */
  private record Mapped(List<MatchedColumn> pairs, List<MatchedColumn> keys) {}

  private record Prepared(WritePlanner.Planned planned, RowEncoder encoder) {}

  /** A table of ours, which a write's query may read. */
  public interface Described {
    ResolvedTable described();
  }

  /** A stream in update mode gives the rows that changed, which is what an upsert wants. */
  public record Builder(
      SparkSession spark,
      Options options,
      StructType schema,
      boolean inCatalog,
      String query,
      boolean overwrites)
      implements SupportsTruncate, TakesUpdates {
    @Override
    public WriteBuilder truncate() {
      return new Builder(spark, options, schema, inCatalog, query, true);
    }

    @Override
    public Write build() {
      try (Session session = Sessions.of(options).open("catalog")) {
        return new EachBatchWrite(this, session, WritePlanner.load(session));
      }
    }
  }

  private EachBatchWrite(Builder builder, Session session, ResolvedTable target) {
    if (builder.overwrites() || target.options().get(Option.OPERATION) == Operation.DELETE) {
      PartialOverwrites.refuse(
          target.options(), builder.overwrites(), target.table().kind() == Table.Kind.PARTITIONED);
    }
    ColumnMatcher columns = new ColumnMatcher(target, builder.schema());
    this.spark = builder.spark();

    Optional<Commands.Append> append = Commands.append(spark);
    this.explained = append.isEmpty() && Commands.fromSql();
    this.query = builder.query();
    List<MatchedColumn> all = pairs(columns, append, builder);
    this.defaults = append.map(Commands.Append::defaults).orElse(DefaultCells.NONE);
    boolean inserts = target.options().get(Option.OPERATION) == Operation.INSERT;
    WritePlanner planner = new WritePlanner(session, target, query);
    Predicate<MatchedColumn> stored =
        pair -> planner.facts().generated(pair.column()) != WriteSql.Generated.COMPUTED;
    List<MatchedColumn> given =
        inserts ? ColumnMatcher.needed(all.stream().filter(stored).toList(), defaults) : all;
    Errors.refuse(
        given.isEmpty(), "The DataFrame has only generated columns of %s.", target.table().name());
    List<Column> matched = planner.key(given.stream().map(MatchedColumn::column).toList());
    List<MatchedColumn> keys =
        matched.stream()
            .flatMap(column -> given.stream().filter(pair -> pair.column().equals(column)))
            .toList();
    List<MatchedColumn> pairs =
        target.options().get(Option.OPERATION) == Operation.DELETE
            ? keys
            : Stream.concat(keys.stream(), given.stream().filter(stored)).distinct().toList();
    this.target = target;
    this.mapped = new Mapped(pairs, keys);
    this.overwrites = builder.overwrites();
    this.prepared = prepare(planner, Optional.empty());
    this.spec = prepared.planned().spec();
    // A shuffle also ends the read of the same table before the first new row could join it.
    this.shuffles =
        !inserts
            || defaults.shapes().size() > 1
            || target.options().get(Option.ON_DUPLICATE_KEY).equals("any")
            || (!spec.staged()
                && append.filter(command -> reads(command, target.table())).isPresent());

    List<String> names = List.of(builder.schema().fieldNames());
    List<String> unique = unique(names);
    List<String> keyNames = keys.stream().map(pair -> pair.field().name()).toList();
    if (!unique.containsAll(keyNames)
        && (!inserts || target.options().get(Option.ON_DUPLICATE_KEY).equals("any"))) {
      throw Errors.configuration(
          "The columns %s do not have different names. Name each with AS.", names);
    }
    this.key = unique.containsAll(keyNames) ? keyNames : List.of();
    this.spread = key.isEmpty() ? unique : key;
  }

  private Prepared prepare(WritePlanner planner, Optional<Lineage> lineage) {
    boolean inserts = target.options().get(Option.OPERATION) == Operation.INSERT;
    ColumnEncodings sending = new ColumnEncodings(target, planner.facts(), lineage);
    mapped.pairs().forEach(pair -> sending.add(pair, !inserts && mapped.keys().contains(pair)));
    sending.guardScans();
    WritePlanner.Planned planned =
        planner.plan(
            sending.values(),
            defaults.shapes().stream()
                .map(shape -> ColumnMatcher.at(mapped.pairs(), shape))
                .toList(),
            mapped.keys().stream().map(MatchedColumn::column).toList(),
            mapped.keys().stream().anyMatch(EachBatchWrite::loose),
            sending.binary(),
            overwrites,
            spark.sparkContext().defaultParallelism());
    return new Prepared(planned, sending.encoder(planned.spec().table()));
  }

  /** Only now that Spark has optimized the query is it known where its values come from. */
  private Prepared traced() {
    Optional<Lineage> lineage = explained ? Optional.empty() : Lineage.of(spark, this);
    lineage.ifPresent(found -> found.guardArithmetic(Map.of()));
    return lineage.isPresent()
            && mapped.pairs().stream().anyMatch(pair -> ColumnEncodings.hasStandIns(pair.column()))
        ? prepareAgain(target.options(), lineage)
        : prepared;
  }

  private Prepared prepareAgain(Options options, Optional<Lineage> lineage) {
    try (Session session = Sessions.of(options).open("catalog")) {
      return prepare(new WritePlanner(session, target.under(options), query), lineage);
    }
  }

  private List<MatchedColumn> pairs(
      ColumnMatcher columns, Optional<Commands.Append> append, Builder builder) {
    try {
      return append.isPresent()
          ? columns.pairs(append.get())
          : columns.pairs(explained || builder.inCatalog());
    } catch (EachBatchException e) {
      throw builder.overwrites() && !Commands.fromSql()
          ? Errors.reworded(e, e.getMessage() + " To replace the table, set overwriteSchema=true.")
          : e;
    }
  }

  /** Whether the query may read the table. Nobody knows what a view or an RDD reads. */
  private static boolean reads(Commands.Append command, Table table) {
    String name = SqlText.path(table.name()).get(1).toLowerCase(Locale.ROOT);
    Set<Long> leaves = table.leaves().stream().map(Leaf::oid).collect(toSet());
    return command.readByRdd()
        || command.readByJdbc().stream()
            .anyMatch(text -> text.toLowerCase(Locale.ROOT).contains(name))
        || command.read().stream()
            .filter(Described.class::isInstance)
            .map(read -> ((Described) read).described())
            .anyMatch(
                read ->
                    !read.table().stored()
                        || !table.stored()
                        || SqlText.names(read.source().batchQuery() + " " + read.source().filters())
                            .contains(name)
                        || read.table().oid() == table.oid()
                        || read.table().leaves().stream()
                            .map(Leaf::oid)
                            .anyMatch(leaves::contains));
  }

  /** The names by which Spark can find one column. */
  private static List<String> unique(List<String> names) {
    BiPredicate<String, String> same =
        Boolean.parseBoolean(SqlSettings.get("spark.sql.caseSensitive").strip())
            ? String::equals
            : String::equalsIgnoreCase;
    return names.stream()
        .filter(name -> names.stream().filter(other -> same.test(name, other)).count() == 1)
        .toList();
  }

  private WriterFactory.Rows rows(RowEncoder encoder) {
    Map<List<@Nullable String>, List<Integer>> byText = new HashMap<>();
    List<Set<Integer>> shapes = defaults.shapes();
    List<InternalRow> rows = shapes.size() == 1 ? List.of() : defaults.evaluated(spark, this);
    for (int i = 0; i < rows.size(); i++) {
      byText
          .computeIfAbsent(encoder.texts(rows.get(i), spec.columns()), text -> new ArrayList<>())
          .add(shapes.indexOf(defaults.rows().get(i)));
    }
    return new WriterFactory.Rows(encoder, byText);
  }

  /** Whether two values in Spark may be one key in PostgreSQL, as spellings of a uuid are. */
  private static boolean loose(MatchedColumn pair) {
    return !pair.column().type().is("int2", "int4", "int8", "date", "bool")
        || pair.field().dataType() instanceof StringType;
  }

  @Override
  public String description() {
    return "eachbatch " + spec.operation() + " " + spec.table();
  }

  @Override
  public Distribution requiredDistribution() {
    return !shuffles
        ? Distributions.unspecified()
        : Distributions.clustered(
            spread.isEmpty()
                ? new Expression[] {Expressions.literal(0)}
                : spread.stream().map(Relation::reference).toArray(Expression[]::new));
  }

  @Override
  public int requiredNumPartitions() {
    return shuffles ? (int) spec.rate().tasks() : 0;
  }

  @Override
  public SortOrder[] requiredOrdering() {
    return key.stream()
        .filter(name -> shuffles)
        .map(name -> Expressions.sort(Relation.reference(name), SortDirection.ASCENDING))
        .toArray(SortOrder[]::new);
  }

  @Override
  public BatchWrite toBatch() {
    Prepared traced = traced();
    return new DriverWrite(
        spark.sparkContext(),
        traced.planned(),
        query,
        () -> {
          if (explained) {
            throw Errors.configuration(
                "Cannot tell how this INSERT INTO %s matches its columns, since it was planned before it ran. Run it with spark.sql().",
                spec.table());
          }
          return rows(traced.encoder());
        });
  }

  @Override
  public StreamingWrite toStreaming() {
    if (spec.operation() == Operation.DELETE && !spec.missingCheck().isEmpty()) {
      throw Errors.configuration(
          "A stream cannot delete with onMissingRow=fail: after a restart it repeats a micro-batch, whose rows are then gone.");
    }
    // After a restart Spark repeats a micro-batch, which only an atomic write can tell.
    boolean mayRepeatRows =
        !spec.staged() && !spec.repeatable() && !target.options().has(Option.ATOMIC);
    Prepared once =
        mayRepeatRows
            ? prepareAgain(target.options().with(Option.ATOMIC, "true"), Optional.empty())
            : prepared;
    return new DriverWrite(spark.sparkContext(), once.planned(), query, () -> rows(once.encoder()));
  }
}
