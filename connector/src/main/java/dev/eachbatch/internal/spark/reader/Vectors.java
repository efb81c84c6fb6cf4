package dev.eachbatch.internal.spark.reader;

import dev.eachbatch.internal.read.RowSink;
import dev.eachbatch.internal.types.CopyParser;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.execution.vectorized.OnHeapColumnVector;
import org.apache.spark.sql.execution.vectorized.WritableColumnVector;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/**
 * The one set of vectors that a task decodes each chunk into, just before Spark reads it. So Spark
 * finds the values in the processor's cache.
 */
final class Vectors {
  private static final int MOST_ROWS = 1024;
  private static final int MOST_VALUES = 64 * MOST_ROWS;

  /** Vectors keep the size that they have grown to, so after a larger chunk they are replaced. */
  private static final int MOST_BYTES = 2 << 20;

  private final StructType schema;
  private final CopyParser parser;
  private WritableColumnVector[] vectors;
  private boolean oversized;

  Vectors(StructType schema, CopyParser parser) {
    this.schema = schema;
    this.parser = parser;
    this.vectors = OnHeapColumnVector.allocateColumns(capacity(), schema);
  }

  /** The most rows of a chunk. */
  int capacity() {
    return Math.min(MOST_ROWS, MOST_VALUES / Math.max(1, schema.size()));
  }

  /** The result is good until the next call. */
  ColumnarBatch decode(Chunk chunk) {
    if (oversized) {
      vectors = OnHeapColumnVector.allocateColumns(capacity(), schema);
    }
    oversized = chunk.size() > MOST_BYTES;
    for (WritableColumnVector vector : vectors) {
      vector.reset();
    }
    try {
      return new ColumnarBatch(vectors, chunk.decode(parser, vectors));
    } catch (OutOfMemoryError | RuntimeException e) {
      // A vector that cannot grow wraps the error.
      if (ExceptionUtils.indexOfType(e, OutOfMemoryError.class) >= 0) {
        throw RowSink.rowTooLarge();
      }
      throw e;
    }
  }
}
