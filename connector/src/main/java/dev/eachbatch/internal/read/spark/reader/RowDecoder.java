package dev.eachbatch.internal.read.spark.reader;

import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.RowParser;
import java.util.List;
import java.util.ListIterator;
import java.util.stream.IntStream;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** Decodes binary rows that a caller keeps itself, each in an array of its own. */
public final class RowDecoder {
  private final RowParser parser;
  private final Vectors vectors;
  private final Chunk chunk;

  public RowDecoder(List<Field> fields) {
    parser = new RowParser(fields, Chunks.MOST_FIELD_BYTES);
    vectors = new Vectors(Field.schema(fields), parser);
    chunk = new Chunk(vectors.capacity());
  }

  /** Decodes one row or more. The result is valid until the next call. */
  public ColumnarBatch next(ListIterator<byte[]> rows) {
    chunk.clear();
    while (rows.hasNext()) {
      byte[] row = rows.next();
      if (!chunk.add(row, parser.fieldsOf(row, 0, row.length), row.length)) {
        rows.previous();
        break;
      }
    }
    return vectors.decode(chunk);
  }

  /** Returns a view of a batch without its first columns. */
  public static ColumnarBatch after(int columns, ColumnarBatch batch) {
    return new ColumnarBatch(
        IntStream.range(columns, batch.numCols())
            .mapToObj(batch::column)
            .toArray(ColumnVector[]::new),
        batch.numRows());
  }
}
