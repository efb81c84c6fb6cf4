package dev.eachbatch.internal.backfill.ledger;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.backfill.ledger.Checklist.Item;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.apache.commons.collections4.ListUtils;
import org.junit.jupiter.api.Test;

class ChecklistTest {
  private static Item row(long id, long day) {
    return new Item(id, id * 1000 + day);
  }

  private static Checklist reached(Item done, Item... open) {
    return Checklist.of(ListUtils.union(List.of(done), List.of(open))).tick(Set.of(done.row()));
  }

  @Test
  void theStoredFormIsTwoBigEndianHashesARowAndABitSet() {
    Checklist checklist = reached(new Item(1, -1), new Item(2, 3));
    assertThat(checklist.storedRows()).isEqualTo("AAAAAAAAAAH//////////wAAAAAAAAACAAAAAAAAAAM=");
    assertThat(checklist.storedOpen()).isEqualTo("Ag==");
    assertThat(Checklist.read(checklist.storedRows(), "Ag==")).contains(checklist);
  }

  @Test
  void damagedColumnsAreNoChecklist() {
    assertThat(Checklist.read("not base64!", "")).isEmpty();
    assertThat(Checklist.read("", "Ag==")).isEmpty();
  }

  @Test
  void anOpenRowIsFollowedAndAReachedOrNewOneIsNot() {
    Checklist.Revision revision =
        reached(row(1, 0), row(2, 0), row(3, 0))
            .revise(List.of(row(1, 5), row(2, 5), row(4, 5)), false);
    assertThat(revision.checklist().openRows()).containsExactly(row(2, 5));
    assertThat(revision.unclear()).isEmpty();
  }

  @Test
  void aRowThatMayBeAReachedOneIsUnclearUnlessTheWorkIsRepeatable() {
    Checklist checklist = reached(row(1, 0), row(1, 1));
    assertThat(checklist.revise(List.of(row(1, 5)), false).unclear()).containsExactly(row(1, 1));
    assertThat(checklist.revise(List.of(row(1, 5)), true).checklist().openRows())
        .containsExactly(row(1, 5));
  }

  @Test
  void aRevisionRemembersTheReachedRowsOfAnOpenId() {
    Checklist revised =
        reached(row(1, 0), row(1, 1)).revise(List.of(row(1, 0), row(1, 1)), false).checklist();
    assertThat(revised.revise(List.of(row(1, 0), row(1, 5)), false).checklist().openRows())
        .containsExactly(row(1, 5));
  }

  /**
   * The model is a table that maps each row's key to its count of changes. No key is ever used
   * twice.
   */
  @Property(tries = 500, seed = "7")
  void underRandomTrafficEachRowIsReachedOnceOrTheChecklistSaysThatItCannotTell(
      @ForAll Random random, @ForAll boolean sharedIds) {
    Map<Item, Integer> changes = new LinkedHashMap<>();
    Set<Item> inserted = new HashSet<>();
    int day = 0;
    while (day < 20) {
      changes.put(row(sharedIds ? day % 6 : day, day++), 0);
    }
    Checklist checklist = Checklist.of(List.copyOf(changes.keySet()));
    while (!checklist.open().isEmpty()) {
      for (Item next : checklist.openRows()) {
        Item other = List.copyOf(changes.keySet()).get(random.nextInt(changes.size()));
        Item fresh = row(other.id(), day++);
        switch (random.nextInt(8)) {
          case 0 -> changes.keySet().removeIf(key -> key.equals(other) && changes.size() > 1);
          case 1 -> {
            Item added = sharedIds ? fresh : row(100L + day, 0);
            changes.put(added, 0);
            inserted.add(added);
          }
          case 2, 3 -> {
            changes.put(fresh, changes.remove(other));
            if (inserted.contains(other)) {
              inserted.add(fresh);
            }
          }
          default -> {}
        }
        if (changes.computeIfPresent(next, (key, count) -> count + 1) != null) {
          checklist = checklist.tick(Set.of(next.row()));
        }
      }
      Checklist.Revision revision = checklist.revise(List.copyOf(changes.keySet()), false);
      assertThat(changes.values()).allMatch(count -> count <= 1);
      if (!revision.unclear().isEmpty()) {
        assertThat(sharedIds).isTrue();
        return;
      }
      checklist = revision.checklist();
    }
    assertThat(changes)
        .allSatisfy((key, count) -> assertThat(count == 1 || inserted.contains(key)).isTrue());
  }
}
