/** Spark's scan: it takes what may be pushed down, and plans the partitions. */
package dev.eachbatch.internal.read.spark.scan;
