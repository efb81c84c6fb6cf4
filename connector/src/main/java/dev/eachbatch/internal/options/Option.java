package dev.eachbatch.internal.options;

import dev.eachbatch.internal.common.Errors;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** One option: its name, its default, its line in the docs, and how its text is read. */
public final class Option<T> {
  private static final List<Option<?>> DECLARED = new ArrayList<>();

  public static final Option<String> URL =
      text("url", "`jdbc:postgresql://`, `postgresql://` or `postgres://` URL. Required.");
  public static final Option<String> USER = text("user", "The role, unless the URL has it.");
  public static final Option<String> PASSWORD =
      text("password", "Its password, unless the URL or `~/.pgpass` has it.");
  public static final Option<String> DBTABLE =
      sql("dbtable", "A table or view, written as in SQL, or a subquery with an alias (SQL).");
  public static final Option<String> QUERY = sql("query", "A SELECT, in place of `dbtable` (SQL).");
  public static final Option<List<KeyPart>> KEY =
      new Option<>(
          "key",
          null,
          KeyPart::parse,
          "The columns or indexed expressions to walk, as in ORDER BY (SQL). Chosen if not given.");
  public static final Option<Long> BATCH_ROWS =
      count(
          "batchRows",
          null,
          "Rows in a batch. If not given, about 4 MiB of them; backfills and writes adapt.");
  public static final Option<Long> NUM_PARTITIONS =
      count(
          "numPartitions",
          "16",
          "The most tasks, and so the most connections. For backfills and writes, 4.");
  public static final Option<String> STRATEGY =
      choice(
          "strategy",
          List.of("auto", "index", "pages"),
          "`index` (key ranges) or `pages` (ctid ranges, always under a snapshot).");
  public static final Option<String> INDEX_WHERE =
      sql(
          "indexWhere",
          "A condition on the walk and the batches, to match a partial or prefix index (SQL).");
  public static final Option<String> WHERE =
      sql("where", "A condition on each batch only. It sees the table under its own name (SQL).");
  public static final Option<String> BATCH_QUERY =
      sql("batchQuery", "A SELECT for each batch, whose rows are the relation `batch` (SQL).");
  public static final Option<Boolean> DISTINCT_KEYS =
      flag("distinctKeys", "false", "Return only the key's distinct values, by skip scan.");
  public static final Option<Boolean> SNAPSHOT =
      flag("snapshot", "false", "All batches of one action see one moment.");
  public static final Option<String> SNAPSHOT_ID =
      new Option<>("snapshotId", null, Values::snapshotId, "Read under this exported snapshot.");
  public static final Option<Duration> SNAPSHOT_MAX_AGE =
      duration("snapshotMaxAge", "6h", "A snapshot that eachbatch holds is released after this.");
  public static final Option<Duration> STATEMENT_TIMEOUT =
      duration(
          "statementTimeout", "30s", "A slower batch is halved and tried again. `0` is no limit.");
  public static final Option<Duration> LOCK_TIMEOUT =
      duration(
          "lockTimeout",
          "500ms",
          "A batch that waits longer for a lock backs off and tries again. `0` is no limit.");
  public static final Option<Long> MAX_ROWS_PER_SECOND =
      count(
          "maxRowsPerSecond",
          null,
          "The most rows that the whole job scans or writes in a second.");
  public static final Option<String> ON_UNREPRESENTABLE =
      choice(
          "onUnrepresentable",
          List.of("fail", "null"),
          "Or `null`: what a value gets that its Spark type cannot hold.");
  public static final Option<Long> MAX_ROWS_PER_TRIGGER =
      count("maxRowsPerTrigger", "5000000", "Streams: the most rows in one micro-batch.");
  public static final Option<String> START_AFTER =
      text("startAfter", "Streams: the key to start after, when there is no checkpoint yet.");
  public static final Option<Duration> SETTLE_TIME =
      duration("settleTime", "0", "Streams: how long a key is left alone after it is first seen.");
  public static final Option<Duration> BATCH_TIME =
      duration("batchTime", "500ms", "Backfills and writes: the time that batches adapt toward.");
  public static final Option<Duration> BATCH_PAUSE =
      duration("batchPause", "0", "Backfills and writes: how long each task rests after a batch.");
  public static final Option<Duration> MAX_REPLICATION_LAG =
      new Option<>(
          "maxReplicationLag",
          null,
          Values::duration,
          "Backfills and writes: wait while a replica is further behind than this duration.");
  public static final Option<String> THROTTLE_QUERY =
      sql("throttleQuery", "Backfills and writes: wait while this SELECT returns true (SQL).");
  public static final Option<List<String>> LEDGER_TABLE =
      new Option<>(
          "ledgerTable",
          "eachbatch_backfills",
          text -> Values.names(text, "."),
          "Backfills: where progress is kept. Without a schema, it is in the table's.");
  public static final Option<Operation> OPERATION =
      new Option<>(
          "operation",
          "insert",
          text -> Values.oneOf(text, List.of(Operation.values())),
          "Writes: or `update`, `upsert` or `delete`.");
  public static final Option<List<String>> MATCH_KEY =
      new Option<>(
          "matchKey",
          null,
          text -> Values.names(text, ","),
          "Writes: the columns that find a row. The primary key if not given.");
  public static final Option<String> ON_DUPLICATE_KEY =
      choice(
          "onDuplicateKey",
          List.of("fail", "any"),
          "Writes: rows that share a key fail an update or upsert. With `any`, every operation takes one of them.");
  public static final Option<String> ON_MISSING_ROW =
      choice(
          "onMissingRow",
          List.of("ignore", "fail"),
          "Writes: or `fail`, if an update or delete finds no row.");
  public static final Option<String> CUSTOM_SCHEMA =
      text("customSchema", "Spark types for some columns: `price DECIMAL(38,4), body STRING`.");
  public static final Option<Boolean> PREFER_TIMESTAMP_NTZ =
      flag(
          "preferTimestampNTZ",
          null,
          "Read `timestamp` and `time` as `timestamp_ntz`. If not given, follows"
              + " `spark.sql.timestampType`.");
  public static final Option<List<String>> SESSION_INIT_STATEMENT =
      new Option<>(
          "sessionInitStatement",
          null,
          SqlText::statements,
          "Statements that prepare each connection (SQL).");
  public static final Option<Duration> QUERY_TIMEOUT =
      new Option<>(
          "queryTimeout", null, Values::seconds, "`statementTimeout` in seconds, as JDBC has it.");
  public static final Option<String> PARTITION_COLUMN =
      text("partitionColumn", "For a view or a query: the key, if `key` is not given.");
  public static final Option<String> PREPARE_QUERY =
      sql("prepareQuery", "A WITH clause that `query` or `dbtable` refers to (SQL).");
  public static final Option<Boolean> PUSH_DOWN_PREDICATE =
      flag("pushDownPredicate", "true", "Evaluate filters in PostgreSQL.");
  public static final Option<Boolean> PUSH_DOWN_AGGREGATE =
      flag("pushDownAggregate", "true", "Aggregate each batch in PostgreSQL.");
  public static final Option<Boolean> PUSH_DOWN_LIMIT =
      flag("pushDownLimit", "true", "Stop reading at a LIMIT, or at a top-N on the key.");

