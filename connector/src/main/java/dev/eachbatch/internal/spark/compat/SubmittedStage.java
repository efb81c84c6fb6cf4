package dev.eachbatch.internal.spark.compat;

import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.apache.spark.scheduler.StageInfo;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.execution.SQLExecution;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2ScanRelation;
import org.apache.spark.storage.RDDInfo;

/**
 * A stage that Spark's scheduler has submitted.
 *
 * @param execution the id of the SQL execution that the submitting thread was in, or inherited
 */
public record SubmittedStage(StageInfo info, int job, Optional<Long> execution) {
  private static final String SCAN = "BatchScan ";

  /** The RDD of one of our scans, and the partition count of each cached RDD that it feeds. */
  public record ScanRdd(int rdd, Map<Integer, Integer> caches) {}

  public int id() {
    return info.stageId();
  }

  public long submitted() {
    return info.submissionTime().isDefined() ? (Long) info.submissionTime().get() : 0;
  }

  public int partitions() {
    return rdds().get(0).numPartitions();
  }

  /** Returns whether the stage runs only some of its partitions. */
  public boolean partial() {
    return info.numTasks() < partitions();
  }

  public Optional<Integer> shuffle() {
    return info.shuffleDepId().isDefined()
        ? Optional.of((Integer) info.shuffleDepId().get())
        : Optional.empty();
  }

  /**
   * Returns whether the stage belongs to a SQL query that is still running. A micro-batch of
   * foreachBatch does not count, because the user's code runs actions of its own.
   */
  public boolean inQuery() {
    return query().isPresent();
  }

  private Optional<QueryExecution> query() {
    return execution.map(SQLExecution::getQueryExecution).filter(query -> !runsUserCode(query));
  }

  /** Returns all scans of the stage's query, including those of other stages. */
  public Stream<Scan> queryScans() {
    return query().stream()
        .flatMap(
            query ->
                Nodes.withSubqueries(query.optimizedPlan(), DataSourceV2ScanRelation.class)
                    .stream())
        .map(DataSourceV2ScanRelation::scan);
  }

  /** Returns the stage's scans of the tables whose name in Spark passes the test. */
  public List<ScanRdd> scans(Predicate<String> table) {
    return rdds().stream()
        .filter(rdd -> rdd.scope().isDefined() && rdd.scope().get().name().startsWith(SCAN))
        .filter(rdd -> table.test(rdd.scope().get().name().substring(SCAN.length())))
        // A scan's plan node may add further RDDs on top of the one that reads.
        .filter(rdd -> Seqs.of(rdd, "parentIds", Integer.class).isEmpty())
        .map(rdd -> new ScanRdd(rdd.id(), caches(rdd.id())))
        .toList();
  }

  /** An RDD has a higher id than its parents, so one pass by id finds all that a scan feeds. */
  private Map<Integer, Integer> caches(int scan) {
    Set<Integer> fed = new HashSet<>(Set.of(scan));
    Map<Integer, Integer> caches = new LinkedHashMap<>();
    for (RDDInfo rdd : rdds().stream().sorted(Comparator.comparing(RDDInfo::id)).toList()) {
      if (!Collections.disjoint(fed, Seqs.of(rdd, "parentIds", Integer.class))) {
        fed.add(rdd.id());
      }
      if (fed.contains(rdd.id()) && rdd.storageLevel().isValid()) {
        caches.put(rdd.id(), rdd.numPartitions());
      }
    }
    return caches;
  }

  private List<RDDInfo> rdds() {
    return Seqs.of(info, "rddInfos", RDDInfo.class);
  }

  private static boolean runsUserCode(QueryExecution query) {
    for (var parts = query.logical().productIterator(); parts.hasNext(); ) {
      Object part = parts.next();
      if (part != null && part.getClass().getName().endsWith(".ForeachBatchSink")) {
        return true;
      }
    }
    return false;
  }
}
