package dev.eachbatch.it.queries;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertAll;

import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Seeds;
import dev.eachbatch.it.fixture.Sparks;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.regex.Pattern;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Random whole queries give the same rows over PostgreSQL as over Parquet copies of its tables. */
class QueryDifferentialIT extends InSchema {
  private static final int MOST_FAILURES = 10;
  private static final String ON_UNREPRESENTABLE = "spark.datasource.eachbatch.onUnrepresentable";

  /** Something that can happen in a case, with the least percentage of cases that must show it. */
  private enum Event {
    SOME_ROWS_COMPARED(60),
    FILTER_PUSHED(12),
    AGGREGATE_PUSHED(5),
    LIMIT_PUSHED(5),
    RUNTIME_FILTER_USED(15),
    /** This event is counted but not required, since a short run may never meet it. */
    NAN_REFUSED(0);

    private final int leastPercent;

    Event(int leastPercent) {
      this.leastPercent = leastPercent;
    }
  }

  private final Map<Event, Integer> events = new EnumMap<>(Event.class);
  private Engines engines;

  @Test
  void sameRowsAsOverParquet(@TempDir Path directory) {
    Cost.reset(db);
    engines = new Engines(db, directory);
    List<AssertionError> failures = new ArrayList<>();
    int cases = 0;
    for (long seed : Seeds.of(2183, 50)) {
      Random random = new Random(seed);
      Query query = Generator.query(random);
      if (!engines.canRun(query)) {
        continue;
      }
      cases++;
      Map<String, String> settings = settings(random);
      try {
        check(query, settings, random.nextInt(4) == 0);
      } catch (Exception | AssertionError e) {
        failures.add(new AssertionError(report(seed, query, settings, e), e));
      }
      if (failures.size() == MOST_FAILURES) {
        break;
      }
    }
    System.out.printf("%d whole queries, %d failed: %s%n", cases, failures.size(), events);
    assertAll(
        failures.stream()
            .map(
                failure ->
                    () -> {
                      throw failure;
                    }));
    if (!Seeds.replaying()) {
      for (Event event : Event.values()) {
        assertThat(100.0 * events.getOrDefault(event, 0) / cases)
            .as("percentage of cases with %s", event)
            .isGreaterThanOrEqualTo(event.leastPercent);
      }
    }
  }

  private static Map<String, String> settings(Random random) {
    Map<String, String> settings = new TreeMap<>();
    settings.put("spark.sql.adaptive.enabled", "" + random.nextBoolean());
    settings.put("spark.sql.codegen.wholeStage", "" + random.nextBoolean());
    settings.put("spark.datasource.eachbatch.batchRows", "" + (40 + random.nextInt(120)));
    settings.put("spark.datasource.eachbatch.numPartitions", "" + (1 + random.nextInt(2)));
    if (random.nextInt(5) == 0) {
      // With no broadcast to take its keys from, a runtime filter runs as a subquery of its own.
      settings.put("spark.sql.autoBroadcastJoinThreshold", "-1");
      settings.put("spark.sql.optimizer.dynamicPartitionPruning.reuseBroadcastOnly", "false");
    }
    if (random.nextInt(6) == 0) {
      settings.put("spark.datasource.eachbatch.snapshot", "true");
    }
    if (random.nextInt(3) == 0) {
      settings.put(ON_UNREPRESENTABLE, "null");
    }
    return settings;
  }

  private void check(Query query, Map<String, String> settings, boolean again) {
    List<String> expected = lines(query, engines.overParquet(query));
    Cost.reset(db);
    try {
      engines.overPostgres(query, settings, rows -> compare(query, rows, expected, again));
    } catch (Exception e) {
      if (settings.containsKey(ON_UNREPRESENTABLE)
          || !query.tables().contains(Table.WITH_NAN)
          || !Sparks.isUnrepresentable(e)) {
        throw e;
      }
      count(Event.NAN_REFUSED, true);
      return;
    }
    count(Event.SOME_ROWS_COMPARED, !expected.isEmpty());
    countPushdown(query);
  }

  /** A second collect() reuses the first one's plan and partitions; count() plans anew. */
  private static void compare(
      Query query, Dataset<Row> rows, List<String> expected, boolean again) {
    assertSame("the first collect()", lines(query, rows.collectAsList()), expected);
    if (again) {
      assertSame("the second collect()", lines(query, rows.collectAsList()), expected);
      assertThat(rows.count()).as("count()").isEqualTo(expected.size());
    }
  }

  private static void assertSame(String action, List<String> actual, List<String> expected) {
    int same = 0;
    while (same < Math.min(actual.size(), expected.size())
        && actual.get(same).equals(expected.get(same))) {
      same++;
    }
    assertThat(actual.stream().skip(same).limit(3).toList())
        .as("%s gave %d rows for %d; after row %d", action, actual.size(), expected.size(), same)
        .isEqualTo(expected.stream().skip(same).limit(3).toList());
  }

  private static List<String> lines(Query query, List<Row> rows) {
    List<String> lines = rows.stream().map(Row::toString).toList();
    return query.ordered() ? lines : lines.stream().sorted().toList();
  }

  /** Counts pushdown in the server's statements, since Spark's plan also shows unused offers. */
  private void countPushdown(Query query) {
    String batches =
        String.join(
            "\n",
            db.column(
                "SELECT query FROM extensions.pg_stat_statements WHERE query LIKE 'SELECT eachbatch.%' AND rows > 0"));
    // These columns have no index, so a condition on them cannot be a walk's range.
    count(Event.FILTER_PUSHED, has(batches, "\"(v|tag|price)\"\\S*( COLLATE \\S+)? ([<=>]|IN )"));
    count(Event.AGGREGATE_PUSHED, has(batches, "\\b(count|sum|max)\\(|GROUP BY"));
    count(Event.LIMIT_PUSHED, has(batches, "LIMIT \\S+\\) eachbatch"));
    // A list of keys that is not in the query can only have come from a join.
    count(
        Event.RUNTIME_FILTER_USED,
        has(batches, "= ANY|eachbatch_keys") && !has(query.toString(), "(id|ref) IN \\(\\d"));
  }

  private static boolean has(String text, String pattern) {
    return Pattern.compile(pattern).matcher(text).find();
  }

  private void count(Event event, boolean happened) {
    events.merge(event, happened ? 1 : 0, Integer::sum);
  }

  private static String report(long seed, Query query, Map<String, String> settings, Throwable e) {
    return """
        Seed %d: %s
        %s
        Settings: %s
        Replay: mvn verify -Dit.test=QueryDifferentialIT -Dseed=%d
        """
        .formatted(seed, e.getMessage(), query, settings, seed);
  }
}
