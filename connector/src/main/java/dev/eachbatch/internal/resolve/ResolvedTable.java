package dev.eachbatch.internal.resolve;

import dev.eachbatch.internal.catalog.Server;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.Sessions;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.range.IndexMatch;
import dev.eachbatch.internal.range.Key;
import dev.eachbatch.internal.range.Strategy;
import dev.eachbatch.internal.sql.IndexSql;
import dev.eachbatch.internal.sql.Settings;
import dev.eachbatch.internal.sql.Source;
import java.util.List;
import java.util.Optional;

/**
 * What the options ask to read, checked against the catalog, before any filter from Spark.
 *
 * @param key present exactly when the strategy is INDEX
 * @param columns of the rows that come out, which batchQuery and distinctKeys change
 * @param hasPages whether reading its pages is allowed, and gives all of its rows
 */
public record ResolvedTable(
    Options options,
    Server server,
    Table table,
    Strategy strategy,
    Optional<Key> key,
    Source source,
    List<Column> columns,
    Settings walkSettings,
    Settings batchSettings,
    boolean hasPages,
    List<String> advice) {

  /** Describes it, failing quickly if the server cannot be reached. */
  public static ResolvedTable load(Options options) {
    try (Session session = Sessions.of(options).open("catalog").firstContact()) {
      return load(session);
    }
  }

  /** Describes what the session's options name. */
  public static ResolvedTable load(Session session) {
    return new Resolver(session).resolve();
  }

  /** Describes it again, waiting out an outage. */
  public ResolvedTable reload() {
    return reload(options);
  }

  public static ResolvedTable reload(Options options) {
    try (Session session = Sessions.of(options).open("catalog")) {
      return load(session);
    }
  }

  public long batchRows() {
    return options.find(Option.BATCH_ROWS).orElseGet(table::batchRows);
  }

  /** Whether each action needs a snapshot of its own. */
  public boolean opensSnapshot() {
    return !options.has(Option.SNAPSHOT_ID)
        && (options.get(Option.SNAPSHOT) || strategy == Strategy.PAGES || keyMayMove());
  }

  public boolean underSnapshot() {
    return options.has(Option.SNAPSHOT_ID) || opensSnapshot();
  }

  /**
   * Whether we chose a key that does not identify its rows, such as updated_at. An update would
   * move a row from one batch to another.
   */
  public boolean keyMayMove() {
    return key.isPresent()
        && !key.get().unique()
        && table.stored()
        && !options.has(Option.KEY)
        && !source.distinct()
        && !key.get().columns().stream().map(KeyColumn::name).toList().equals(table.primaryKey());
  }

  /** The key, for work that cannot do without one. */
  public Key requireKey(String work) {
    String way = strategy == Strategy.PAGES ? "pages" : "one statement";
    boolean asked = options.get(Option.STRATEGY).equals("pages");
    String remedy = asked ? "Remove strategy=pages." : remedy(table);
    Errors.refuse(
        key.isEmpty(), "%s needs a key, and %s is read by %s. %s", work, table.name(), way, remedy);
    return key.get();
  }

  /** The index that finds rows by these columns. With none, each batch would scan the table. */
  public IndexMatch requireMatch(List<Column> wanted) {
    Optional<IndexMatch> match = IndexMatch.of(table, wanted);
    List<String> names = wanted.stream().map(column -> IndexSql.column(column.name())).toList();
    String remedy =
        table.stored()
            ? "Use other columns, or run: " + IndexSql.create(table, names) + ";"
            : "Name a table, not a view or a query.";
    Errors.refuse(
        match.isEmpty(),
        "No index of %s serves (%s), so each batch would scan it. %s",
        table.name(),
        String.join(", ", names),
        remedy);
    return match.get();
  }

  /** How to get a key. */
  static String remedy(Table table) {
    return table.stored()
        ? "Add a primary key, or run: "
            + IndexSql.create(table, List.of("<a column of many values>"))
            + ";"
        : "Set key to columns that an index of the underlying table serves.";
  }
}
