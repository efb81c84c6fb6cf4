package dev.eachbatch.internal.plan.resolve;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.Source;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.commons.lang3.math.NumberUtils;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** Measures numeric columns in a few rows, at a cost that does not grow with the table. */
public final class NumericSample {
  private static final int MOST_LEAVES = 4;
  private static final int PLACES = 16;
  private static final int PAGES_EACH = 8;
  private static final int MOST_ROWS = 10_000;

  /**
   * The sample's time limit. A view or a query may compute all its rows before it gives the first.
   */
  private static final Duration PATIENCE = Duration.ofSeconds(5);

  private NumericSample() {}

  /**
   * Returns the digits of each column, by name. The map is empty if the sample times out or fails;
   * the read itself then reports any error.
   */
  public static Map<String, Digits> of(
      Session session, ResolvedTable target, List<Column> columns) {
    List<Range> ranges = ranges(target);
    if (columns.isEmpty() || ranges.isEmpty()) {
      return Map.of();
    }
    // Filters are dropped: they could leave the sample empty, and a column's type would depend on
    // them.
    Source source = target.source();
    BatchSql sql =
        new BatchSql(
            source.batchQuery().isEmpty() ? source.unfiltered() : source.fenced(),
            target.key().orElse(null),
            Select.of(columns.stream().map(column -> Quote.name(column.name())).toList()));
    String query =
        "SELECT %s FROM (%s) sample"
            .formatted(
                columns.stream()
                    .flatMap(column -> NumericSql.digits(column).stream())
                    .collect(joining(", ")),
                ranges.stream()
                    .map(range -> "(" + sql.query(range, MOST_ROWS) + ")")
                    .collect(joining(" UNION ALL ")));
    try {
      List<@Nullable String> found =
          session.rows(target.batchSettings().limitedTo(PATIENCE), query).get(0).values();
      Map<String, Digits> digits = new HashMap<>();
      for (int i = 0; i < columns.size(); i++) {
        digits.put(
            columns.get(i).name(),
            new Digits(
                NumberUtils.toInt(found.get(2 * i)), NumberUtils.toInt(found.get(2 * i + 1))));
      }
      return digits;
    } catch (PostgresException failure) {
      if (!failure.timedOut() && !failure.lasting()) {
        throw failure.during("Cannot read " + target.table().name());
      }
      LoggerFactory.getLogger(NumericSample.class)
          .info("Cannot sample the numbers of {}: {}", target.table().name(), failure.getMessage());
      return Map.of();
    }
  }

  /**
   * Chooses pages spread over the largest leaves; or the first rows, for a relation with no pages.
   */
  private static List<Range> ranges(ResolvedTable target) {
    if (target.source().distinct()) {
      return List.of(Range.Keys.ALL);
    } else if (!target.hasPages()) {
      return List.of(
          Subtrees.typical(target.table())
              .<Range>map(branch -> new Range.InBranch(branch, null, Range.Matching.ALL, true))
              .orElse(Range.Matching.ALL));
    }
    List<Leaf> leaves =
        target.table().leaves().stream()
            .filter(leaf -> !leaf.busy() && leaf.pages() > 0)
            .sorted(Comparator.comparing(Leaf::pages).reversed())
            .limit(MOST_LEAVES)
            .toList();
    List<Range> ranges = new ArrayList<>();
    for (Leaf leaf : leaves) {
      int places = PLACES / leaves.size();
      if (leaf.pages() <= (long) places * PAGES_EACH) {
        ranges.add(new Range.Pages(leaf, 0, leaf.pages()));
        continue;
      }
      for (int i = 0; i < places; i++) {
        long from = (leaf.pages() - PAGES_EACH) * i / (places - 1);
        ranges.add(new Range.Pages(leaf, from, from + PAGES_EACH));
      }
    }
    return ranges;
  }
}
