package dev.eachbatch.internal.read.spark.scan;

import dev.eachbatch.internal.read.ReadRequest;
import java.util.function.Function;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.streaming.MicroBatchStream;
import org.apache.spark.sql.types.StructType;

/** Makes a stream of a scan. The stream's package builds on this one, so the table hands it in. */
public interface StreamFactory {
  /** The readers are for a stream that must stay on the primary, or for one that need not. */
  MicroBatchStream create(
      ReadRequest request,
      StructType schema,
      Function<Boolean, PartitionReaderFactory> readers,
      SparkContext context);
}
