package dev.eachbatch.internal.backfill.ledger;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.Collection;
import java.util.List;

/**
 * The statements on one partition's missed rows. They lie among the failures, with a count of their
 * tries and a negative number for a batch. One that loses its count is set aside.
 */
public record MissedSql(LedgerSql ledger, int partition) {
  private static final String COLUMNS = "batch, to_json(key) AS key, tries";

  /** Returns some missed rows, as {@link MissedRow#of} reads them. */
  public String list(long most) {
    return "SELECT %s FROM %s%s ORDER BY tries DESC, batch DESC LIMIT %d"
        .formatted(COLUMNS, table(), where(), most);
  }

  /** Removes those of the rows that are still as they were listed, and returns them. */
  public String remove(List<MissedRow> rows) {
    return "WITH gone AS (DELETE FROM %s%s AND batch = ANY (%s) AND (batch, key, tries) IN (VALUES %s) RETURNING %s), counted AS (%s) TABLE gone"
        .formatted(
            table(),
            where(),
            Quote.array(rows.stream().map(MissedRow::number).toList(), "int8"),
            rows.stream()
                .map(
                    row ->
                        "(%d, %s, %d)"
                            .formatted(row.number(), LedgerSql.key(row.key()), row.tries()))
                .collect(joining(", ")),
            COLUMNS,
            count("- (SELECT count(*) FROM gone)"));
  }

  /** Locks the partition, for one who adds rows outside its batches. */
  public String lock() {
    return "SELECT FROM "
        + ledger.partitions()
        + ledger.partition(partition).where()
        + " FOR UPDATE";
  }

  /** Adds rows that are to be read again. */
  public String add(Collection<RangeEnd.Boundary> keys, int tries) {
    return "WITH counted AS (%s) %s"
        .formatted(count("+ " + keys.size()), insert(keys, "", Integer.toString(tries)));
  }

  /** Sets rows aside. None is inserted if more than {@code most} would then be set aside. */
  public String setAside(Collection<RangeEnd.Boundary> keys, String error, long most) {
    return "WITH counted AS (UPDATE %1$s SET failed_rows = failed_rows + %2$d%3$s AND failed_rows + %2$d <= %4$d RETURNING 1) %5$s, counted"
        .formatted(
            ledger.backfills(), keys.size(), ledger.named(), most, insert(keys, error, "NULL"));
  }

  private String count(String difference) {
    return "UPDATE %s SET missed_rows = missed_rows %s%s"
        .formatted(ledger.partitions(), difference, ledger.partition(partition).where());
  }

  private String insert(Collection<RangeEnd.Boundary> keys, String error, String tries) {
    return """
        INSERT INTO %1$s (name, partition, batch, key, error, sql_state, tries)
        SELECT %2$s, %3$d, (SELECT least(0, min(batch)) FROM %1$s%4$s) - place,
          ARRAY(SELECT json_array_elements_text(key)), %5$s, '40001', %6$s
        FROM json_array_elements(%7$s) WITH ORDINALITY given (key, place)"""
        .formatted(
            table(),
            Quote.text(ledger.name()),
            partition,
            ledger.partition(partition).where(),
            Quote.text(error),
            tries,
            Quote.text(Json.write(keys.stream().map(RangeEnd.Boundary::values).toList())));
  }

  private String table() {
    return ledger.name(LedgerLayout.LedgerTable.FAILURES);
  }

  private String where() {
    return ledger.partition(partition).where() + " AND tries IS NOT NULL";
  }
}
