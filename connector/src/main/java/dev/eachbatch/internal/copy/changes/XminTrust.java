package dev.eachbatch.internal.copy.changes;

import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.model.Moment.ReloadReason;
import java.util.List;
import java.util.Optional;
import java.util.function.LongFunction;

/** Whether a row's xmin tells if a copy has it. Export, sync and verify all go by {@link #of}. */
public sealed interface XminTrust {
  /**
   * The copy has every row that is older than the horizon.
   *
   * @param attached the partitions that came since, whose old rows are new to the copy
   */
  record Trusted(long horizon, List<Leaf> attached) implements XminTrust {
    /** Returns PostgreSQL's condition for the rows of a leaf that the copy may lack. */
    public String changedRows(Optional<Leaf> leaf) {
      return leaf.filter(attached::contains).isPresent() ? "true" : ChangeScanSql.written(horizon);
    }
  }

  /**
   * Only all the rows can tell what the copy should hold.
   *
   * @param mayBeSame whether no change is known, so that comparing them may spare a write
   */
  record Untrusted(String reason, boolean mayBeSame) implements XminTrust {}

  /**
   * Judges a copy of a table.
   *
   * @param moments the moment that the copy shows, and then any of a run that was cut short
   * @param attachedSince finds the table's partitions that were attached since a horizon
   */
  static XminTrust of(
      TableDefinition table,
      Moment now,
      TableFingerprint earlier,
      List<Moment> moments,
      LongFunction<List<Leaf>> attachedSince) {
    Optional<ReloadReason> history =
        moments.stream().flatMap(then -> now.breach(then).stream()).findFirst();
    if (table.doubt().isPresent()) {
      return new Untrusted(table.doubt().get(), true);
    } else if (history.isPresent()) {
      return new Untrusted(history.get().toString(), history.get() == ReloadReason.RESTART);
    } else if (earlier.equals(TableFingerprint.UNKNOWN)) {
      return new Untrusted("an earlier eachbatch has made the copy", true);
    }
    long horizon = moments.get(0).horizon();
    return table
        .changeSince(earlier)
        .<XminTrust>map(change -> new Untrusted(change, false))
        .orElseGet(() -> new Trusted(horizon, attachedSince.apply(horizon)));
  }
}
