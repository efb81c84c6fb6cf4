package dev.eachbatch.internal.backfill.ledger;

import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.TransactionSql;
import java.util.List;
import java.util.Optional;

/** The statements on one partition's row in the ledger, which holds its position. */
public record LedgerPartitionSql(LedgerSql ledger, int number) {
  /**
   * What a batch has done.
   *
   * @param snapshot in which the batch found the table's files unchanged, if it looked
   * @param waiting why the batch came late, if a throttle sets the pace
   */
  public record BatchCounts(
      long scanned, long changed, Optional<String> snapshot, Optional<String> waiting) {}

  /** How far a batch has brought the partition, as assignments to its row. */
  public record Progress(String assignments) {
    public static final Progress NONE = new Progress("done = done");
  }

  String values(Range range, long planned) {
    Range.Keys keys = (Range.Keys) range.inner();
    String branch =
        range
            .confinedTo()
            .map(own -> Quote.array(List.of(own.table(), own.slot(), own.condition()), "text"))
            .orElse("NULL::text[]");
    return "(%1$d, %2$s, %2$s, %3$s, %4$s, %5$d, %6$s)"
        .formatted(
            number,
            LedgerSql.key(keys.from()),
            LedgerSql.key(keys.to()),
            keys.to() instanceof RangeEnd.Boundary end && end.after(),
            planned,
            branch);
  }

  /** Locks the row and returns the transaction's id and life, unless another runner has the row. */
  public String lock() {
    return TransactionSql.IDENTIFY
        + " FROM "
        + ledger.partitions()
        + where()
        + " FOR UPDATE SKIP LOCKED";
  }

  public String read() {
    return ledger.read() + " AND partition = " + number;
  }

  public String checklistRows() {
    return "SELECT checklist_rows FROM " + ledger.partitions() + where();
  }

  /** Waits for the partition's batch, if one is running. */
  String await() {
    return "SELECT FROM " + ledger.partitions() + where() + " FOR SHARE";
  }

  /**
   * Counts a batch, and notes its progress. The NULL makes this fail in any transaction but the one
   * that locked the row.
   */
  public String count(String transaction, BatchCounts batch, Progress progress) {
    return set(
        "batches = CASE WHEN pg_current_xact_id() = %s THEN batches + 1 END, scanned_rows = scanned_rows + %d, changed_rows = changed_rows + %d, last_snapshot = %s, last_xid = %1$s, updated_at = clock_timestamp(), %s, %s"
            .formatted(
                Quote.text(transaction),
                batch.scanned(),
                batch.changed(),
                LedgerSql.text(batch.snapshot()),
                reason(batch.waiting()),
                progress.assignments()));
  }

  /** Moves the position past a range, every row of which has been dealt with. */
  public static Progress advance(Cut<Range.Keys> cut) {
    return new Progress(
        "next_key = %s, done = %s, checklist_end = NULL, checklist_rows = NULL, checklist_open = NULL"
            .formatted(LedgerSql.key(cut.batch().to()), cut.rest().isEmpty()));
  }

  /**
   * Stores a checklist for the range that begins at the position. A NULL end is the partition's
   * own.
   */
  public static Progress storeChecklist(Cut<Range.Keys> cut, Checklist checklist) {
    return new Progress(
        "checklist_end = %s, checklist_rows = %s, checklist_open = %s"
            .formatted(
                LedgerSql.key(cut.rest().map(Range.Keys::from).orElse(RangeEnd.OPEN)),
                Quote.text(checklist.storedRows()),
                Quote.text(checklist.storedOpen())));
  }

  /** Stores which rows of the checklist are still open. */
  public static Progress updateChecklist(Checklist checklist) {
    return new Progress("checklist_open = " + Quote.text(checklist.storedOpen()));
  }

  /** Gives up the rows of the checklist that are still open. */
  public String closeChecklist() {
    return set(updateChecklist(Checklist.EMPTY).assignments());
  }

  /** Puts the position back to the start of a range of pages, with about that many rows. */
  public String rewind(Range.Keys pages, long rows) {
    return set(
        "next_key = %s, end_key = %s, done = false, planned_rows = scanned_rows + %d"
            .formatted(LedgerSql.key(pages.from()), LedgerSql.key(pages.to()), rows));
  }

  /** Counts rows that the driver has changed outside any batch. */
  public String countChanged(long rows) {
    return set("changed_rows = changed_rows + " + rows);
  }

  /** Says why the partition waits, or that it does not, unless a batch has it locked. */
  public String waiting(Optional<String> reason) {
    return waiting(ledger, where(), reason);
  }

  static String waiting(LedgerSql ledger, String where, Optional<String> reason) {
    return "UPDATE %1$s SET %2$s%3$s AND partition IN (SELECT partition FROM %1$s%4$s AND waiting IS DISTINCT FROM %5$s FOR UPDATE SKIP LOCKED)"
        .formatted(
            ledger.partitions(), reason(reason), ledger.named(), where, LedgerSql.text(reason));
  }

  /** A reason that differs from the last only in its figures keeps its start time. */
  private static String reason(Optional<String> reason) {
    return "waiting = %1$s, waiting_since = CASE WHEN translate(waiting, '0123456789', '') = translate(%1$s, '0123456789', '') THEN waiting_since ELSE now() END"
        .formatted(LedgerSql.text(reason));
  }

  private String set(String assignments) {
    return "UPDATE " + ledger.partitions() + " SET " + assignments + where();
  }

  String where() {
    return ledger.named() + " AND partition = " + number;
  }
}
