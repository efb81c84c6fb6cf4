package dev.eachbatch.internal.plan.walk;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A summary of the rows just before a checkpoint, by which a stream notices rows that arrive there
 * late. The JSON names are a released format.
 *
 * @param startAfter the stream's option startAfter, up to which no row is wanted
 * @param rows a hash of the conditions that the stream's rows meet
 * @param hashes the hashes of the last few keys, from {@code hashedFrom} on
 * @param types the types of the key's columns and any time zone, on which the hashes depend
 * @param count the number of keys from {@code countedFrom} on. Either start is null if it is the
 *     stream's own.
 * @param xmin every transaction before this one had ended
 * @param sequence the sequence that fills the key's first column, if there is one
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
   * @param file changes when the sequence is restarted, or given another {@code definition}
   * @param last the value that it gave last; null if none, or the role may not see it
   */
  public record Sequence(long file, String definition, @Nullable Long last) {}

  /** Whether the stored JSON had every required field. */
  boolean whole() {
    return hashes != null && types != null && count >= hashes.size() && xmin > 0;
  }
}
