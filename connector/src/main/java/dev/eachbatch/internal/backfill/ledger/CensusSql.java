package dev.eachbatch.internal.backfill.ledger;

import dev.eachbatch.internal.postgres.sql.Quote;
import java.nio.ByteBuffer;
import java.util.Base64;

/**
 * The statements on the marks by which a backfill notices rows that move between partitions. A mark
 * is 8 bytes.
 */
public record CensusSql(LedgerSql ledger) {
  /** The partition under which the marks of the start are stored. */
  static final int START = -1;

  /** How many rows of marks one statement reads or deletes. */
  private static final int STEP = 32;

  public static long[] marks(ByteBuffer bytes) {
    long[] marks = new long[bytes.remaining() / Long.BYTES];
    bytes.asLongBuffer().get(marks);
    return marks;
  }

  public String add(int partition, long batch, long[] marks) {
    ByteBuffer bytes = ByteBuffer.allocate(Long.BYTES * marks.length);
    bytes.asLongBuffer().put(marks);
    return "INSERT INTO %s (name, partition, batch, marks) VALUES (%s, %d, %d, decode(%s, 'base64'))"
        .formatted(
            table(),
            Quote.text(ledger.name()),
            partition,
            batch,
            Quote.text(Base64.getEncoder().encodeToString(bytes.array())));
  }

  /** Returns the next few rows of marks, in Base64. */
  String after(long partition, long batch) {
    return "SELECT partition, batch, encode(marks, 'base64') AS marks FROM %s%s AND (partition, batch) > (%d, %d) ORDER BY partition, batch LIMIT %d"
        .formatted(table(), ledger.named(), partition, batch, STEP);
  }

  /** Deletes a few rows of marks, if the entry no longer needs them. */
  String forget(String id) {
    return "DELETE FROM %1$s WHERE ctid = ANY (ARRAY(SELECT ctid FROM %1$s%2$s LIMIT %3$d)) AND EXISTS (SELECT FROM %4$s%5$s AND NOT counted)"
        .formatted(table(), ledger.named(), STEP, ledger.backfills(), ledger.named(id));
  }

  private String table() {
    return ledger.name(LedgerLayout.LedgerTable.CENSUS);
  }
}
