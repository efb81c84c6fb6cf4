package dev.eachbatch.internal.model;

import java.util.List;
import java.util.Optional;

/**
 * A range, split into its first batch and the rest.
 *
 * @param oversized whether the batch is a single key value with more rows than were asked for
 */
public record Cut<R extends Range>(R batch, Optional<R> rest, boolean oversized) {
  public static <R extends Range> Cut<R> whole(R range) {
    return new Cut<>(range, Optional.empty(), false);
  }

  /** Takes the keys of a range up to an end that lies inside it, or is its own, as a batch. */
  public static Cut<Range.Keys> at(Range.Keys range, RangeEnd end) {
    return end.equals(range.to())
        ? whole(range)
        : new Cut<>(
            new Range.Keys(range.from(), end), Optional.of(new Range.Keys(end, range.to())), false);
  }

  /** Takes the first {@code keys} keys of a lookup as a batch. */
  public static Cut<Range.Values> of(Range.Values range, long keys) {
    List<List<String>> all = range.keys();
    return keys >= all.size()
        ? whole(range)
        : new Cut<>(
            new Range.Values(range.lookupKey(), List.copyOf(all.subList(0, (int) keys))),
            Optional.of(
                new Range.Values(
                    range.lookupKey(), List.copyOf(all.subList((int) keys, all.size())))),
            false);
  }

  /** Takes leaves with up to {@code rows} rows in all as a batch, and at least one leaf. */
  public static Cut<Range.Leaves> of(Range.Leaves range, long rows) {
    List<Leaf> all = range.leaves();
    int taken = 1;
    while (taken < all.size() && Leaf.rows(all.subList(0, taken + 1)) <= rows) {
      taken++;
    }
    return taken == all.size()
        ? whole(range)
        : new Cut<>(
            new Range.Leaves(List.copyOf(all.subList(0, taken))),
            Optional.of(new Range.Leaves(List.copyOf(all.subList(taken, all.size())))),
            false);
  }

  /** Returns this cut with both parts confined to a branch. */
  public Cut<Range.InBranch> within(Range.InBranch whole) {
    return new Cut<>(whole.with(batch), rest.map(whole::with), oversized);
  }

  /** Cuts a page range, given how many pages its leaf has now. */
  public static Cut<Range.Pages> of(Range.Pages range, long rows, long leafPages) {
    long end = range.from() + Math.max(1, (long) (rows / range.leaf().rowsPerPage()));
    if (end >= Math.min(range.to(), leafPages)) {
      return whole(range);
    }
    return new Cut<>(
        new Range.Pages(range.leaf(), range.from(), end),
        Optional.of(new Range.Pages(range.leaf(), end, range.to())),
        false);
  }
}
