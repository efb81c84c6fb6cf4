package dev.eachbatch.internal.plan.range;

import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import java.util.Optional;

/**
 * The one question that a walk asks of an index. PostgreSQL answers it, and in tests a sorted list
 * does.
 */
public interface KeyIndex {

  /** The key that follows the first {@code offset} rows of the range, if it has that many. */
  Optional<FoundKey> find(Range.Keys range, long offset);

  /** A key, and whether it equals the one at which the range begins. */
  record FoundKey(RangeEnd.Boundary boundary, boolean repeats) {}
}
