package dev.eachbatch.internal.plan.resolve;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.range.IndexMatch;
import dev.eachbatch.internal.plan.range.Strategy;
import dev.eachbatch.internal.postgres.catalog.RelationFacts;
import dev.eachbatch.internal.postgres.catalog.Server;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/**
 * What the options ask to read, checked against the catalog, before any filter from Spark.
 *
 * @param key present exactly when the strategy is INDEX
 * @param columns the columns of the result, which batchQuery and distinctKeys change
 * @param locks about how many locks a statement on the whole table takes
 * @param hasPages whether the table may be read by pages, and that gives all its rows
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
    long locks,
    List<String> advice) {
  private static final long TINY_BYTES = 1 << 20;
  private static final long MOST_ROWS_IN_A_PAGE = 291;

  /** Resolves the options, and fails quickly if the server cannot be reached. */
  public static ResolvedTable load(Options options) {
    try (Session session = Sessions.of(options).open("catalog").firstContact()) {
      return load(session);
    }
  }

  /** Resolves the session's options. */
  public static ResolvedTable load(Session session) {
    return new Resolver(session).resolve(false, Optional.empty());
  }

  /** Resolves the session's options, leaving out the table's inheritance children. */
  public static ResolvedTable loadAlone(Session session, Optional<RelationFacts> known) {
    return new Resolver(session).resolve(true, known);
  }

  /** Resolves the options again, and waits out an outage. */
  public ResolvedTable reload() {
    return reload(options);
  }

  public static ResolvedTable reload(Options options) {
    try (Session session = Sessions.of(options).open("catalog")) {
      return load(session);
    }
  }

  /** Returns a copy with other options, which may differ only in how the work is shared out. */
  public ResolvedTable under(Options others) {
    return new ResolvedTable(
        others,
        server,
        table,
        strategy,
        key,
        source,
        columns,
        walkSettings,
        batchSettings,
        hasPages,
        locks,
        advice);
  }

  /** Returns a copy whose result has these columns. */
  public ResolvedTable giving(List<Column> some) {
    return new ResolvedTable(
        options,
        server,
        table,
        strategy,
        key,
        source,
        some,
        walkSettings,
        batchSettings,
        hasPages,
        locks,
        advice);
  }

  public long batchRows() {
    return options.find(Option.BATCH_ROWS).orElseGet(table::batchRows);
  }

  /** Whether each action needs a snapshot of its own. */
  public boolean opensSnapshot() {
    return !options.has(Option.SNAPSHOT_ID)
        && (options.get(Option.SNAPSHOT) || strategy == Strategy.PAGES || rowsMayMove());
  }

  /**
   * Whether an update could move a row from one batch to another because of how we chose to read,
   * so that a snapshot is needed.
   */
  public boolean rowsMayMove() {
    return keyMayMove() || movesBetweenLeaves();
  }

  /**
   * Whether the table must be read partition by partition although its key does not decide the
   * partition. An update could then move a row to a partition that was already read.
   */
  public boolean movesBetweenLeaves() {
    return anyOrder() && !keyLeadsToLeaf() && table.crowded();
  }

  /**
   * Whether the table is read partition by partition. That is done to spare locks, or when it needs
   * no extra snapshot.
   */
  public boolean byLeaf() {
    return anyOrder() && (keyLeadsToLeaf() || underSnapshot());
  }

  /**
   * Whether partitions may be read separately. For distinctKeys and batchQuery, the rows of one key
   * value must stay together.
   */
  private boolean anyOrder() {
    boolean grouped =
        source.distinct() || (options.has(Option.KEY) && !source.batchQuery().isEmpty());
    return table.kind() == Table.Kind.PARTITIONED
        && strategy != Strategy.SINGLE
        && (!grouped
            || (!source.distinct()
                && keyNames(Integer.MAX_VALUE).containsAll(table.partitionColumns())));
  }

  private boolean keyLeadsToLeaf() {
    return keyNames(table.partitionColumns().size()).equals(table.partitionColumns());
  }

  private Set<String> keyNames(int first) {
    return key.stream()
        .flatMap(walked -> walked.columns().stream())
        .limit(first)
        .map(KeyColumn::name)
        .collect(toSet());
  }

  /** Whether the table is so small on disk that it is one batch, and needs no walk. */
  public boolean tiny() {
    boolean sized = options.has(Option.BATCH_ROWS) || options.has(Option.MAX_ROWS_PER_SECOND);
    return table.kind() == Table.Kind.PLAIN
        && hasPages
        && table.bytes() <= TINY_BYTES
        && (!sized
            || table.leaves().get(0).pages() * MOST_ROWS_IN_A_PAGE
                <= Math.min(
                    batchRows(), options.find(Option.MAX_ROWS_PER_SECOND).orElse(Long.MAX_VALUE)));
  }

  /**
   * Limits the number of tasks, so that they neither exceed the role's connections nor take over
   * half of the server's lock table.
   */
  public long mostTasks(long wanted, long locksEach) {
    long byLocks = locksEach > Branch.CROWDED ? server.locks() / 2 / locksEach : wanted;
    long connections = server.connections() - (underSnapshot() ? 1 : 0);
    return Math.max(1, Math.min(wanted, Math.min(byLocks, connections)));
  }

  /** Returns the warning for statements that each take this many locks, if that is too many. */
  public List<String> lockAdvice(long locksEach, String remedy) {
    return locksEach <= Branch.CROWDED
        ? List.of()
        : List.of(
            "Each statement on %s locks its partitions and their indexes, about %d in all, so few tasks run at a time, to spare the server's lock table. %s"
                .formatted(table.name(), locksEach, remedy));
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

  /** Returns the key, or fails with the remedy if the named work cannot have one. */
  public Key requireKey(String work) {
    String way = strategy == Strategy.PAGES ? "pages" : "one statement";
    boolean asked = options.get(Option.STRATEGY).equals("pages");
    String remedy = asked ? "Remove strategy=pages." : remedy(table);
    Errors.refuse(
        key.isEmpty(), "%s needs a key, and %s is read by %s. %s", work, table.name(), way, remedy);
    return key.get();
  }

  /**
   * Returns the index that finds rows by these columns. Fails if there is none, since each batch
   * would scan the table.
   */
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

  /** Tells the user how to give a table a key. */
  static String remedy(Table table) {
    return table.stored()
        ? "Add a primary key, or run: "
            + IndexSql.create(table, List.of("<a column of many values>"))
            + ";"
        : "Set key to columns that an index of the underlying table serves.";
  }
}
