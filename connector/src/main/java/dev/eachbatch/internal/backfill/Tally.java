package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.Checklist;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Base64;
import java.util.BitSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.commons.collections4.SetUtils;

/**
 * Sums of hashes, in buckets by id, that compare three sets of rows: those at the start of a
 * backfill, those that its batches met, and those at its end.
 *
 * <p>A row that moves behind the backfill is met by no batch, and one that moves ahead of it by
 * two. Either way its bucket has the same ids at the end as at the start, in other places. An
 * insert or a delete never has that effect, though it hides a move in its own bucket.
 */
final class Tally {
  static final int BUCKETS = 4096;

  /** The offset of the sums of the ids that batches met, less the ids at the start. */
  private static final int MET = 0;

  /** The offset of the sums of the ids that others have added, less those they have removed. */
  private static final int IDS = BUCKETS;

  /** The offset of sums like those at {@link #IDS}, but of each id with its partition columns. */
  private static final int PLACES = 2 * BUCKETS;

  /** The sums wrap around, which keeps their differences exact. */
  private final int[] sums = new int[3 * BUCKETS];

  static int bucket(Checklist.Item row) {
    return (int) (row.id() & (BUCKETS - 1));
  }

  /** Adds a tally in its stored form. */
  void add(String stored) {
    byte[] bytes =
        Arrays.copyOf(Base64.getMimeDecoder().decode(stored), Integer.BYTES * sums.length);
    ByteBuffer other = ByteBuffer.wrap(bytes);
    for (int i = 0; i < sums.length; i++) {
      sums[i] += other.getInt();
    }
  }

  /** Returns the sums in Base64, less their trailing zeros, which are most of an update's tally. */
  String stored() {
    ByteBuffer bytes = ByteBuffer.allocate(Integer.BYTES * sums.length);
    bytes.asIntBuffer().put(sums);
    return Base64.getEncoder().encodeToString(BitSet.valueOf(bytes.array()).toByteArray());
  }

  void atStart(List<Checklist.Item> rows) {
    count(rows, -1, -1);
  }

  /** Counts a batch whose work may itself have added rows to its range, or removed some. */
  void changed(List<Checklist.Item> before, List<Checklist.Item> after) {
    count(before, 1, 1);
    count(after, 0, -1);
  }

  /**
   * Counts a batch whose work leaves each row in its range. The work may or may not have met a row
   * that came or went meanwhile, so that row's bucket is given a sum which no other batch evens
   * out.
   */
  void updated(List<Checklist.Item> before, List<Checklist.Item> after) {
    count(before, 1, 0);
    for (long id : SetUtils.disjunction(ids(before), ids(after))) {
      sums[MET + (int) (id & (BUCKETS - 1))] += (int) (id >> 12);
    }
  }

  void atEnd(List<Checklist.Item> rows) {
    count(rows, 0, 1);
  }

  /** Whether the batches have met each row of the start once, and no other row. */
  boolean even() {
    return uneven().findAny().isEmpty();
  }

  /** The buckets in which a row has moved past the backfill. */
  List<Integer> moved() {
    return uneven().filter(at -> sums[IDS + at] == 0 && sums[PLACES + at] != 0).boxed().toList();
  }

  /** The share of the buckets in which inserts or deletes would hide a move. */
  double hidden() {
    return IntStream.range(0, BUCKETS).filter(at -> sums[IDS + at] != 0).count() / (double) BUCKETS;
  }

  private IntStream uneven() {
    return IntStream.range(0, BUCKETS).filter(at -> sums[MET + at] != 0);
  }

  private void count(List<Checklist.Item> rows, int met, int present) {
    for (Checklist.Item row : rows) {
      int id = (int) (row.id() >> 32);
      sums[MET + bucket(row)] += met * id;
      sums[IDS + bucket(row)] += present * id;
      sums[PLACES + bucket(row)] += present * (int) row.row();
    }
  }

  private static Set<Long> ids(List<Checklist.Item> rows) {
    return rows.stream().map(Checklist.Item::id).collect(Collectors.toSet());
  }
}
