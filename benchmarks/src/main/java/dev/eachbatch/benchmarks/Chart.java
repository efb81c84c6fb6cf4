package dev.eachbatch.benchmarks;

import java.util.List;
import java.util.Locale;

/** A bar for each contestant's wall time. Each race has a scale of its own. */
final class Chart {
  private static final int LINE = 18;
  private static final int LEFT = 320;
  private static final int LONGEST = 340;

  private final StringBuilder shapes = new StringBuilder();
  private int height = 10;

  void add(String title, List<Race.Result> results) {
    double slowest = results.stream().mapToDouble(Race.Result::wall).max().orElseThrow();
    height += LINE;
    draw("<text x='10' y='%d' font-weight='bold'>%s</text>", height, title);
    for (Race.Result result : results) {
      height += LINE;
      long length = Math.max(1, Math.round(LONGEST * result.wall() / slowest));
      draw("<text x='20' y='%d'>%s</text>", height, result.name());
      draw(
          "<rect x='%d' y='%d' width='%d' height='13' fill='%s'/>",
          LEFT, height - 11, length, result.name().startsWith("eachbatch") ? "#d9530f" : "#9aa5b1");
      draw("<text x='%d' y='%d'>%.2f s</text>", LEFT + length + 6, height, result.wall());
    }
    height += LINE / 2;
  }

  String svg() {
    return "<svg xmlns='http://www.w3.org/2000/svg' width='730' height='%d' font-family='sans-serif' font-size='13'>\n<rect width='100%%' height='100%%' fill='white'/>\n%s</svg>\n"
        .formatted(height + 10, shapes);
  }

  @com.google.errorprone.annotations.FormatMethod
  private void draw(String shape, Object... values) {
    shapes.append(String.format(Locale.ROOT, shape, values)).append('\n');
  }
}
