package dev.eachbatch.internal.copy.job.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.Outcome;
import dev.eachbatch.internal.copy.job.RunLock;
import dev.eachbatch.internal.copy.job.TableResult;
import dev.eachbatch.internal.copy.job.TableResult.State;
import dev.eachbatch.internal.copy.selection.ChosenTable;
import dev.eachbatch.internal.copy.selection.Selection;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.model.Moment.ReloadReason;
import dev.eachbatch.internal.options.Option;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Predicate;

/** An export or a sync: brings the copy in a {@link Target} to one moment of the database. */
public final class CopyJob {
  private CopyJob() {}

  /** Makes every check that needs no row, and then writes, unless this is a dry run. */
  public static <T extends TableCopy> Outcome run(
      JobContext job, Target<T> target, boolean dryRun) {
    Selection selection = job.select(target.remembered());
    List<String> replaced =
        StoredChoices.check(
            selection, target.storedChoices(selection.names()), target.kind(), job.copy());
    replaced.forEach(job::warn);
    selection.notes().forEach(job::warn);
    List<ChosenTable> chosen = selection.chosen(job.failures()::add);
    Map<String, TableResult> byName = new HashMap<>(dryRun ? Map.of() : target.keep(chosen));
    List<ChosenTable> others =
        chosen.stream().filter(table -> !byName.containsKey(table.name())).toList();
    List<T> tables = new ArrayList<>();
    for (T table : target.pair(job.plan(others, job.failures()::add))) {
      Runnable admit =
          () -> {
            requireNotAhead(table, job);
            target.check(table);
            tables.add(table);
          };
      job.scheduler().attempt(table.name(), admit);
    }
    Predicate<T> added = table -> table.moments().isEmpty() && !target.isEmpty();
    for (T table : tables.stream().filter(added).toList()) {
      job.warn(table.name() + " is new to the copy. Exclude it if it should not be there.");
    }
    job.checkThrottles();

    Map<T, TableResult> done = new HashMap<>();
    if (!dryRun) {
      try (RunLock lock = target.lock(tables)) {
        done.putAll(target.write(tables, selection.stored(), !replaced.isEmpty(), lock));
      }
      tables.stream()
          .filter(done::containsKey)
          .forEach(table -> table.source().columns().changes().forEach(job::warn));
    }
    job.failures().throwIfAny(done.size());

    for (T table : tables) {
      TableResult result = dryRun ? forecast(table) : requireNonNull(done.get(table));
      List<String> isNew = added.test(table) ? List.of(TableResult.NEW) : List.of();
      byName.put(
          table.name(),
          result
              .saying(isNew)
              .saying(table.source().columns().remarks())
              .taking(job.scheduler().timeSpent(table.name())));
    }
    List<TableResult> results = new ArrayList<>();
    chosen.forEach(table -> Optional.ofNullable(byName.get(table.name())).ifPresent(results::add));
    results.addAll(target.removed(tables));
    return new Outcome(true, false, results, job.notes(), job.database().moment());
  }

  /**
   * Refuses a standby that lags behind the copy, which would lose its latest rows. A server that
   * cannot be identified may be another one altogether.
   */
  private static void requireNotAhead(TableCopy table, JobContext job) {
    Moment now = job.database().moment();
    if (table.moments().stream()
        .map(now::breach)
        .noneMatch(Optional.of(ReloadReason.BEHIND)::equals)) {
      return;
    } else if (now.standby()) {
      throw Errors.changed(
          "%s is ahead of this standby. Run it again when the standby has caught up.",
          table.location());
    }
    Errors.refuse(
        !now.hasTimeline() && !job.options().get(Option.REPLACE_CHOICES),
        "%s is ahead of this server, which is either another one or was restored. If you mean to copy it, run once with replaceChoices=true, or --replace-choices.",
        table.location());
  }

  private static TableResult forecast(TableCopy table) {
    Amount size = Amount.sum(table.source().slices(), TableSlice::size);
    return TableResult.of(
        table.name(), State.PLANNED, table.source().strategy(), size, table.forecast());
  }
}
