package dev.eachbatch.internal.read.spark.scan;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.spark.pushdown.Aggregates;
import dev.eachbatch.internal.read.spark.pushdown.Bounds;
import dev.eachbatch.internal.read.spark.pushdown.Filters;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.read.spark.pushdown.TopN;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.expressions.SortOrder;
import org.apache.spark.sql.connector.expressions.aggregate.Aggregation;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.SupportsPushDownAggregates;
import org.apache.spark.sql.connector.read.SupportsPushDownLimit;
import org.apache.spark.sql.connector.read.SupportsPushDownRequiredColumns;
import org.apache.spark.sql.connector.read.SupportsPushDownTopN;
import org.apache.spark.sql.connector.read.SupportsPushDownV2Filters;
import org.apache.spark.sql.types.StructType;

/**
 * Takes the filters, columns, aggregates and limits that Spark offers to push down. An offer is
 * accepted only if PostgreSQL gives exactly Spark's answer, and is otherwise left to Spark.
 */
public final class EachBatchScanBuilder
    implements SupportsPushDownV2Filters,
        SupportsPushDownRequiredColumns,
        SupportsPushDownAggregates,
        SupportsPushDownLimit,
        SupportsPushDownTopN {

  private final SparkSession spark;
  private final Relation relation;
  private final Options options;
  private final String table;
  private final StreamFactory streams;

  /** Even a predicate that is left to Spark can narrow the range of the index to walk. */
  private final List<Predicate> offered = new ArrayList<>();

  private final List<Predicate> pushed = new ArrayList<>();
  private StructType required;
  private Optional<Aggregates> aggregates = Optional.empty();
  private Optional<TopN> topN = Optional.empty();
  private long limit = BatchSql.NO_LIMIT;
  private boolean averagesLongs;
  private Optional<ChangeColumns> changes = Optional.empty();

  public EachBatchScanBuilder(
      SparkSession spark,
      Relation relation,
      StructType loaded,
      String table,
      StreamFactory streams) {
    this.streams = streams;
    this.spark = spark;
    this.relation = relation;
    this.options = relation.target().options();
    this.table = table;
    this.required = loaded;
  }

  /** Makes this the scan of the rows that an UPDATE, MERGE or DELETE changes. */
  public EachBatchScanBuilder forChange(ChangeColumns columns) {
    changes = Optional.of(columns);
    return this;
  }

  /** Takes the predicates that translate exactly, and returns those that Spark must evaluate. */
  @Override
  public Predicate[] pushPredicates(Predicate[] predicates) {
    if (!options.get(Option.PUSH_DOWN_PREDICATE)) {
      return predicates;
    }
    List<Predicate> left = new ArrayList<>();
    for (Predicate predicate : predicates) {
      offered.add(predicate);
      (new Filters(relation).sql(predicate).isPresent() ? pushed : left).add(predicate);
    }
    return left.toArray(Predicate[]::new);
  }

  @Override
  public Predicate[] pushedPredicates() {
    return pushed.toArray(Predicate[]::new);
  }

  @Override
  public void pruneColumns(StructType schema) {
    required = schema;
  }

  private SelectItem output(String name) {
    return changes
        .map(columns -> columns.output(name, this::mapped))
        .orElseGet(() -> SelectItem.of(mapped(name)));
  }

  private MappedColumn mapped(String name) {
    Optional<MappedColumn> found = relation.mapped(name);
    Errors.refuse(
        found.isEmpty() && List.of(ChangeColumns.VERSION, ChangeColumns.OLD).contains(name),
        "Column %s is only for the inner workings of UPDATE, MERGE and DELETE.",
        name);
    if (found.isEmpty()) {
      throw Errors.changed(
          "Column \"%s\" of %s was dropped or has changed its type. Load the table again.",
          name, relation.target().table().name());
    }
    return found.get();
  }

  /**
   * Declines, since Spark must merge the batches. This is the only call that shows an average
   * before Spark rewrites it as a sum and a count.
   */
  @Override
  public boolean supportCompletePushDown(Aggregation aggregation) {
    averagesLongs |= Aggregates.averagesLongs(aggregation, relation);
    return false;
  }

  @Override
  public boolean pushAggregation(Aggregation aggregation) {
    aggregates =
        Aggregates.of(aggregation, relation)
            .filter(a -> options.get(Option.PUSH_DOWN_AGGREGATE) && !averagesLongs);
    return aggregates.isPresent();
  }

  @Override
  public boolean pushLimit(int rows) {
    boolean taken = options.get(Option.PUSH_DOWN_LIMIT) && aggregates.isEmpty();
    limit = taken ? rows : limit;
    return taken;
  }

  @Override
  public boolean pushTopN(SortOrder[] orders, int rows) {
    topN = TopN.of(orders, path(true), relation).filter(found -> pushLimit(rows));
    return topN.isPresent();
  }

  /** Each task applies the limit to its own rows, so Spark must still apply it to them all. */
  @Override
  public boolean isPartiallyPushed() {
    return true;
  }

  @Override
  public Scan build() {
    Filters filters = new Filters(relation);
    List<String> sql = pushed.stream().map(each -> filters.sql(each).orElseThrow()).toList();
    Stream<MappedColumn> used =
        pushed.stream().flatMap(each -> filters.mappedColumns(each).stream());
    PushedFilters query = new PushedFilters(sql, used.distinct().toList());
    List<String> pushdown = new ArrayList<>(List.of("PushedFilters: " + pushed));
    ScanRequests read;
    if (aggregates.isPresent()) {
      read = query.aggregate(aggregates.get(), this::path);
      Aggregation taken = aggregates.get().aggregation();
      pushdown.add("PushedAggregates: " + Arrays.toString(taken.aggregateExpressions()));
      pushdown.add("PushedGroupBy: " + Arrays.toString(taken.groupByExpressions()));
    } else {
      List<SelectItem> columns = Stream.of(required.fieldNames()).map(this::output).toList();
      AccessPath path = topN.map(TopN::path).orElseGet(() -> path(limit != BatchSql.NO_LIMIT));
      read = query.rows(columns, path, limit, topN);
    }
    if (limit != BatchSql.NO_LIMIT) {
      pushdown.add((topN.isPresent() ? "PushedTopN: " : "PushedLimit: ") + limit);
    }
    return new EachBatchScan(spark, read, String.join(", ", pushdown), table, streams);
  }

  private AccessPath path(boolean keepIndex) {
    Bounds bounds = new Bounds(relation);
    return AccessPath.of(
        relation.target(), bounds.common(offered), bounds.alternatives(offered), keepIndex);
  }
}
