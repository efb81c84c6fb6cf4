package dev.eachbatch.internal.copy.lake;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.ObjectMapper;
import dev.eachbatch.internal.copy.changes.TableFingerprint;
import dev.eachbatch.internal.copy.selection.ChoiceMemory;
import dev.eachbatch.internal.copy.selection.ChoiceMemory.RememberedTable;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Moment;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class SyncStateTest {
  private static final Moment MOMENT = new Moment("7:7:", 1, "2026-01-01T00:00:00Z", 1, false);

  private static SyncState state(String table, long generation, Choices choices) {
    ChoiceMemory memory = ChoiceMemory.NONE.with(List.of(RememberedTable.byName(table, List.of())));
    return new SyncState(
        2,
        new DatabaseId("1", "shop", 5),
        table,
        MOMENT,
        3,
        4,
        0,
        choices,
        Map.of(),
        memory,
        generation,
        Map.of(),
        TableFingerprint.UNKNOWN,
        Map.of("n", 1),
        List.of("n"),
        0,
        "");
  }

  @Property(seed = "25", tries = 200)
  void aStateFitsShortPropertiesThatNeedNoEscapes(@ForAll String text) {
    SyncState state =
        state("a", 0, Choices.ALL).distrusted(text.replaceAll("[^\\p{L} -~]", "") + "'${x}\\%é");
    Map<String, String> properties =
        StateProperties.replacing(Map.of("eachbatch.sync.99", "old"), state);
    assertThat(properties.values()).allMatch(value -> value.matches("[^'$\\\\]{0,255}"));
    assertThat(properties).containsEntry("eachbatch.sync.99", "");
    assertThat(StateProperties.read(properties, "t")).hasValue(state);
  }

  @Test
  void aStoredStateOpens() throws IOException {
    Map<String, String> stored =
        new ObjectMapper()
            .readerForMapOf(String.class)
            .readValue(getClass().getResource("/sync-properties-2.json"));
    assertThat(StateProperties.read(stored, "t")).hasValue(state("a", 0, Choices.ALL));
  }

  @Test
  void aLaterOrADamagedStateIsRefused() {
    assertThatThrownBy(() -> StateProperties.read(Map.of("eachbatch.sync", "{\"version\":3}"), "t"))
        .hasMessageStartingWith("t was synced by a later eachbatch");
    for (String name : List.of("eachbatch.sync", "eachbatch.sync.0", "eachbatch.sync.1")) {
      for (String damage : List.of("%", "", "{\"version\":1}", "AAAA")) {
        Map<String, String> properties =
            StateProperties.replacing(Map.of(), state("a", 0, Choices.ALL));
        properties.put(name, damage);
        assertThatThrownBy(() -> StateProperties.read(properties, "t"))
            .hasMessageContaining("of t is damaged");
      }
    }
  }

  @Test
  void aRunAnswersToItsOwnCopiesOrElseToTheLatest() {
    Choices other = Choices.ALL.including(List.of("b"));
    List<SyncState> states = List.of(state("a", 0, Choices.ALL), state("b", 1, other));
    NamespaceChoices first = new NamespaceChoices(states, Set.of("a"));
    assertThat(first.binding()).map(StoredChoices::choices).containsExactly(Choices.ALL);
    assertThat(first.binding().get(0).memory().tables())
        .map(RememberedTable::name)
        .containsExactly("a", "b");
    assertThat(List.of(first.generation(false), first.generation(true))).containsExactly(0L, 2L);

    NamespaceChoices newcomer = new NamespaceChoices(states, Set.of("c"));
    assertThat(newcomer.binding()).map(StoredChoices::choices).containsExactly(other);
    assertThat(newcomer.binding().get(0).memory().tables())
        .map(RememberedTable::name)
        .containsExactly("b");
  }
}
