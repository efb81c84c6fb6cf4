package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.selection.Memory;
import dev.eachbatch.internal.copy.selection.Selection;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import java.util.Collection;
import java.util.List;
import java.util.Set;

/** Checks a sync's choices against those that the copies in its namespace remember. */
final class NamespaceChoices {
  /** A note on each difference that replaceChoices has let through. */
  final List<String> replaced;

  /** That of the states which this run writes. */
  final long generation;

  /**
   * Several jobs may share a namespace, so a run answers to the copies of its own tables; or to the
   * latest ones, if it has none. Any copy says what was hidden of its table, unless replaceChoices
   * has overruled it since.
   */
  NamespaceChoices(Selection now, Collection<SyncState> states, String namespace) {
    Set<String> chosen = now.names();
    long latest = states.stream().mapToLong(SyncState::generation).max().orElse(0);
    boolean any = states.stream().anyMatch(state -> chosen.contains(state.table()));
    List<SyncState> own =
        states.stream()
            .filter(state -> any ? chosen.contains(state.table()) : state.generation() == latest)
            .toList();
    long earliest = own.stream().mapToLong(SyncState::generation).min().orElse(0);
    List<Memory.Table> remembered =
        states.stream()
            .filter(state -> state.generation() >= earliest)
            .flatMap(state -> state.memory().tables().stream())
            .toList();
    replaced =
        StoredChoices.check(
            now,
            own.stream()
                .map(
                    state ->
                        new StoredChoices(
                            state.choices(), state.options(), state.memory().with(List.of())))
                .distinct()
                .map(
                    stored ->
                        new StoredChoices(
                            stored.choices(), stored.options(), stored.memory().with(remembered)))
                .toList(),
            StoredChoices.Target.NAMESPACE,
            namespace);
    generation =
        replaced.isEmpty()
            ? own.stream().mapToLong(SyncState::generation).max().orElse(0)
            : latest + 1;
  }
}