  private final String name;
  private final @Nullable String fallback;
  private final Function<String, T> parser;
  private final String meaning;

  private Option(
      String name, @Nullable String fallback, Function<String, T> parser, String meaning) {
    this.name = name;
    this.fallback = fallback;
    this.parser = parser;
    this.meaning = meaning;
    DECLARED.add(this);
  }

  public static List<Option<?>> all() {
    return List.copyOf(DECLARED);
  }

  public String name() {
    return name;
  }

  public Optional<String> fallback() {
    return Optional.ofNullable(fallback);
  }

  public String meaning() {
    return meaning;
  }

  T parse(String text) {
    try {
      return parser.apply(text);
    } catch (IllegalArgumentException e) {
      throw Errors.configuration("Option %s is \"%s\": %s.", name, text, e.getMessage());
    }
  }

  private static Option<String> text(String name, String meaning) {
    return new Option<>(name, null, text -> text, meaning);
  }

  private static Option<String> sql(String name, String meaning) {
    return new Option<>(name, null, SqlText::fragment, meaning);
  }

  private static Option<Long> count(String name, @Nullable String fallback, String meaning) {
    return new Option<>(name, fallback, Values::count, meaning);
  }

  private static Option<Boolean> flag(String name, @Nullable String fallback, String meaning) {
    return new Option<>(name, fallback, text -> Values.oneOf(text, List.of(true, false)), meaning);
  }

  private static Option<Duration> duration(String name, String fallback, String meaning) {
    return new Option<>(name, fallback, Values::duration, meaning);
  }

  private static Option<String> choice(String name, List<String> choices, String meaning) {
    return new Option<>(name, choices.get(0), text -> Values.oneOf(text, choices), meaning);
  }
}
