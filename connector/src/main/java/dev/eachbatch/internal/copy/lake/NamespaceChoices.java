package dev.eachbatch.internal.copy.lake;

import dev.eachbatch.internal.copy.selection.ChoiceMemory.RememberedTable;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.stream.LongStream;

/**
 * Finds the stored choices that a sync must agree with. Several jobs may share a namespace, so a
 * run answers to the copies of its own tables, or to the latest copies if it has none yet.
 */
public record NamespaceChoices(Collection<SyncState> states, Set<String> chosen) {
  /** Any copy says what was hidden of its table, unless replaceChoices has overruled it since. */
  public List<StoredChoices> binding() {
    long earliest = generations(own()).min().orElse(0);
    List<RememberedTable> remembered =
        states.stream()
            .filter(state -> state.generation() >= earliest)
            .flatMap(state -> state.memory().tables().stream())
            .toList();
    return own().stream()
        .map(state -> state.stored().with(state.memory().with(List.of())))
        .distinct()
        .map(stored -> stored.with(stored.memory().with(remembered)))
        .toList();
  }

  /** Returns the generation for this run's states, given whether it has replaced the choices. */
  public long generation(boolean replaced) {
    return replaced ? latest() + 1 : generations(own()).max().orElse(0);
  }

  private List<SyncState> own() {
    List<SyncState> own = states.stream().filter(state -> chosen.contains(state.table())).toList();
    long latest = latest();
    return own.isEmpty()
        ? states.stream().filter(state -> state.generation() == latest).toList()
        : own;
  }

  private long latest() {
    return generations(states).max().orElse(0);
  }

  private static LongStream generations(Collection<SyncState> some) {
    return some.stream().mapToLong(SyncState::generation);
  }
}
