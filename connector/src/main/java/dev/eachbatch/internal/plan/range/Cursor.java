package dev.eachbatch.internal.plan.range;

import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** A task's place in its partition. It shrinks batches that prove too heavy, and regrows them. */
public final class Cursor {
  /** Cuts a batch of about that many rows off a range. */
  public interface Cutter {
    Cut<? extends Range> cut(Range range, long rows);
  }

  private record Pending(Range range, boolean walked) {}

  private final Deque<Pending> pending = new ArrayDeque<>();
  private final Cutter cutter;
  private final long fullRows;
  private long rows;
  private @Nullable Cut<? extends Range> current;

  public Cursor(Partition partition, long firstRows, long fullRows, Cutter cutter) {
    partition.batches().forEach(range -> pending.add(new Pending(range, partition.walked())));
    this.cutter = cutter;
    this.fullRows = fullRows;
    this.rows = Math.max(1, Math.min(firstRows, fullRows));
  }

  /** Appends a range of any size. */
  public void add(Range range) {
    pending.add(new Pending(range, false));
  }

  public boolean atEnd() {
    return pending.isEmpty();
  }

  /** The range that the next batch is cut from. */
  public Range upcoming() {
    return pending.element().range();
  }

  /** Passes over what is left of that range. */
  public void skip() {
    pending.remove();
    current = null;
  }

  /** Whether a batch follows the one to read. */
  public boolean hasMore() {
    return pending.size() > 1 || cut().rest().isPresent();
  }

  /** Whether two or more may be left, as far as is known without a walk. */
  public boolean maySpanSeveral() {
    return pending.size() > 1 || pending.stream().anyMatch(next -> !next.walked());
  }

  /** The size that batches are cut to now. */
  public long rows() {
    return rows;
  }

  /** The batch to read. It stays the same until {@link #advance} or {@link #shrink}. */
  public Range batch() {
    return cut().batch();
  }

  /** Moves past the batch. After a light one, the next may be twice as large. */
  public void advance(boolean light) {
    Optional<? extends Range> rest = cut().rest();
    Pending done = pending.remove();
    rest.ifPresent(range -> pending.addFirst(new Pending(range, done.walked())));
    current = null;
    if (light) {
      rows = Math.min(fullRows, rows * 2);
    }
  }

  /**
   * Replaces the batch with a smaller one: half of it, and no more than {@code most} rows.
   *
   * @return false if there is none: the batch is one row, one value or one page
   */
  public boolean shrink(long most) {
    Cut<? extends Range> heavy = cut();
    long size = rows;
    while (size > 1 && !heavy.oversized()) {
      size = Math.max(1, Math.min(most, size / 2));
      Cut<? extends Range> part = cutter.cut(heavy.batch(), size);
      if (part.rest().isPresent()) {
        pending.remove();
        // What was cut off earlier may be of any size; so may the rest of a batch that was heavy.
        heavy.rest().ifPresent(range -> pending.addFirst(new Pending(range, false)));
        pending.addFirst(new Pending(heavy.batch(), false));
        current = part;
        rows = size;
        return true;
      } else if (part.oversized()) {
        break;
      }
    }
    return false;
  }

  private Cut<? extends Range> cut() {
    if (current == null) {
      Pending next = pending.element();
      current =
          next.walked() && rows == fullRows
              ? Cut.whole(next.range())
              : cutter.cut(next.range(), rows);
    }
    return current;
  }
}
