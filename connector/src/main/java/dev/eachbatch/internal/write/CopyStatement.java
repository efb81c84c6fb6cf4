package dev.eachbatch.internal.write;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Transaction;
import java.io.Serializable;
import java.util.List;
import java.util.stream.Stream;

/**
 * A COPY FROM STDIN of a batch of rows.
 *
 * @param typeCheck describes the columns; or is empty, if nobody can change them
 * @param oids their types when the write was planned
 */
record CopyStatement(String sql, boolean binary, String typeCheck, List<Integer> oids)
    implements Serializable {
  private static final byte[] HEADER = "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0".getBytes(ISO_8859_1);
  private static final byte[] TRAILER = {-1, -1};

  long send(Transaction transaction, List<byte[]> rows) {
    if (!binary) {
      return transaction.copy(sql, rows);
    }
    // Bytes of one type would pass for another of that length. This also takes the table's lock.
    if (!typeCheck.isEmpty() && !transaction.types(typeCheck).equals(oids)) {
      throw PostgresException.permanent(
          Kind.CHANGED,
          "a column's type has changed since the write began. Its earlier batches stay: write the rest again, or all with operation=upsert",
          null);
    }
    return transaction.copy(
        sql, Stream.of(List.of(HEADER), rows, List.of(TRAILER)).flatMap(List::stream).toList());
  }
}
