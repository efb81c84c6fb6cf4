package dev.eachbatch.internal.backfill.ledger;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;

/** One partition of a backfill, as a row of {@link LedgerSql#read} shows it. */
public record LedgerPartition(TextRow row) {
  public int number() {
    return (int) row.number("partition");
  }

  public RangeEnd start() {
    return row.edge("start_key");
  }

  /** The range from the position to the partition's end. */
  public Range.Keys rest() {
    RangeEnd end = row.edge("end_key");
    return new Range.Keys(
        row.edge("next_key"),
        row.flag("end_included") && end instanceof RangeEnd.Boundary last ? last.past() : end);
  }

  /** The range that has a {@link Checklist}, if one is under way, and what follows that range. */
  public Optional<Cut<Range.Keys>> checklistRange() {
    Range.Keys rest = rest();
    return checklistOpen()
        .map(
            open ->
                row.edge("checklist_end") instanceof RangeEnd.Boundary end
                    ? new Cut<>(
                        new Range.Keys(rest.from(), end),
                        Optional.of(new Range.Keys(end, rest.to())),
                        false)
                    : Cut.whole(rest));
  }

  public Optional<String> checklistOpen() {
    return row.find("checklist_open");
  }

  /** The range in which rows may have been changed; empty before the first batch. */
  public Optional<Range.Keys> passed() {
    RangeEnd reached =
        done() ? rest().to() : checklistRange().map(cut -> cut.batch().to()).orElse(rest().from());
    return batches() == 0 ? Optional.empty() : Optional.of(new Range.Keys(start(), reached));
  }

  public boolean done() {
    return row.flag("done");
  }

  /**
   * How many rows behind the position are to be read again, as they had changed when their batch
   * came.
   */
  public long missed() {
    return row.number("missed_rows");
  }

  public boolean hasWork() {
    return !done() || missed() > 0;
  }

  public long planned() {
    return row.number("planned_rows");
  }

  public long scanned() {
    return row.number("scanned_rows");
  }

  public long batches() {
    return row.number("batches");
  }

  /** An estimate, since the partition may hold more rows than were planned. */
  public long rowsLeft() {
    return missed() + (done() ? 0 : Math.max(1, planned() - scanned()));
  }

  /** Whether the backfill keeps a census of its rows. */
  public boolean counted() {
    return row.flag("counted");
  }

  /** The snapshot in which the last batch found the table's files unchanged. */
  public Optional<String> lastSnapshot() {
    return row.find("last_snapshot");
  }

  /** The transaction of the last batch, which took {@link #lastSnapshot}; or 0. */
  public long lastTransaction() {
    return row.find("last_xid").map(Long::valueOf).orElse(0L);
  }

  /**
   * The table's own partitions that the range is confined to. A damaged branch has no condition,
   * and is not trusted.
   */
  public Optional<Branch> branch() {
    return row.find("branch")
        .map(
            json ->
                Json.read(json, String[].class)
                    .map(Arrays::asList)
                    .filter(all -> all.size() == 3 && !all.contains(null))
                    .orElse(List.of("", "", "")))
        .map(texts -> new Branch(texts.get(0), texts.get(1), texts.get(2), List.of()));
  }
}
