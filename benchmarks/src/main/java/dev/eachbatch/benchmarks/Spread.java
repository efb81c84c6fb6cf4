package dev.eachbatch.benchmarks;

import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;

/** The median of a figure's timed runs, and the least and the greatest of them. */
record Spread(double median, double least, double most) {
  /** Of all runs but the first, which warms up. */
  static Spread of(List<Double> runs) {
    List<Double> sorted = runs.stream().skip(1).sorted().toList();
    int last = sorted.size() - 1;
    return new Spread(
        (sorted.get(last / 2) + sorted.get((last + 1) / 2)) / 2, sorted.get(0), sorted.get(last));
  }

  /** Of the ratios in each run, so that a slow spell of the machine cancels out. */
  static Spread ratio(List<Double> runs, List<Double> base) {
    return of(IntStream.range(0, runs.size()).mapToObj(i -> runs.get(i) / base.get(i)).toList());
  }

  @Override
  public String toString() {
    return String.format(Locale.ROOT, "%.2f (%.2f-%.2f)", median, least, most);
  }
}
