package dev.eachbatch.internal.backfill;

import com.fasterxml.jackson.databind.JsonNode;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Tuning;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.ToLongFunction;

/**
 * What the ledger holds of one backfill.
 *
 * @param id new after each restart
 * @param created in milliseconds, as are all its times
 * @param clock the server's time
 * @param partitions how many it was entered with; version 1 does not say
 * @param replaced whether its table's name is now another table's, or none's
 * @param more what only a ledger with all the columns of version 2 has
 * @param damage the error that says why it cannot be trusted
 */
public record LedgerEntry(
    String id,
    StoredDefinition definition,
    String zone,
    boolean paused,
    Optional<String> error,
    long clock,
    long created,
    List<LedgerPartition> parts,
    Optional<Long> partitions,
    boolean replaced,
    Optional<More> more,
    Optional<String> damage) {
  /** A runner that has not been heard of for so many milliseconds is taken for dead. */
  private static final long SILENCE = 10_000;

  /**
   * Its bad rows, its tuning and its runner.
   *
   * @param failed how many rows are set aside
   * @param retried how many rows their retries have changed
   * @param seen when a runner was last heard of, unless it has ended
   * @param rate how many rows that runner scans in a second
   */
  record More(long failed, long retried, Tuning tuning, Optional<Long> seen, double rate) {
    static More of(TextRow row) {
      Map<String, String> tuned = new TreeMap<>();
      Json.read(row.text("tuning"), JsonNode.class)
          .ifPresent(
              json ->
                  json.fieldNames()
                      .forEachRemaining(name -> tuned.put(name, json.get(name).asText())));
      return new More(
          row.number("failed_rows"),
          row.number("retried_rows"),
          new Tuning(tuned),
          row.find("seen_millis").map(Long::valueOf),
          row.real("rows_per_second"));
    }
  }

  /**
   * One partition, and the range that it has left.
   *
   * @param branch the table's own partitions that the range is in, if not all
   * @param sweep the JSON of its pass through the pages, or of its {@link Watch}
   * @param unchecked whether the driver has a last check to make before the backfill is done
   */
  record LedgerPartition(
      int number,
      RangeEnd start,
      Range.Keys rest,
      boolean done,
      long planned,
      long scanned,
      long changed,
      long batches,
      long updated,
      Optional<String> waiting,
      Optional<Long> waitingSince,
      Optional<Branch> branch,
      Optional<String> sweep,
      boolean unchecked) {
    /** An estimate: it may hold more rows than were planned. */
    long rowsLeft() {
      return done ? 0 : Math.max(1, planned - scanned);
    }

    static LedgerPartition of(TextRow row) {
      RangeEnd end = row.edge("end_key");
      boolean included = row.flag("end_included");
      RangeEnd to = included && end instanceof RangeEnd.Boundary last ? last.past() : end;
      return new LedgerPartition(
          (int) row.number("partition"),
          row.edge("start_key"),
          new Range.Keys(row.edge("next_key"), to),
          row.flag("done"),
          row.number("planned_rows"),
          row.number("scanned_rows"),
          row.number("changed_rows"),
          row.number("batches"),
          row.number("updated_millis"),
          row.find("waiting"),
          row.find("waiting_millis").map(Long::valueOf),
          row.find("branch").map(LedgerPartition::branch),
          row.find("sweep"),
          row.flag("unchecked"));
    }

    /** One that is damaged has no condition, which nobody trusts. */
    private static Branch branch(String json) {
      List<String> parts =
          Json.read(json, String[].class)
              .map(Arrays::asList)
              .filter(all -> all.size() == 3 && !all.contains(null))
              .orElse(List.of("", "", ""));
      return new Branch(parts.get(0), parts.get(1), parts.get(2), List.of());
    }
  }

  static Optional<LedgerEntry> of(List<TextRow> rows) {
    return rows.stream().findFirst().map(row -> of(row, rows));
  }

  private static LedgerEntry of(TextRow row, List<TextRow> rows) {
    return new LedgerEntry(
        row.text("id"),
        StoredDefinition.of(row),
        row.text("time_zone"),
        row.flag("paused"),
        row.find("error"),
        row.number("clock"),
        row.number("created_millis"),
        rows.stream()
            .filter(part -> part.find("partition").isPresent())
            .map(LedgerPartition::of)
            .toList(),
        ifThere(row, "partitions").map(Long::valueOf),
        ifThere(row, "table_id").isPresent() && !row.find("table_id").equals(row.find("table_now")),
        ifThere(row, "tuning").map(unused -> More.of(row)),
        Optional.empty());
  }

  private static Optional<String> ifThere(TextRow row, String column) {
    return row.names().contains(column) ? row.find(column) : Optional.empty();
  }

  LedgerEntry with(Optional<String> found) {
    return new LedgerEntry(
        id,
        definition,
        zone,
        paused,
        error,
        clock,
        created,
        parts,
        partitions,
        replaced,
        more,
        found);
  }

  /** The error for damage that was found in it. */
  EachBatchException failure(String found) {
    return replaced ? Errors.configuration("%s", found) : Errors.data("%s", found);
  }

  public String table() {
    return definition.table();
  }

  String key() {
    return definition.key();
  }

  /** Whether it has come to its end, though it may have set rows aside. */
  public boolean done() {
    return damage.isEmpty() && parts.stream().allMatch(part -> part.done() && !part.unchecked());
  }

  /** Whether a recurring run on that table begins it anew. */
  boolean startsOver(String onTable) {
    return unfinished().isEmpty() && !paused && (done() || replaced) && table().equals(onTable);
  }

  public long changed() {
    return sum(LedgerPartition::changed) + more.map(More::retried).orElse(0L);
  }

  public long failed() {
    return more.map(More::failed).orElse(0L);
  }

  public Tuning tuning() {
    return more.map(More::tuning).orElse(Tuning.NONE);
  }

  /** When its last batch was committed. */
  public Optional<Instant> lastProgress() {
    return parts.stream()
        .filter(part -> part.batches() > 0)
        .map(part -> Instant.ofEpochMilli(part.updated()))
        .max(Comparator.naturalOrder());
  }

  public Optional<Instant> finished() {
    return Optional.of(lastProgress().orElse(Instant.ofEpochMilli(created))).filter(time -> done());
  }

  /** Without the columns of version 2, only a recent batch shows a runner. */
  public boolean running() {
    Optional<Long> seen =
        more.isPresent() ? more.get().seen() : lastProgress().map(Instant::toEpochMilli);
    return !done() && seen.filter(time -> clock - time < SILENCE).isPresent();
  }

  /** The rows that its runner scans in a second. */
  public double rate() {
    return running() ? more.map(More::rate).orElse(0.0) : 0;
  }

  public Optional<Duration> timeLeft(double rate) {
    return rate > 0 && !done()
        ? Optional.of(Duration.ofSeconds((long) Math.ceil(sum(LedgerPartition::rowsLeft) / rate)))
        : Optional.empty();
  }

  public long batches() {
    return sum(LedgerPartition::batches);
  }

  long sum(ToLongFunction<LedgerPartition> figure) {
    return parts.stream().mapToLong(figure).sum();
  }

  List<LedgerPartition> unfinished() {
    return parts.stream().filter(part -> !part.done()).toList();
  }

  public double percent() {
    if (damage.isPresent()) {
      return 0;
    }
    return done()
        ? 100
        : 100.0
            * sum(LedgerPartition::scanned)
            / (sum(LedgerPartition::scanned) + Math.max(1, sum(LedgerPartition::rowsLeft)));
  }

  public Optional<String> waiting() {
    return longestWaiting().flatMap(LedgerPartition::waiting);
  }

  public Optional<Duration> waited() {
    return longestWaiting()
        .flatMap(LedgerPartition::waitingSince)
        .map(since -> Duration.ofMillis(Math.max(0, clock - since)));
  }

  /** What a runner that has ended has left is out of date. */
  private Optional<LedgerPartition> longestWaiting() {
    return unfinished().stream()
        .filter(part -> part.waiting().isPresent() && (running() || more.isEmpty()))
        .min(Comparator.comparing(part -> part.waitingSince().orElse(clock)));
  }
}
