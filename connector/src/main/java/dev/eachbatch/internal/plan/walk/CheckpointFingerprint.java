package dev.eachbatch.internal.plan.walk;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What lay just behind a checkpoint when it was made. The JSON names are a released format.
 *
 * @param startAfter the stream's, up to which no row is wanted
 * @param rows a hash of the conditions that its rows meet
 * @param hashes of the last few keys, which begin at {@code hashedFrom}
 * @param types of the key's columns, with any time zone, on which their text and so their hashes
 *     depend
 * @param count of the last many keys, which begin at {@code countedFrom}. A beginning is null if it
 *     is the stream's.
 * @param xmin every transaction before this one had ended
 * @param sequence the one that fills the key's first column, if there is one
 */
public record CheckpointFingerprint(
    @Nullable List<@Nullable String> startAfter,
    long rows,
    List<Long> hashes,
    @Nullable List<@Nullable String> hashedFrom,
    String types,
    long count,
    @Nullable List<@Nullable String> countedFrom,
    long xmin,
    @Nullable Sequence sequence) {
  /**
   * The state of a sequence.
   *
   * @param file changes when it is restarted, or given another {@code definition}
   * @param last the value that it gave last; null if none, or the role may not see it
   */
  public record Sequence(long file, String definition, @Nullable Long last) {}

  /** Whether JSON has given it all that it needs. */
  boolean whole() {
    return hashes != null && types != null && count >= hashes.size() && xmin > 0;
  }
}
