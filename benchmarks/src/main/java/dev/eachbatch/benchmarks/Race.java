package dev.eachbatch.benchmarks;

import java.util.ArrayList;
import java.util.List;

/** Times contestants in turn, so that a slow spell of the machine falls on all of them. */
final class Race {
  interface Work {
    void run() throws Exception;
  }

  /** A contestant's median wall time, in seconds. */
  record Result(String name, double wall) {}

  private record Contestant(String name, Work work, List<Double> wall, List<Double> cpu) {}

  private final String title;
  private final Work prepare;
  private final List<Contestant> contestants = new ArrayList<>();

  Race(String title) {
    this(title, () -> {});
  }

  /** {@code prepare} runs before each contestant, off the clock. */
  Race(String title, Work prepare) {
    this.title = title;
    this.prepare = prepare;
  }

  /** The first whose name begins with "eachbatch", or else the first, is the base of the ratios. */
  void add(String name, Work work) {
    contestants.add(new Contestant(name, work, new ArrayList<>(), new ArrayList<>()));
  }

  void run(Chart chart, boolean drawn) throws Exception {
    List<Result> results = run();
    if (drawn) {
      chart.add(title, results);
    }
  }

  /** Prints a Markdown table too. */
  List<Result> run() throws Exception {
    for (int run = 0; run <= Bench.RUNS; run++) {
      for (Contestant contestant : contestants) {
        prepare.run();
        System.gc();
        double cpu = cpuSeconds();
        long start = System.nanoTime();
        contestant.work().run();
        contestant.wall().add((System.nanoTime() - start) / 1e9);
        contestant.cpu().add(cpuSeconds() - cpu);
      }
    }
    Contestant base =
        contestants.stream()
            .filter(c -> c.name().startsWith("eachbatch"))
            .findFirst()
            .orElse(contestants.get(0));
    System.out.printf(
        "%n| %s | Seconds | Ratio | JVM's CPU seconds |%n|---|---:|---:|---:|%n", title);
    for (Contestant c : contestants) {
      System.out.printf(
          "| %s | %s | %s | %s |%n",
          c.name(),
          Spread.of(c.wall()),
          c.equals(base) ? "1" : Spread.ratio(c.wall(), base.wall()),
          Spread.of(c.cpu()));
    }
    return contestants.stream()
        .map(c -> new Result(c.name(), Spread.of(c.wall()).median()))
        .toList();
  }

  static double seconds(Work work) throws Exception {
    System.gc();
    long start = System.nanoTime();
    work.run();
    return (System.nanoTime() - start) / 1e9;
  }

  private static double cpuSeconds() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos() / 1e9;
  }
}
