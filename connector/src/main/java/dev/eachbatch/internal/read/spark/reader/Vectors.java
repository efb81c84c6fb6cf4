package dev.eachbatch.internal.read.spark.reader;

import dev.eachbatch.internal.postgres.types.RowParser;
import dev.eachbatch.internal.read.RowSink;
import dev.eachbatch.internal.spark.compat.WritableVector;
import java.util.Arrays;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/**
 * The one set of vectors that a task decodes into. Each chunk is decoded just before Spark reads
 * it, so Spark finds the values in the processor's cache.
 */
final class Vectors {
  private static final int MOST_ROWS = 1024;
  private static final int MOST_VALUES = 64 * MOST_ROWS;

  /** Vectors never shrink, so they are replaced after a chunk that is larger than this. */
  private static final int MOST_BYTES = 2 << 20;

  private final StructType schema;
  private final RowParser parser;
  private WritableVector[] vectors = {};
  private boolean replace = true;

  Vectors(StructType schema, RowParser parser) {
    this.schema = schema;
    this.parser = parser;
  }

  /** Returns the most rows that a chunk may have. */
  int capacity() {
    return Math.min(MOST_ROWS, MOST_VALUES / Math.max(1, schema.size()));
  }

  /** Decodes a chunk. The result is valid until the next call. */
  ColumnarBatch decode(Chunk chunk) {
    if (replace) {
      vectors =
          Arrays.stream(schema.fields())
              .map(field -> new WritableVector(capacity(), field.dataType()))
              .toArray(WritableVector[]::new);
    }
    replace = chunk.size() > MOST_BYTES;
    ColumnVector[] columns =
        Arrays.stream(vectors).map(WritableVector::reset).toArray(ColumnVector[]::new);
    try {
      return new ColumnarBatch(columns, chunk.decode(parser, vectors));
    } catch (OutOfMemoryError | RuntimeException e) {
      // A Spark vector that cannot grow wraps the OutOfMemoryError in a RuntimeException.
      if (ExceptionUtils.indexOfType(e, OutOfMemoryError.class) >= 0) {
        throw RowSink.rowTooLarge();
      }
      throw e;
    }
  }
}
