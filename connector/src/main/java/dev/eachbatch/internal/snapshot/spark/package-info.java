/**
 * Gives each Spark action one snapshot, however many jobs and stages it takes.
 *
 * <p>Spark tells a data source nothing about actions, and reuses a scan's partitions for later
 * ones. So a scan holds only a {@code SnapshotClaim}, and each task asks the driver for an id:
 *
 * <ol>
 *   <li>The task sends a {@code SnapshotRequest} with its stage.
 *   <li>{@code SnapshotListener} knows from Spark's events which job and query that stage is in.
 *   <li>{@code StageSnapshots} answers with the snapshot of that query or job. This is an {@code
 *       AsyncSnapshot}, which closes when its last user releases it.
 * </ol>
 *
 * <p>Some reads outlast one query or job, and keep their snapshot longer: a partly filled cache
 * ({@code CacheSnapshot}), an iterator over an RDD ({@code RddSnapshot}), and an iterator over a
 * join ({@code FirstActionSnapshot}). If a stage would still add new rows to older ones that Spark
 * has kept, {@code KeptRows} fails it.
 */
package dev.eachbatch.internal.snapshot.spark;
