package dev.eachbatch.internal.plan.walk;

import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import org.slf4j.LoggerFactory;

/**
 * A key cut into ranges of about equal rows by a sample of the table's pages, for tasks to walk in
 * parallel. PostgreSQL sorts the sample, so however poor it is, the ranges hold each row once.
 *
 * @param rows an estimate of the rows in all the ranges
 */
record SampledSplits(List<Range.Keys> ranges, long rows) {

  private static final long PAGES_EACH = 32;
  private static final long FEWEST_PAGES_EACH = 8;
  private static final long ROWS_EACH_PAGE = 32;
  private static final long MOST_PAGES = 16_384;

  /**
   * Samples the table. Returns empty if it is small, its pages may not be read, or the sample has
   * too few wanted rows.
   */
  static Optional<SampledSplits> of(
      Session session,
      Table table,
      WalkSpec walk,
      List<Leaf> leaves,
      Range.Keys range,
      long parts) {
    double rows = (double) Leaf.rows(leaves);
    if (rows < KeySplit.LARGE
        || !table.hasCtid()
        || table.rowSecurity()
        || walk.source().distinct()) {
      return Optional.empty();
    }
    long pages = leaves.stream().mapToLong(Leaf::pages).sum();
    long thinning = Math.max(1, (long) (rows / pages / ROWS_EACH_PAGE));
    long most = Math.min(pages, MOST_PAGES);
    for (long sampled = Math.min(most, Math.max(parts, 8) * PAGES_EACH); ; sampled = most) {
      List<TextRow> found;
      try {
        // Otherwise the planner might answer a partition's constraint by an index scan, for each
        // page.
        Settings settings = walk.settings().sorting().off("enable_indexscan");
        found =
            new KeyQueries(walk.key())
                .rows(
                    query -> session.rows(settings, query),
                    new SampleSql(walk.source(), walk.key(), range)
                        .boundaries(spread(leaves, pages, sampled), thinning, parts),
                    "part",
                    "total",
                    "pages");
      } catch (PostgresException failure) {
        if (failure.timedOut()) {
          LoggerFactory.getLogger(SampledSplits.class)
              .warn(
                  "A sample of {} pages of {} takes longer than statementTimeout, so the driver walks all of it.",
                  sampled,
                  walk.name());
          return Optional.empty();
        }
        throw failure;
      }
      long estimate =
          found.isEmpty()
              ? 0
              : (long) ((double) found.get(0).number("total") * thinning * pages / sampled);
      if (estimate >= KeySplit.LARGE / 2
          && found.get(0).number("pages") >= Math.min(parts * FEWEST_PAGES_EACH, sampled / 2)) {
        int columns = walk.key().columns().size();
        return Optional.of(
            new SampledSplits(
                range.cutAt(found.stream().skip(1).map(row -> row.boundary(columns)).toList()),
                estimate));
      } else if (sampled == most
          || (estimate < 10 * KeySplit.LARGE && rows / sampled < KeySplit.LARGE)) {
        // Few enough rows are wanted to walk them: a larger sample would cost more than it saves.
        return Optional.empty();
      }
    }
  }

  /** Picks one page from each of {@code count} equal stretches of the leaves, laid end to end. */
  private static Map<Leaf, List<Long>> spread(List<Leaf> leaves, long pages, long count) {
    Map<Leaf, List<Long>> chosen = new LinkedHashMap<>();
    Random random = new Random(pages);
    int leaf = 0;
    long before = 0;
    for (long i = 0; i < count; i++) {
      long page = random.nextLong(i * pages / count, (i + 1) * pages / count);
      while (page >= before + leaves.get(leaf).pages()) {
        before += leaves.get(leaf++).pages();
      }
      chosen.computeIfAbsent(leaves.get(leaf), unused -> new ArrayList<>()).add(page - before);
    }
    return chosen;
  }
}
