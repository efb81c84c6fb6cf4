package dev.eachbatch.internal.plan.range;

import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * A task's place in its partition. It shrinks batches that prove too heavy, and lets them grow
 * back.
 */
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

  /** Skips what is left of the {@link #upcoming} range. */
  public void skip() {
    pending.remove();
    current = null;
  }

  /** Whether another batch follows the current one. */
  public boolean hasMore() {
    return pending.size() > 1 || cut().rest().isPresent();
  }

  /** Whether two or more batches may be left, as far as is known without a walk. */
  public boolean maySpanSeveral() {
    return pending.size() > 1 || pending.stream().anyMatch(next -> !next.walked());
  }

  /** The size that batches are cut to now. */
  public long rows() {
    return rows;
  }

  /** The current batch. It stays the same until {@link #advance} or {@link #shrink}. */
  public Range batch() {
    return cut().batch();
  }

  /** Moves past the current batch. If it was light, the next may be twice as large. */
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
   * Replaces the current batch with half of it, and no more than {@code most} rows.
   *
   * @return false if it cannot be made smaller: it is one row, one key value or one page
   */
  public boolean shrink(long most) {
    Cut<? extends Range> heavy = cut();
    long size = rows;
    while (size > 1 && !heavy.oversized()) {
      size = Math.max(1, Math.min(most, size / 2));
      Cut<? extends Range> part = cutter.cut(heavy.batch(), size);
      if (part.rest().isPresent()) {
        pending.remove();
        // Both remainders may be of any size, so they are marked as not walked.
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
