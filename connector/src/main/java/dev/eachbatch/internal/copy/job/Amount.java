package dev.eachbatch.internal.copy.job;

import java.util.Collection;
import java.util.function.Function;

/** The size of some rows: their number, the parts or slices that they are in, and their bytes. */
public record Amount(long rows, long parts, long bytes) {
  public static final Amount NONE = new Amount(0, 0, 0);

  public static Amount ofRows(long rows) {
    return new Amount(rows, 0, 0);
  }

  public static <T> Amount sum(Collection<? extends T> items, Function<T, Amount> size) {
    return items.stream()
        .map(size)
        .reduce(NONE, (a, b) -> new Amount(a.rows + b.rows, a.parts + b.parts, a.bytes + b.bytes));
  }
}
