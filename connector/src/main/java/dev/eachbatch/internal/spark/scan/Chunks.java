package dev.eachbatch.internal.spark.scan;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.postgres.RowSink;
import dev.eachbatch.internal.types.CopyParser;
import dev.eachbatch.internal.types.Field;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.execution.vectorized.OnHeapColumnVector;
import org.apache.spark.sql.execution.vectorized.WritableColumnVector;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.jspecify.annotations.Nullable;

/**
 * A batch's rows, in chunks that later batches reuse. A chunk is decoded only when Spark asks for
 * it, and always into the same vectors, so Spark finds the values in the processor's cache.
 */
final class Chunks implements RowSink {
  private static final int MOST_ROWS = 1024;
  private static final int MOST_VALUES = 64 * MOST_ROWS;

  /** A value is copied into a vector, a row and a sink's buffer, and each of those doubles. */
  private static final long MOST_FIELD_BYTES =
      Math.min(1L << 30, Runtime.getRuntime().maxMemory() / 8);

  private final StructType schema;
  private final int capacity;
  private final CopyParser parser;
  private final List<Chunk> chunks = new ArrayList<>();
  private WritableColumnVector[] vectors;
  private boolean vectorsOversized;
  private @Nullable ColumnarBatch current;
  private @Nullable Chunk filling;
  private String origin = "";
  private int filled;
  private int handedOut;
  private long rows;
  private long bytes;

  Chunks(List<Field> fields) {
    this.schema = Field.schema(fields);
    this.capacity = Math.min(MOST_ROWS, MOST_VALUES / Math.max(1, fields.size()));
    this.parser = new CopyParser(fields, MOST_FIELD_BYTES);
    this.vectors = OnHeapColumnVector.allocateColumns(capacity, schema);
  }

  @Override
  public void start(String origin) {
    this.origin = origin;
    clear();
    parser.start();
  }

  @Override
  public void accept(byte[] message) {
    int from = parser.rowIn(message);
    if (from == CopyParser.NO_ROW) {
      return;
    }
    while (filling == null || !filling.add(message, from)) {
      if (filled == chunks.size()) {
        chunks.add(new Chunk(capacity));
      }
      filling = chunks.get(filled++);
    }
    rows++;
    bytes += message.length;
  }

  @Override
  public void finish() {
    parser.finish();
  }

  @Override
  public long rows() {
    return rows;
  }

  @Override
  public long bytes() {
    return bytes;
  }

  /** Forgets the rows. */
  Chunks clear() {
    chunks.subList(handedOut, filled).forEach(Chunk::clear);
    filling = null;
    filled = 0;
    handedOut = 0;
    rows = 0;
    bytes = 0;
    return this;
  }

  /** Moves to the next chunk, if there is one. */
  boolean next() {
    current = null;
    if (vectorsOversized) {
      // Vectors keep the size that a large value has blown them up to.
      vectors = OnHeapColumnVector.allocateColumns(capacity, schema);
      vectorsOversized = false;
    }
    if (handedOut == filled) {
      return false;
    }
    for (WritableColumnVector vector : vectors) {
      vector.reset();
    }
    Chunk chunk = chunks.get(handedOut);
    try {
      current = new ColumnarBatch(vectors, chunk.decode(parser, vectors));
    } catch (EachBatchException undecodable) {
      throw new EachBatchException(
          "Cannot read " + origin + ": " + undecodable.getMessage(), undecodable.getCause());
    }
    vectorsOversized = chunk.oversized();
    chunk.clear();
    handedOut++;
    return true;
  }

  ColumnarBatch current() {
    return requireNonNull(current);
  }
}
