package dev.eachbatch.internal.plan.range;

import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd.Boundary;
import dev.eachbatch.internal.plan.range.KeyIndex.FoundKey;
import java.util.Optional;

/** Finds boundaries. Each one lies past the last, so a walk always ends. */
public final class Walk {
  private final KeyIndex index;

  public Walk(KeyIndex index) {
    this.index = index;
  }

  /** Cuts off a batch of at most {@code rows} rows; or of one key value, if that alone has more. */
  public Cut<Range.Keys> cut(Range.Keys range, long rows) {
    // A repeated value is found by comparing with the first key, so look that up if the range does
    // not start at one.
    Optional<Boundary> start =
        range.from() instanceof Boundary from && !from.after() ? Optional.of(from) : first(range);
    Optional<FoundKey> found = start.flatMap(s -> index.find(new Range.Keys(s, range.to()), rows));
    boolean repeats = found.isPresent() && found.get().repeats();
    Optional<Boundary> end =
        repeats
            ? first(new Range.Keys(found.get().boundary().past(), range.to()))
            : found.map(FoundKey::boundary);
    return new Cut<>(
        end.isPresent() ? new Range.Keys(range.from(), end.get()) : range,
        end.map(boundary -> new Range.Keys(boundary, range.to())),
        repeats);
  }

  public Optional<Boundary> first(Range.Keys range) {
    return index.find(range, 0).map(FoundKey::boundary);
  }
}
