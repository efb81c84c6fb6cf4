package dev.eachbatch.internal.read.spark.reader;

import dev.eachbatch.internal.postgres.types.RowParser;
import dev.eachbatch.internal.postgres.types.codec.ColumnSlots;
import java.util.Arrays;

/** Some rows of a batch, stored end to end as PostgreSQL sent them. */
final class Chunk {
  /** A chunk exceeds this size only if it holds a single row. */
  private static final int MOST_BYTES = 256 << 10;

  /** The offset at which each row begins, followed by the end of the last row. */
  private final int[] edges;

  private byte[] bytes = {};
  private int rows;

  Chunk(int capacity) {
    this.edges = new int[capacity + 1];
  }

  /**
   * Adds a row, if there is room. An empty chunk always has room. The array of a row that is larger
   * than a chunk is kept, and not copied.
   */
  boolean add(byte[] row, int from, int to) {
    int length = to - from;
    if (rows == 0 && length > MOST_BYTES) {
      bytes = row;
      edges[0] = from;
      edges[++rows] = to;
      return true;
    }
    int end = edges[rows];
    if (rows > 0 && (rows == edges.length - 1 || length > MOST_BYTES - end)) {
      return false;
    } else if (length > bytes.length - end) {
      bytes = Arrays.copyOf(bytes, Math.min(MOST_BYTES, 2 * (end + length)));
    }
    System.arraycopy(row, from, bytes, end, length);
    edges[++rows] = end + length;
    return true;
  }

  /** Decodes the rows into the first slots of the vectors, and returns their number. */
  int decode(RowParser parser, ColumnSlots[] vectors) {
    for (int row = 0; row < rows; row++) {
      parser.decode(bytes, edges[row], edges[row + 1], vectors, row);
    }
    return rows;
  }

  int size() {
    return edges[rows] - edges[0];
  }

  /** Forgets the rows, but keeps the buffer unless it is oversized. */
  void clear() {
    rows = 0;
    edges[0] = 0;
    bytes = bytes.length > MOST_BYTES ? new byte[0] : bytes;
  }
}
