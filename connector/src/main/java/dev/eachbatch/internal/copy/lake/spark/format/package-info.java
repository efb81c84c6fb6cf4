/** What a sync needs of a table format, and the rule for compaction. */
package dev.eachbatch.internal.copy.lake.spark.format;
