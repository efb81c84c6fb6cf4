package dev.eachbatch.internal.copy.changes;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.copy.selection.ChosenTable;
import dev.eachbatch.internal.copy.selection.ListedRelation;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import dev.eachbatch.internal.postgres.catalog.QueryPlan;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.commons.collections4.ListUtils;
import org.apache.commons.io.IOUtils;
import org.slf4j.LoggerFactory;

/**
 * Proves many small tables unchanged in a few statements, where planning and scanning each would
 * take over twenty.
 *
 * <p>A table's <i>stamp</i> digests all that its plan is made from: the build, the options, the
 * settings and its catalog rows. While the stamp stays the same, so does its {@link
 * TableDefinition}. Only a plain table that is copied whole has one. A table that is not proved
 * unchanged here is planned as usual, so any doubt only costs time.
 */
public final class Stamps {
  /** A larger table is left to the tasks. */
  public static final long MOST_BYTES = 1 << 20;

  /** So many tables are locked and scanned by one statement. */
  private static final int TABLES_EACH = 20;

  private final Session session;
  private final Moment now;
  private final Map<String, String> byName = new TreeMap<>();

  /** A table, and the number of rows in its copy. */
  public record Copied(ListedRelation table, long rows) {}

  /** Reads the stamps under the session's snapshot, in one statement that locks no table. */
  public Stamps(
      Session session, DatabaseState database, String sparkVersion, List<ChosenTable> tables) {
    this.session = session;
    this.now = database.moment();
    Options options = session.options();
    Map<Long, String> plain = new HashMap<>();
    tables.stream()
        .filter(table -> !table.hides() && !table.relation().policed())
        .filter(table -> table.relation().parents().isEmpty())
        .forEach(table -> plain.put(table.relation().oid(), table.name()));
    // With either option, values may depend on the time zone.
    if (plain.isEmpty()
        || options.has(Option.CUSTOM_SCHEMA)
        || !options.get(Option.PREFER_TIMESTAMP_NTZ)) {
      return;
    }
    String context =
        TableDefinition.digestOf(
            List.of(
                build(),
                sparkVersion,
                database.settings(),
                options.find(Option.SESSION_INIT_STATEMENT).orElse(List.of()),
                options.without(Option.SNAPSHOT_ID).shaping()));
    session
        .rows(StampSql.stamps(plain.keySet(), context))
        .forEach(row -> byName.put(plain.get(row.number("oid")), row.text("stamp")));
  }

  /** Returns the stamp of each table that has one, by the table's name. */
  public Map<String, String> byName() {
    return byName;
  }

  /**
   * Returns the oids of the tables that have just the rows of an earlier moment in the snapshot. No
   * column is read, so one that has changed since the snapshot is no error here.
   */
  public Set<Long> unchanged(List<Copied> tables, Moment then) {
    Set<Long> found = new HashSet<>();
    if (!now.follows(then)) {
      return found;
    }
    // To wait for one table while holding others would block their DDL, or deadlock with it.
    Settings settings =
        session.basic().with("lock_timeout", "1").with("max_parallel_workers_per_gather", "0");
    for (List<Copied> some : ListUtils.partition(tables, TABLES_EACH)) {
      String sql =
          some.stream()
              .map(each -> StampSql.unchanged(each.table, each.rows, then.horizon(), MOST_BYTES))
              .collect(joining("\nUNION ALL "));
      try {
        String plan = ask(settings, CatalogSql.explain(sql)).get(0).text(0);
        if (!QueryPlan.parse(plan).needsExtension()) {
          ask(settings, sql).forEach(row -> found.add(row.number("oid")));
        }
      } catch (PostgresException failure) {
        if (failure.cancelled()) {
          throw failure.during("Cannot check the small tables");
        }
        LoggerFactory.getLogger(Stamps.class)
            .info("Some small tables are checked one by one: {}", failure.getMessage());
        // Any failure but a lock's may be slow, and come again for each group.
        if (!failure.locked()) {
          break;
        }
      }
    }
    return found;
  }

  private List<TextRow> ask(Settings settings, String sql) {
    return QueryResult.last(session.tryOnce(settings, List.of(sql))).rows();
  }

  /** Another build may map a type otherwise, even under the same version number. */
  private static String build() {
    try {
      return IOUtils.toString(requireNonNull(Stamps.class.getResource("build.txt")), UTF_8);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
