package dev.eachbatch.internal.backfill.ledger;

import com.fasterxml.jackson.databind.JsonNode;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.options.Tuning;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.time.Duration;
import java.time.Instant;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.ToLongFunction;

/**
 * What the ledger holds of one backfill. Times are in milliseconds, by the server's clock.
 *
 * @param row any row of {@link LedgerSql#read}, for the backfill's own columns
 * @param damage the error that says why the entry cannot be trusted
 */
public record LedgerEntry(TextRow row, List<LedgerPartition> partitions, Optional<String> damage) {
  /** A runner that has not been heard of for so many milliseconds is taken for dead. */
  static final long SILENCE = 10_000;

  /** Reads the answer to {@link LedgerSql#read}, without looking for damage. */
  public static Optional<LedgerEntry> of(List<TextRow> rows) {
    List<LedgerPartition> partitions =
        rows.stream()
            .filter(row -> row.find("partition").isPresent())
            .map(LedgerPartition::new)
            .sorted(Comparator.comparing(LedgerPartition::number))
            .toList();
    return rows.stream().findFirst().map(row -> new LedgerEntry(row, partitions, Optional.empty()));
  }

  /** The id changes with each restart and amendment. */
  public String id() {
    return row.text("id");
  }

  public StoredDefinition definition() {
    return StoredDefinition.of(row);
  }

  public String table() {
    return definition().table();
  }

  public String zone() {
    return row.text("time_zone");
  }

  public boolean paused() {
    return row.flag("paused");
  }

  public Optional<String> error() {
    return row.find("error");
  }

  /**
   * The error that says that the table was reloaded, or that rows moved past the backfill, once a
   * run has found that.
   */
  public Optional<String> reloaded() {
    return row.find("reloaded");
  }

  /** Whether a {@link Watch} was ever stored. Versions before 3 stored none. */
  public boolean watched() {
    return row.flag("watched");
  }

  /** Whether the ledger holds a census of the backfill's rows. */
  boolean counted() {
    return row.flag("counted");
  }

  /** Whether a delete by pages has gone back to its first page. */
  public boolean secondPass() {
    return row.flag("second_pass");
  }

  /** The server's time when the entry was read. */
  public long clock() {
    return row.number("clock");
  }

  /** How many partitions the backfill was entered with. Version 1 does not say. */
  Optional<Long> enteredPartitions() {
    return row.find("partitions").map(Long::valueOf);
  }

  /** Whether the table's name is now another table's, or none's. */
  boolean replaced() {
    return row.find("table_id").isPresent() && !row.find("table_id").equals(row.find("table_now"));
  }

  /** The error for damage that was found in the entry. */
  public EachBatchException failure(String found) {
    return replaced() ? Errors.configuration("%s", found) : Errors.data("%s", found);
  }

  /**
   * Whether the backfill has come to its end and passed the last check, though it may have set rows
   * aside.
   */
  public boolean done() {
    return damage.isEmpty() && unfinished().isEmpty() && !row.flag("unchecked");
  }

  /** Whether a recurring run on that table begins the backfill anew. */
  public boolean startsOver(String onTable) {
    boolean over = done() || (replaced() && unfinished().isEmpty()) || reloaded().isPresent();
    return over && !paused() && table().equals(onTable);
  }

  public long changed() {
    return sum(partition -> partition.row().number("changed_rows")) + row.number("retried_rows");
  }

  /** How many rows are set aside. */
  public long failed() {
    return row.number("failed_rows");
  }

  public Tuning tuning() {
    Map<String, String> tuned = new TreeMap<>();
    Json.read(row.text("tuning"), JsonNode.class)
        .ifPresent(
            json ->
                json.fieldNames()
                    .forEachRemaining(name -> tuned.put(name, json.get(name).asText())));
    return new Tuning(tuned);
  }

  /** When the last batch was committed. */
  public Optional<Instant> lastProgress() {
    return partitions.stream()
        .filter(partition -> partition.batches() > 0)
        .map(partition -> Instant.ofEpochMilli(partition.row().number("updated_at")))
        .max(Comparator.naturalOrder());
  }

  public Optional<Instant> finished() {
    return done()
        ? Optional.of(lastProgress().orElse(Instant.ofEpochMilli(row.number("created_at"))))
        : Optional.empty();
  }

  public boolean running() {
    return !done()
        && row.find("seen_at").filter(time -> clock() - Long.parseLong(time) < SILENCE).isPresent();
  }

  /** The rows that the runner scans in a second. */
  public double rate() {
    return running() ? row.real("rows_per_second") : 0;
  }

  public Optional<Duration> timeLeft(double rate) {
    return rate > 0 && !done()
        ? Optional.of(Duration.ofSeconds((long) Math.ceil(sum(LedgerPartition::rowsLeft) / rate)))
        : Optional.empty();
  }

  public long batches() {
    return sum(LedgerPartition::batches);
  }

  public long scanned() {
    return sum(LedgerPartition::scanned);
  }

  public long sum(ToLongFunction<LedgerPartition> figure) {
    return partitions.stream().mapToLong(figure).sum();
  }

  public List<LedgerPartition> unfinished() {
    return partitions.stream().filter(LedgerPartition::hasWork).toList();
  }

  public double percent() {
    if (damage.isPresent()) {
      return 0;
    }
    return done()
        ? 100
        : 100.0 * scanned() / (scanned() + Math.max(1, sum(LedgerPartition::rowsLeft)));
  }

  /** The reason of the partition that has waited longest. */
  public Optional<String> waiting() {
    return longestWaiting().map(partition -> partition.text("waiting"));
  }

  public Optional<Duration> waited() {
    return longestWaiting()
        .map(partition -> Duration.ofMillis(Math.max(0, clock() - waitingSince(partition))));
  }

  /** A reason that was left by a runner which has ended is out of date. */
  private Optional<TextRow> longestWaiting() {
    return unfinished().stream()
        .map(LedgerPartition::row)
        .filter(partition -> partition.find("waiting").isPresent() && running())
        .min(Comparator.comparing(this::waitingSince));
  }

  private long waitingSince(TextRow partition) {
    return partition.find("waiting_since").map(Long::valueOf).orElse(clock());
  }
}
