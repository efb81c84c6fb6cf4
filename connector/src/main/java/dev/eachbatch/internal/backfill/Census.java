package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.postgres.connection.TextRow;
import java.nio.ByteBuffer;
import java.nio.IntBuffer;
import java.util.Base64;
import java.util.List;
import java.util.stream.IntStream;

/**
 * What has come to and gone from a backfill's keys by other hands than its own, as sums of hashes.
 *
 * <p>A row that moves behind the backfill is missing from its batch and is there at the end. One
 * that moves ahead of it is in two batches and is there once. Either way the batches differ from
 * the start in a bucket whose identities are the same at the end as at the start, under other keys.
 * Inserts and deletes do not have that effect, though they hide a move in the same bucket.
 */
final class Census {
  private static final int BUCKETS = CensusSql.BUCKETS;

  /**
   * Where each series begins: the batches' identities less the start's; and the end's identities
   * and keys, less the start's and the backfill's own changes.
   */
  private static final int MET = 0;

  private static final int IDENTITIES = BUCKETS;
  private static final int KEYS = 2 * BUCKETS;

  /** They overflow, which keeps differences exact. */
  private final int[] sums = new int[3 * BUCKETS];

  /** Adds another, as the ledger holds it. */
  Census add(String stored) {
    IntBuffer other = ByteBuffer.wrap(Base64.getDecoder().decode(stored)).asIntBuffer();
    for (int i = 0; i < sums.length; i++) {
      sums[i] += other.get();
    }
    return this;
  }

  String stored() {
    ByteBuffer bytes = ByteBuffer.allocate(Integer.BYTES * sums.length);
    bytes.asIntBuffer().put(sums);
    return Base64.getEncoder().encodeToString(bytes.array());
  }

  /** This and the next two take the answers to {@link CensusSql#sums}. */
  void atStart(List<TextRow> rows) {
    count(rows, -1, -1);
  }

  Census inBatch(List<TextRow> before, List<TextRow> after) {
    count(before, 1, 1);
    count(after, 0, -1);
    return this;
  }

  void atEnd(List<TextRow> rows) {
    count(rows, 0, 1);
  }

  /** Whether the batches have met just the rows that were there at the start. */
  boolean even() {
    return IntStream.range(0, BUCKETS).allMatch(bucket -> sums[MET + bucket] == 0);
  }

  /**
   * The buckets in which a row has moved past the backfill.
   *
   * @param keyShowsIt whether a move changes the key
   */
  List<Integer> moved(boolean keyShowsIt) {
    return IntStream.range(0, BUCKETS)
        .filter(
            bucket ->
                sums[MET + bucket] != 0
                    && sums[IDENTITIES + bucket] == 0
                    && (sums[KEYS + bucket] != 0 || !keyShowsIt))
        .boxed()
        .toList();
  }

  private void count(List<TextRow> rows, int met, int present) {
    for (TextRow row : rows) {
      int bucket = (int) row.number("bucket");
      sums[MET + bucket] += met * (int) row.number("identities");
      sums[IDENTITIES + bucket] += present * (int) row.number("identities");
      sums[KEYS + bucket] += present * (int) row.number("keys");
    }
  }
}
