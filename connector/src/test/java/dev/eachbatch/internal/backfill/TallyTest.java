package dev.eachbatch.internal.backfill;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.backfill.Tally.Event;
import dev.eachbatch.internal.backfill.ledger.Checklist.Item;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import org.junit.jupiter.api.Test;

class TallyTest {
  private static final List<Item> NONE = List.of();
  private static final List<Item> HERE = List.of(new Item(7, 1));
  private static final List<Item> THERE = List.of(new Item(7, 2));

  private static String verdict(List<Item> start, List<Item> end, long[]... batches) {
    try (Tally tally = new Tally()) {
      tally.add(Tally.marks(start, Event.START));
      Stream.of(batches).forEach(tally::add);
      tally.add(Tally.marks(end, Event.END));
      Tally.Verdict verdict = tally.verdict();
      return tally.even()
          ? "right"
          : verdict.changedTwice()
              ? "twice"
              : end.stream().anyMatch(verdict::isMissed) ? "missed" : "right";
    }
  }

  private static long[] changed(List<Item> rows) {
    return Tally.marks(rows, Event.CHANGED);
  }

  @Test
  void aMovedRowShowsUnlessItWasMetOnce() {
    assertThat(verdict(HERE, THERE)).isEqualTo("missed");
    assertThat(verdict(HERE, HERE)).as("moved away and back").isEqualTo("missed");
    assertThat(verdict(HERE, THERE, changed(HERE), changed(THERE))).isEqualTo("twice");
    assertThat(verdict(HERE, HERE, changed(HERE), changed(THERE))).isEqualTo("twice");
    assertThat(verdict(HERE, HERE, changed(HERE), changed(HERE))).isEqualTo("twice");
    assertThat(verdict(HERE, THERE, changed(HERE))).isEqualTo("right");
    assertThat(verdict(HERE, THERE, changed(THERE))).isEqualTo("right");
    assertThat(verdict(HERE, THERE, changed(HERE), Tally.marks(THERE, Event.PASSED)))
        .isEqualTo("right");
  }

  @Test
  void aRowThatMovesWhileItsBatchRunsShows() {
    assertThat(verdict(HERE, THERE, Tally.marks(HERE, Event.LEFT))).isEqualTo("missed");
    assertThat(verdict(HERE, THERE, changed(HERE), Tally.marks(THERE, Event.ARRIVED)))
        .isEqualTo("twice");
    assertThat(verdict(HERE, HERE, Tally.marks(HERE, Event.LEFT))).isEqualTo("right");
  }

  @Test
  void insertsAndDeletesNeverShow() {
    for (long[] met :
        List.of(
            changed(NONE),
            changed(HERE),
            Tally.marks(HERE, Event.LEFT),
            Tally.marks(HERE, Event.ARRIVED))) {
      assertThat(verdict(HERE, NONE, met)).isEqualTo("right");
      assertThat(verdict(NONE, HERE, met)).isEqualTo("right");
    }
  }

  /** Each other row is at the start, is met and is at the end, or not, at random. */
  @Property(tries = 20, seed = "5")
  void noNumberOfInsertsAndDeletesHidesAMoveOrLooksLikeOne(
      @ForAll long seed, @ForAll @IntRange(max = 2) int meetings) {
    Random random = new Random(seed);
    List<Item> start = new ArrayList<>(HERE);
    List<Item> end = new ArrayList<>(THERE);
    List<Item> met = new ArrayList<>(List.of(HERE.get(0), THERE.get(0)).subList(0, meetings));
    for (int id = 8; id < 20_000; id++) {
      Item row = new Item(id, random.nextLong());
      int fate = random.nextInt(7);
      for (List<Item> rows :
          Stream.of(0, 1, 2)
              .filter(bit -> (fate >> bit & 1) == 1 && fate != 5)
              .map(List.of(start, met, end)::get)
              .toList()) {
        rows.add(row);
      }
    }
    met.add(new Item(3, 3));
    assertThat(verdict(start, end, changed(met)))
        .isEqualTo(List.of("missed", "right", "twice").get(meetings));
  }

  @Test
  void aFileGivesBackItsMarksAgainAndAgain() {
    try (MarkFile file = new MarkFile()) {
      LongStream.range(0, 40_000).forEach(mark -> file.add(-mark));
      assertThat(file.chunks().flatMapToLong(Arrays::stream).toArray())
          .isEqualTo(LongStream.range(0, 40_000).map(mark -> -mark).toArray());
      assertThat(file.sorted()).isEqualTo(LongStream.rangeClosed(-39_999, 0).toArray());
    }
  }
}
