/**
 * The driver's side of a DataSource V2 read. Spark offers its pushdown to {@code
 * EachBatchScanBuilder}, which builds an {@code EachBatchScan}, whose {@code ScanBatch} plans the
 * partitions. The tasks' side is in the package {@code reader}.
 */
package dev.eachbatch.internal.read.spark.scan;
