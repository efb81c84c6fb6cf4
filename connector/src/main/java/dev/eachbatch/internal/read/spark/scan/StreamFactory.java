package dev.eachbatch.internal.read.spark.scan;

import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.read.spark.reader.ReaderFactory;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.connector.read.streaming.MicroBatchStream;

/** Turns a scan into a stream. The stream package depends on this one, so the table supplies it. */
public interface StreamFactory {
  MicroBatchStream create(ReadRequest request, ReaderFactory readers, SparkContext context);
}
