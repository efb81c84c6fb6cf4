package dev.eachbatch.internal.read.spark.reader;

import dev.eachbatch.internal.postgres.types.CopyParser;
import dev.eachbatch.internal.postgres.types.Field;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.ListIterator;
import java.util.stream.IntStream;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** Decodes rows of a binary COPY that a caller keeps itself, each in an array of its own. */
public final class RowDecoder {
  /** A row begins with its number of fields. */
  private static final int FIELDS_AT = 2;

  private final CopyParser parser;
  private final Vectors vectors;
  private final Chunk chunk;

  public RowDecoder(List<Field> fields) {
    parser = new CopyParser(fields, Chunks.MOST_FIELD_BYTES);
    vectors = new Vectors(Field.schema(fields), parser);
    chunk = new Chunk(vectors.capacity());
  }

  /** Returns the rows among all the messages of one COPY. */
  public List<byte[]> rows(List<byte[]> messages) {
    List<byte[]> rows = new ArrayList<>(messages.size());
    parser.start();
    for (byte[] message : messages) {
      int from = parser.rowIn(message, 0, message.length);
      if (from != CopyParser.NO_ROW) {
        rows.add(
            from == FIELDS_AT
                ? message
                : Arrays.copyOfRange(message, from - FIELDS_AT, message.length));
      }
    }
    parser.finish();
    return rows;
  }

  /** Decodes one row or more. The result is valid until the next call. */
  public ColumnarBatch next(ListIterator<byte[]> rows) {
    chunk.clear();
    while (rows.hasNext()) {
      byte[] row = rows.next();
      if (!chunk.add(row, FIELDS_AT, row.length)) {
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
