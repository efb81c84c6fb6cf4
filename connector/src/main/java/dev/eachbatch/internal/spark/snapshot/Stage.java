package dev.eachbatch.internal.spark.snapshot;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.spark.compat.Nodes;
import dev.eachbatch.internal.spark.compat.Seqs;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.scheduler.StageInfo;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.execution.SQLExecution;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2ScanRelation;
import org.apache.spark.storage.RDDInfo;

/**
 * A stage that has been submitted.
 *
 * @param execution the id of the SQL execution that its thread was in, or had inherited
 */
record Stage(StageInfo info, int job, Optional<Long> execution) {
  /** An RDD that is one of our scans, and the cached RDDs of this stage that it feeds. */
  record Scan(int rdd, List<RDDInfo> caches) {}

  int id() {
    return info.stageId();
  }

  long submitted() {
    return info.submissionTime().isDefined() ? (Long) info.submissionTime().get() : 0;
  }

  int partitions() {
    return rdds().get(0).numPartitions();
  }

  /** Whether it leaves some of its partitions to other jobs. */
  boolean partial() {
    return info.numTasks() < partitions();
  }

  Optional<Integer> shuffle() {
    return info.shuffleDepId().isDefined()
        ? Optional.of((Integer) info.shuffleDepId().get())
        : Optional.empty();
  }

  /**
   * The query whose action this stage is part of, if that is still running. A micro-batch that runs
   * foreachBatch is no action: the user's code has actions of its own.
   */
  Optional<QueryExecution> query() {
    return execution.map(SQLExecution::getQueryExecution).filter(query -> !runsUserCode(query));
  }

  /** The numbers of all the query's scans that have this tag, in whichever stage. */
  static Set<Integer> scansOf(QueryExecution query, String tag) {
    return Nodes.withSubqueries(query.optimizedPlan(), DataSourceV2ScanRelation.class).stream()
        .flatMap(
            node ->
                node.scan() instanceof SnapshotClaim.Bearer scan
                    ? scan.claim().stream()
                    : Stream.empty())
        .filter(claim -> claim.tag().equals(tag))
        .map(SnapshotClaim::scan)
        .collect(toSet());
  }

  /**
   * Those of tables that were loaded with the tag, and of this one, which may have come to need it.
   */
  List<Scan> scans(String tag, String table) {
    return rdds().stream()
        .filter(rdd -> rdd.scope().isDefined() && scans(rdd.scope().get().name(), tag, table))
        // A scan's node may add RDDs on top of the one that reads.
        .filter(rdd -> Seqs.of(rdd, "parentIds", Integer.class).isEmpty())
        .map(rdd -> new Scan(rdd.id(), caches(rdd.id())))
        .toList();
  }

  /**
   * An RDD is made after its parents, so one pass in the order of the ids finds all that a scan
   * feeds.
   */
  private List<RDDInfo> caches(int scan) {
    Set<Integer> fed = new HashSet<>(Set.of(scan));
    List<RDDInfo> caches = new ArrayList<>();
    for (RDDInfo rdd : rdds().stream().sorted(Comparator.comparing(RDDInfo::id)).toList()) {
      if (!Collections.disjoint(fed, Seqs.of(rdd, "parentIds", Integer.class))) {
        fed.add(rdd.id());
      }
      if (fed.contains(rdd.id()) && rdd.storageLevel().isValid()) {
        caches.add(rdd);
      }
    }
    return caches;
  }

  private static boolean scans(String node, String tag, String table) {
    return node.equals("BatchScan " + table)
        || (node.startsWith("BatchScan ") && node.endsWith(ActionSnapshots.mark("", tag)));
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
