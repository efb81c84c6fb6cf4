/** Spark's table, which is where a scan or a write begins, and the session's defaults. */
package dev.eachbatch.internal.spark.table;
