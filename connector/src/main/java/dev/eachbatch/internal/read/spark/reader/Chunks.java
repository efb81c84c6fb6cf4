package dev.eachbatch.internal.read.spark.reader;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.RowParser;
import dev.eachbatch.internal.read.RowSink;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.jspecify.annotations.Nullable;

/** Buffers a batch's rows in chunks, which are decoded as Spark asks for them and then reused. */
final class Chunks implements RowSink {
  /**
   * A value is copied into a vector, a row and a sink's buffer, each of which may double in size.
   */
  static final long MOST_FIELD_BYTES = Math.min(1L << 30, Runtime.getRuntime().maxMemory() / 8);

  private final RowParser parser;
  private final Vectors vectors;
  private final List<Chunk> chunks = new ArrayList<>();
  private @Nullable Chunks spare;
  private @Nullable Chunk filling;
  private String origin = "";
  private int filled;
  private int handedOut;
  private long rows;
  private long bytes;

  private Chunks(RowParser parser, Vectors vectors) {
    this.parser = parser;
    this.vectors = vectors;
  }

  static Chunks of(List<Field> fields) {
    RowParser parser = new RowParser(fields, MOST_FIELD_BYTES);
    return new Chunks(parser, new Vectors(Field.schema(fields), parser));
  }

  /** Returns the second buffer, to fill while Spark reads this one. */
  Chunks spare() {
    if (spare == null) {
      spare = new Chunks(parser, vectors);
      spare.spare = this;
    }
    return spare;
  }

  @Override
  public void start() {
    clear();
  }

  @Override
  public void from(String origin) {
    this.origin = origin;
  }

  @Override
  public void accept(byte[] row, int start, int end) {
    int from = parser.fieldsOf(row, start, end);
    while (filling == null || !filling.add(row, from, end)) {
      if (filled == chunks.size()) {
        chunks.add(new Chunk(vectors.capacity()));
      }
      filling = chunks.get(filled++);
    }
    rows++;
    bytes += end - start;
  }

  @Override
  public long rows() {
    return rows;
  }

  @Override
  public long bytes() {
    return bytes;
  }

  /** Forgets the rows, and returns this buffer. */
  Chunks clear() {
    chunks.subList(handedOut, filled).forEach(Chunk::clear);
    filling = null;
    filled = 0;
    handedOut = 0;
    rows = 0;
    bytes = 0;
    return this;
  }

  boolean hasNext() {
    return handedOut < filled;
  }

  /**
   * Decodes the next chunk. The result is valid until the next call on this buffer or its spare.
   */
  ColumnarBatch next() {
    Chunk chunk = chunks.get(handedOut);
    try {
      ColumnarBatch decoded = vectors.decode(chunk);
      chunk.clear();
      handedOut++;
      return decoded;
    } catch (EachBatchException e) {
      throw RowSink.unreadable(origin, e);
    }
  }
}
