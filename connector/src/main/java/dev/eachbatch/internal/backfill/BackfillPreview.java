package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.LedgerEntry;
import dev.eachbatch.internal.backfill.ledger.LedgerPartition;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.throttle.BatchSizer;
import dev.eachbatch.internal.throttle.BatchTime;
import dev.eachbatch.internal.throttle.Health;
import dev.eachbatch.internal.throttle.RowRate;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * What a dry run reports: the statements of the next batch, and an estimate of the work that is
 * left.
 */
public record BackfillPreview(
    List<String> statements, List<String> explain, long rows, long batches, List<String> advice) {
  /**
   * The rows that one task is taken to change in a second, until the backfill has shown its own
   * speed.
   */
  private static final double USUAL_RATE = 100_000;

  static BackfillPreview of(
      Session session,
      Definition definition,
      Optional<LedgerEntry> entry,
      Health health,
      Optional<String> advice) {
    Key key = definition.table().key();
    Map<Range, Long> left =
        entry.isEmpty() ? new BackfillSplitter(session, definition).split() : new LinkedHashMap<>();
    for (LedgerPartition part : entry.map(LedgerEntry::unfinished).orElse(List.of())) {
      left.put(
          definition
              .branchOf(part)
              .<Range>map(branch -> new Range.InBranch(branch, key, part.rest(), false))
              .orElse(part.rest()),
          part.rowsLeft());
    }
    Options options = health.options();
    BatchTime time = BatchTime.brief(options, definition.work().batchTime());
    BatchSizer sizer =
        new BatchSizer(
            options,
            RowRate.of(options, Math.max(1, Math.min(left.size(), BackfillRunner.tasks(options)))),
            time,
            session.link(),
            () -> Duration.ZERO);
    Range rest = left.keySet().stream().findFirst().orElse(Range.Keys.ALL);
    Optional<Branch> branch = rest.confinedTo().or(() -> definition.reach().get(0));
    Range.Keys keys = (Range.Keys) rest.inner();
    Range.Keys next =
        definition
            .sweep()
            .map(sweep -> sweep.in(branch).cut(keys, sizer.rows()))
            .orElseGet(() -> definition.table().in(branch).walker(session).cut(keys, sizer.rows()))
            .batch();
    List<String> statements = definition.work().statements(definition.change().in(branch), next);
    // Batches size themselves to batchTime, so after enough of them their mean size tells the rate.
    double rate =
        entry
            .filter(
                found -> found.batches() >= 10L * found.partitions().size() && found.batches() > 0)
            .map(found -> 1000.0 * found.scanned() / found.batches() / time.target().toMillis())
            .orElse(USUAL_RATE);
    return new BackfillPreview(
        statements,
        statements.stream()
            .flatMap(sql -> session.rows(definition.settings(), "EXPLAIN " + sql).stream())
            .map(row -> row.text(0))
            .toList(),
        left.values().stream().mapToLong(planned -> planned).sum(),
        left.values().stream().mapToLong(planned -> sizer.estimate(planned, rate)).sum(),
        Stream.of(definition.advice(), health.advice(), advice.stream().toList())
            .flatMap(List::stream)
            .toList());
  }
}
