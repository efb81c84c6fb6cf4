package dev.eachbatch.internal.backfill.ledger;

import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.Base64;
import java.util.BitSet;
import java.util.List;

/**
 * The statements on an archive's unfinished files. Batch 0 of a file is its claim, which is entered
 * before the file is written. Each later row says which of the file's rows one transaction has
 * deleted, as bits from first_row on.
 */
public record MoveSql(LedgerSql ledger) {
  /**
   * Enters a claim with no file, which stands for a job. Closing it keeps the job's tasks from
   * claiming more.
   */
  public String begin(String job, String folder) {
    return "INSERT INTO %s (file, batch, name, folder) VALUES (%s, 0, %s, %s) ON CONFLICT DO NOTHING"
        .formatted(table(), Quote.text(job), Quote.text(ledger.name()), Quote.text(folder));
  }

  /** Claims a file, and changes no row if the job's own claim is closed. */
  public String claim(String file, String job) {
    return """
        INSERT INTO %1$s (file, batch, name, folder) SELECT %2$s, 0, name, folder FROM %1$s%3$s AND NOT closed FOR SHARE
        ON CONFLICT (file, batch) DO UPDATE SET name = excluded.name"""
        .formatted(table(), Quote.text(file), where(job));
  }

  /**
   * Notes rows of a file as deleted. Nothing is inserted if the claim is closed, and it cannot be
   * closed until the commit.
   */
  public String add(String file, BitSet rows) {
    int first = rows.nextSetBit(0);
    return """
        INSERT INTO %1$s (file, batch, name, folder, first_row, moved)
        SELECT file, (SELECT max(batch) + 1 FROM %1$s%2$s), name, folder, %3$d, decode(%4$s, 'base64')
        FROM %1$s%2$s AND batch = 0 AND NOT closed FOR SHARE"""
        .formatted(
            table(),
            where(file),
            first,
            Quote.text(
                Base64.getEncoder().encodeToString(rows.get(first, rows.length()).toByteArray())));
  }

  /**
   * Returns the file of each claim in a folder, a job's own first, and whether it is that of
   * another archive which is running.
   */
  public String claims(String folder) {
    return "SELECT file, name <> %s AND EXISTS (SELECT FROM %s b WHERE b.name = m.name AND seen_at > now() - interval '%d ms') AS busy FROM %s m WHERE batch = 0 AND folder = %s ORDER BY length(file)"
        .formatted(
            Quote.text(ledger.name()),
            ledger.backfills(),
            LedgerEntry.SILENCE,
            table(),
            Quote.text(folder));
  }

  /** Waits for the file's running batch, and keeps out any later one. */
  public String close(String file) {
    return "UPDATE " + table() + " SET closed = true" + where(file) + " AND batch = 0";
  }

  /** Returns a file's rows for {@link #moved}, or none if it has no claim. */
  public String read(String file) {
    return "SELECT first_row, encode(moved, 'base64') AS moved FROM " + table() + where(file);
  }

  /** Returns the positions of the file's rows that have been deleted. */
  public static BitSet moved(List<TextRow> batches) {
    BitSet moved = new BitSet();
    for (TextRow batch : batches) {
      int first = (int) batch.number("first_row");
      BitSet.valueOf(Base64.getMimeDecoder().decode(batch.find("moved").orElse(""))).stream()
          .forEach(row -> moved.set(first + row));
    }
    return moved;
  }

  public String forget(String file) {
    return "DELETE FROM " + table() + where(file);
  }

  /** Returns a row if this archive has deleted rows that no finished file has. */
  public String any() {
    return "SELECT FROM " + table() + ledger.named() + " AND batch > 0 LIMIT 1";
  }

  String readable() {
    return "SELECT WHERE has_table_privilege(%s, 'SELECT')".formatted(CatalogSql.oid(table()));
  }

  /** For a user to run: the unfinished files of this archive are given up. */
  public String abandon() {
    return "DELETE FROM " + table() + ledger.named();
  }

  private String table() {
    return ledger.name(LedgerLayout.LedgerTable.MOVES);
  }

  private static String where(String file) {
    return " WHERE file = " + Quote.text(file);
  }
}
