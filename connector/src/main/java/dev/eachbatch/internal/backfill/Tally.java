package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.Checklist;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.LongPredicate;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/**
 * Compares three sets of rows: those at the start of a backfill, those that its batches met, and
 * those at its end.
 *
 * <p>Each row is one mark of 64 bits: a hash of its id, a hash of its place, and what happened to
 * it. The marks are spread over temporary files, so that memory holds only one file and the
 * differences.
 */
@SuppressWarnings("EnumOrdinal") // A mark stores its event's ordinal.
final class Tally implements AutoCloseable {
  /** What happened to a row. The ordinals are a stored format. */
  enum Event {
    /** The row was there before the first batch. */
    START,
    /** A batch met the row, and could not have changed it in a way that matters twice. */
    PASSED,
    /** A batch changed the row. */
    CHANGED,
    /** The row appeared while its batch ran, and may have been changed. */
    ARRIVED,
    /** The row vanished while its batch ran, perhaps before the work could meet it. */
    LEFT,
    /** The row is there after the last batch. */
    END
  }

  /**
   * What the marks show.
   *
   * @param changedTwice whether two rows with one id were changed, of which one was not there at
   *     the start and one is not there at the end
   * @param missed the sorted {@link #row}s that no batch met, and whose id had a row at the start
   *     that no batch met either
   */
  @SuppressWarnings("ArrayRecordComponent") // Verdicts are never compared.
  record Verdict(boolean changedTwice, long[] missed) {
    boolean isMissed(Checklist.Item item) {
      return Arrays.binarySearch(missed, row(mark(item, Event.START))) >= 0;
    }
  }

  private static final int FILES = 64;
  private static final int EVENT_BITS = 3;
  private static final int PLACE_BITS = 19;

  private final List<MarkFile> files = Stream.generate(MarkFile::new).limit(FILES).toList();

  /** The sum of a hash of each row that was met, less that of each row at the start. */
  private long balance;

  static long[] marks(Collection<Checklist.Item> rows, Event event) {
    return rows.stream().mapToLong(row -> mark(row, event)).toArray();
  }

  void add(long[] marks) {
    for (long mark : marks) {
      long hash = new SplittableRandom(row(mark)).nextLong();
      balance +=
          switch (Event.values()[event(mark)]) {
            case START -> -hash;
            case PASSED, CHANGED, ARRIVED -> hash;
            case LEFT, END -> 0;
          };
      files.get(Math.floorMod(hash, FILES)).add(mark);
    }
  }

  /** Whether the batches have met each row of the start once, in its place, and no other row. */
  boolean even() {
    return balance == 0;
  }

  /** Compares the marks, once those of the end have been added. */
  Verdict verdict() {
    LongStream.Builder unmetAtStart = LongStream.builder();
    LongStream.Builder unmetAtEnd = LongStream.builder();
    LongStream.Builder vanished = LongStream.builder();
    LongStream.Builder appeared = LongStream.builder();

    for (MarkFile file : files) {
      long[] marks = file.sorted();
      for (int at = 0; at < marks.length; ) {
        long row = row(marks[at]);
        int[] counts = new int[1 << EVENT_BITS];
        for (; at < marks.length && row(marks[at]) == row; at++) {
          counts[event(marks[at])]++;
        }
        int start = counts[Event.START.ordinal()];
        int end = counts[Event.END.ordinal()];
        int met = counts[Event.PASSED.ordinal()] + counts[Event.CHANGED.ordinal()];
        int changed = counts[Event.CHANGED.ordinal()] + counts[Event.ARRIVED.ordinal()];
        addIf(start > met, unmetAtStart, id(row));
        addIf(end > met + counts[Event.LEFT.ordinal()], unmetAtEnd, row);
        addIf(changed > end, vanished, id(row));
        addIf(changed > start, appeared, id(row));
      }
    }
    return new Verdict(
        anyChangedTwice(appeared.build().filter(among(vanished.build()))),
        unmetAtEnd.build().filter(ofId(among(unmetAtStart.build()))).sorted().toArray());
  }

  @Override
  public void close() {
    files.forEach(MarkFile::close);
  }

  /**
   * Whether one of these ids has two marks of a change. One such mark is of a row that was
   * inserted, and later deleted.
   */
  private boolean anyChangedTwice(LongStream ids) {
    LongPredicate suspect = ofId(among(ids));
    long[] changes =
        files.stream()
            .flatMap(MarkFile::chunks)
            .flatMapToLong(Arrays::stream)
            .filter(
                mark ->
                    event(mark) == Event.CHANGED.ordinal()
                        || event(mark) == Event.ARRIVED.ordinal())
            .map(Tally::row)
            .filter(suspect)
            .map(Tally::id)
            .sorted()
            .toArray();
    return IntStream.range(1, changes.length).anyMatch(i -> changes[i] == changes[i - 1]);
  }

  private static LongPredicate among(LongStream values) {
    long[] sorted = values.sorted().toArray();
    return value -> Arrays.binarySearch(sorted, value) >= 0;
  }

  private static LongPredicate ofId(LongPredicate ids) {
    return row -> ids.test(id(row));
  }

  private static void addIf(boolean wanted, LongStream.Builder values, long value) {
    if (wanted) {
      values.add(value);
    }
  }

  private static long mark(Checklist.Item item, Event event) {
    long place = item.row() & ((1L << PLACE_BITS) - 1);
    return (((item.id() << PLACE_BITS) | place) << EVENT_BITS) | event.ordinal();
  }

  private static int event(long mark) {
    return (int) (mark & ((1 << EVENT_BITS) - 1));
  }

  /** A mark without its event. */
  private static long row(long mark) {
    return mark >> EVENT_BITS;
  }

  private static long id(long row) {
    return row >> PLACE_BITS;
  }
}
