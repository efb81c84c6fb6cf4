package dev.eachbatch.internal.copy.lake;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.internal.copy.changes.TableFingerprint;
import dev.eachbatch.internal.copy.selection.ChoiceMemory;
import dev.eachbatch.internal.copy.selection.ChoiceMemory.RememberedTable;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class SyncStateTest {
  private static final Moment MOMENT = new Moment("7:7:", 1, "2026-01-01T00:00:00Z", 1, false);

  private static SyncState state(String table, long generation, Choices choices) {
    DatabaseState database = new DatabaseState(new DatabaseId("1", "shop", 5), MOMENT, 1, "", 1);
    List<RememberedTable> tables =
        Stream.of("a", "b", "c").map(name -> RememberedTable.byName(name, List.of())).toList();
    StoredChoices stored = new StoredChoices(choices, Map.of(), ChoiceMemory.NONE.with(tables));
    return SyncState.of(database, table, stored, generation, Map.of(), TableFingerprint.UNKNOWN);
  }

  @Property(seed = "25", tries = 200)
  void aStateSurvivesAStringOfSparkSql(@ForAll String text) {
    SyncState state = state("a", 0, Choices.ALL).distrusted(text + "'${x}\\%é");
    assertThat(state.text()).doesNotContain("'", "$", "\\").contains("\"stamp\"");
    assertThat(SyncState.parse(state.text(), "t")).isEqualTo(state);
  }

  @Test
  void aLaterOrADamagedStateIsRefused() {
    String text = state("a", 0, Choices.ALL).text();
    assertThatThrownBy(() -> SyncState.parse(text.replace("\"version\":2", "\"version\":3"), "t"))
        .hasMessageStartingWith("t was synced by a later eachbatch");
    for (String damaged :
        List.of("%", "{\"version\":1}", text.replace("7:7:", "7"), text.replace("rows", "other"))) {
      assertThatThrownBy(() -> SyncState.parse(damaged, "t")).hasMessageContaining("is damaged");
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
