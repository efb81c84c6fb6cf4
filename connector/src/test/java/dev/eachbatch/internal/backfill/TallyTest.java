package dev.eachbatch.internal.backfill;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.backfill.ledger.Checklist.Item;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class TallyTest {
  private static final long ID = 0x1234_5678_9abc_d007L;
  private static final List<Item> NONE = List.of();
  private static final List<Item> HERE = List.of(new Item(ID, 1));
  private static final List<Item> THERE = List.of(new Item(ID, 2));

  /** Returns the stored tally of an update that saw these rows before and after its work. */
  private static String batch(List<Item> before, List<Item> after) {
    Tally tally = new Tally();
    tally.updated(before, after);
    return tally.stored();
  }

  private static List<Integer> moved(List<Item> start, List<Item> end, String... batches) {
    Tally tally = new Tally();
    tally.atStart(start);
    Stream.of(batches).forEach(tally::add);
    tally.atEnd(end);
    return tally.moved();
  }

  @Test
  void aMovedRowShowsUnlessItWasMetOnce() {
    assertThat(moved(HERE, THERE)).containsExactly(7);
    assertThat(moved(HERE, THERE, batch(HERE, HERE), batch(THERE, THERE))).containsExactly(7);
    assertThat(moved(HERE, THERE, batch(HERE, HERE))).isEmpty();
    assertThat(moved(HERE, THERE, batch(THERE, THERE))).isEmpty();
  }

  @Test
  void aRowThatMovesWhileItsBatchRunsShows() {
    assertThat(moved(HERE, THERE, batch(HERE, NONE))).containsExactly(7);
    assertThat(moved(HERE, THERE, batch(HERE, HERE), batch(NONE, THERE))).containsExactly(7);
  }

  @Test
  void insertsAndDeletesNeverShow() {
    for (String met :
        List.of(batch(NONE, NONE), batch(HERE, HERE), batch(HERE, NONE), batch(NONE, HERE))) {
      assertThat(moved(HERE, NONE, met)).isEmpty();
      assertThat(moved(NONE, HERE, met)).isEmpty();
      assertThat(moved(HERE, HERE, met)).isEmpty();
    }
  }
}
