package dev.eachbatch.internal.spark.compat;

import org.apache.spark.sql.internal.connector.SupportsStreamingUpdateAsAppend;

/** Marks a write that a stream in update mode may feed with the rows that changed. */
public interface TakesUpdates extends SupportsStreamingUpdateAsAppend {}
