package dev.eachbatch.internal.options;

import static dev.eachbatch.internal.options.OptionGroup.BATCHES;
import static dev.eachbatch.internal.options.OptionGroup.CHANGES;
import static dev.eachbatch.internal.options.OptionGroup.CONNECTING;
import static dev.eachbatch.internal.options.OptionGroup.DATABASE;
import static dev.eachbatch.internal.options.OptionGroup.JDBC;
import static dev.eachbatch.internal.options.OptionGroup.LIMITS;
import static dev.eachbatch.internal.options.OptionGroup.NEW_TABLES;
import static dev.eachbatch.internal.options.OptionGroup.PUSHDOWN;
import static dev.eachbatch.internal.options.OptionGroup.ROWS;
import static dev.eachbatch.internal.options.OptionGroup.SNAPSHOTS;
import static dev.eachbatch.internal.options.OptionGroup.STREAMS;
import static dev.eachbatch.internal.options.OptionGroup.TYPES;
import static dev.eachbatch.internal.options.OptionGroup.WRITES;

import dev.eachbatch.internal.common.Errors;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/**
 * One option.
 *
 * @param fallback its default
 * @param meaning its line in the docs
 */
public record Option<T>(
    OptionGroup group,
    String name,
    Optional<String> fallback,
    String meaning,
    Function<String, T> parser) {
  private static final List<Option<?>> DECLARED = new ArrayList<>();

  static final Option<String> URL =
      CONNECTING.text(
          "url", "A `jdbc:postgresql://`, `postgresql://` or `postgres://` URL; required");
  static final Option<String> USER = CONNECTING.text("user", "The role, unless the URL has it");
  static final Option<String> PASSWORD =
      CONNECTING.text("password", "Its password, unless the URL or `~/.pgpass` has it");
  public static final Option<List<String>> SESSION_INIT_STATEMENT =
      CONNECTING.option(
          "sessionInitStatement",
          null,
          "Statements that prepare each connection (SQL)",
          SqlText::statements);

  public static final Option<String> DBTABLE =
      ROWS.option(
          "dbtable",
          null,
          "A table or view as in SQL, or a subquery with an alias (SQL)",
          Values::relation);
  public static final Option<String> QUERY =
      ROWS.sql("query", "A SELECT, in place of `dbtable` (SQL)");
  public static final Option<String> WHERE =
      ROWS.option(
          "where",
          null,
          "A condition on each batch, which sees the table under its own name (SQL)",
          Values::condition);
  public static final Option<String> INDEX_WHERE =
      ROWS.option(
          "indexWhere",
          null,
          "A condition that a partial or prefix index answers, for the walk or for `matchKey` (SQL)",
          Values::condition);
  public static final Option<String> BATCH_QUERY =
      ROWS.option(
          "batchQuery",
          null,
          "A SELECT for each batch, whose rows are the relation `batch` (SQL)",
          Values::batchQuery);
  public static final Option<Boolean> DISTINCT_KEYS =
      ROWS.flag("distinctKeys", "false", "Read only the key's distinct values");

  public static final Option<List<KeyPart>> KEY =
      BATCHES.option(
          "key",
          null,
          "Columns or indexed expressions to walk, as in ORDER BY; else chosen (SQL)",
          KeyPart::parse);
  public static final Option<Long> BATCH_ROWS =
      BATCHES.count(
          "batchRows",
          null,
          "Rows in a batch; else about 4 MiB of them, and backfills and writes adapt");
  public static final Option<Long> NUM_PARTITIONS =
      BATCHES.count(
          "numPartitions", "16", "The most tasks, and so connections; 4 for backfills and writes");
  public static final Option<String> STRATEGY =
      BATCHES.option(
          "strategy",
          "auto",
          "Or `index`, or `pages` to read in the order on disk under a snapshot",
          Values.oneOf("auto", "index", "pages"));

  public static final Option<Boolean> SNAPSHOT =
      SNAPSHOTS.flag("snapshot", "false", "All batches of one action see one moment");
  public static final Option<String> SNAPSHOT_ID =
      SNAPSHOTS.option("snapshotId", null, "Read under this exported snapshot", Values::snapshotId);
  public static final Option<String> CHANGED_SINCE =
      SNAPSHOTS.text(
          "changedSince", "Only rows inserted or updated since the snapshot of this token");
  public static final Option<Duration> SNAPSHOT_MAX_AGE =
      SNAPSHOTS.duration(
          "snapshotMaxAge", "6h", "When a snapshot that eachbatch holds is released");

  public static final Option<Duration> STATEMENT_TIMEOUT =
      LIMITS.duration(
          "statementTimeout", "30s", "A slower batch is halved and tried again; `0` is no limit");
  public static final Option<Duration> LOCK_TIMEOUT =
      LIMITS.duration(
          "lockTimeout",
          "500ms",
          "A batch that waits longer for a lock backs off; `0` is no limit");
  public static final Option<Long> MAX_ROWS_PER_SECOND =
      LIMITS.count(
          "maxRowsPerSecond", null, "The most rows that the whole job scans or writes in a second");

  public static final Option<String> CUSTOM_SCHEMA =
      TYPES.text(
          "customSchema", "Spark types for some columns: `price DECIMAL(38,4), body STRING`");
  public static final Option<Boolean> PREFER_TIMESTAMP_NTZ =
      TYPES.flag(
          "preferTimestampNTZ",
          "true",
          "With `false`, `timestamp` and `time` are read as JDBC reads them, in the JVM's zone");
  public static final Option<String> WIDE_NUMERIC =
      TYPES.option(
          "wideNumeric",
          "digits",
          "For a `numeric` with no precision or over 38 digits; or `scale` to keep up to 18 places, or `string`",
          Values.oneOf("digits", "scale", "string"));
  public static final Option<String> ON_UNREPRESENTABLE =
      TYPES.option(
          "onUnrepresentable",
          "fail",
          "Or `null`, for a value that its Spark type cannot hold",
          Values.oneOf("fail", "null"));

  public static final Option<Long> MAX_CONNECTIONS =
      DATABASE.count(
          "maxConnections",
          "8",
          "The most that an export, a sync or a verification has open, with its snapshot's");

  public static final Option<Boolean> REPLACE_CHOICES =
      DATABASE.flag(
          "replaceChoices",
          "false",
          "Lets an export or a sync show what its copy hid, or erase what it held");

  public static final Option<Long> MAX_ROWS_PER_TRIGGER =
      STREAMS.count("maxRowsPerTrigger", "5000000", "The most rows in one micro-batch");
  public static final Option<String> START_AFTER =
      STREAMS.text("startAfter", "The key to start after, when there is no checkpoint yet");
  public static final Option<Duration> SETTLE_TIME =
      STREAMS.duration("settleTime", "0", "How long a key is left alone after it is first seen");

  public static final Option<Duration> BATCH_TIME =
      CHANGES.duration("batchTime", "500ms", "The time that batches adapt toward");
  public static final Option<Duration> BATCH_PAUSE =
      CHANGES.duration("batchPause", "0", "How long each task rests after a batch");
  public static final Option<Duration> MAX_REPLICATION_LAG =
      CHANGES.duration(
          "maxReplicationLag", null, "Wait while a replica is further behind than this duration");
  public static final Option<Long> MAX_WAL_RATE =
      CHANGES.option(
          "maxWalRate",
          null,
          "The most WAL that the job writes in a second, such as `16MB`",
          Values::bytes);
  public static final Option<Long> MAX_ARCHIVE_BACKLOG =
      CHANGES.count(
          "maxArchiveBacklog",
          null,
          "Wait while more WAL segments than this have yet to be archived");
  public static final Option<Long> MAX_ACTIVE_BACKENDS =
      CHANGES.count(
          "maxActiveBackends", null, "Wait while more clients than this are running a statement");
  public static final Option<Boolean> YIELD_TO_AUTOVACUUM =
      CHANGES.flag(
          "yieldToAutovacuum", null, "With `true`, wait while the table is being vacuumed");
  static final Option<Boolean> GENTLE =
      CHANGES.flag("gentle", "false", "Each of those five signals that the role may read");
  public static final Option<String> THROTTLE_QUERY =
      CHANGES.sql("throttleQuery", "Wait while this SELECT returns true (SQL)");
  public static final Option<Long> MAX_FAILED_ROWS =
      CHANGES.option(
          "maxFailedRows",
          "0",
          "A backfill sets so many failing rows aside, and goes on",
          text -> text.matches("0+") ? 0L : Values.count(text));
  public static final Option<List<String>> LEDGER_TABLE =
      CHANGES.option(
          "ledgerTable",
          "eachbatch_backfills",
          "Where backfills keep progress; in the table's schema, unless it names one",
          text -> Values.names(text, "."));

  public static final Option<Operation> OPERATION =
      WRITES.option(
          "operation",
          "insert",
          "Or `update`, `upsert` or `delete`",
          Values.oneOf(Operation.values()));
  public static final Option<List<String>> MATCH_KEY =
      WRITES.option(
          "matchKey",
          null,
          "The columns that find a row; else the primary key",
          text -> Values.names(text, ","));
  public static final Option<String> ON_DUPLICATE_KEY =
      WRITES.option(
          "onDuplicateKey",
          "fail",
          "Rows that share a key fail an update or upsert; with `any`, each operation takes one",
          Values.oneOf("fail", "any"));
  public static final Option<String> ON_MISSING_ROW =
      WRITES.option(
          "onMissingRow",
          "ignore",
          "Or `fail`, if an update or delete finds no row",
          Values.oneOf("ignore", "fail"));

  public static final Option<String> ON_CONFLICT =
      WRITES.option(
          "onConflict",
          "fail",
          "Or `ignore`, if an inserted row meets a unique index",
          Values.oneOf("fail", "ignore"));
  public static final Option<String> UPDATE_WHERE =
      WRITES.option(
          "updateWhere",
          null,
          "Update a row only if this holds of `old` and `new` (SQL)",
          Values::condition);
  public static final Option<String> ON_NUL =
      WRITES.option(
          "onNul",
          "fail",
          "Or `strip`, for a NUL character in a string",
          Values.oneOf("fail", "strip"));
  public static final Option<Boolean> ATOMIC =
      WRITES.flag(
          "atomic",
          "false",
          "Stage the rows, and publish them in one transaction; by itself, where constraints tie rows together");
  public static final Option<Boolean> TRUNCATE =
      WRITES.flag("truncate", "false", "An overwrite uses TRUNCATE, and not DELETE");
  public static final Option<Boolean> CASCADE_TRUNCATE =
      WRITES.flag("cascadeTruncate", "false", "That also empties the tables that refer to it");

  public static final Option<List<String>> PRIMARY_KEY =
      NEW_TABLES.option(
          "primaryKey", null, "The columns of its primary key", text -> Values.names(text, ","));
  public static final Option<String> CREATE_TABLE_COLUMN_TYPES =
      NEW_TABLES.text(
          "createTableColumnTypes",
          "Spark types for some columns: `name VARCHAR(80), price DECIMAL(9,2)`");
  public static final Option<String> CREATE_TABLE_OPTIONS =
      NEW_TABLES.sql("createTableOptions", "What follows the columns in CREATE TABLE (SQL)");
  public static final Option<String> TABLE_COMMENT = NEW_TABLES.text("tableComment", "Its comment");
  public static final Option<Boolean> OVERWRITE_SCHEMA =
      NEW_TABLES.flag(
          "overwriteSchema",
          "false",
          "An overwrite replaces a table that has other columns than the DataFrame");

  public static final Option<Boolean> ALLOW_DDL =
      NEW_TABLES.flag(
          "allowDdl", "false", "Of a catalog: lets SQL create, alter, truncate and drop");

  public static final Option<Boolean> PUSH_DOWN_PREDICATE =
      PUSHDOWN.flag("pushDownPredicate", "true", "Evaluate filters in PostgreSQL");
  public static final Option<Boolean> PUSH_DOWN_AGGREGATE =
      PUSHDOWN.flag("pushDownAggregate", "true", "Aggregate each batch in PostgreSQL");
  public static final Option<Boolean> PUSH_DOWN_LIMIT =
      PUSHDOWN.flag("pushDownLimit", "true", "Stop reading at a LIMIT, or at a top-N on the key");

  static final Option<Duration> QUERY_TIMEOUT =
      JDBC.option("queryTimeout", null, "`statementTimeout` in seconds", Values::seconds);
  public static final Option<String> PARTITION_COLUMN =
      JDBC.text("partitionColumn", "The key of a view or a query, if `key` is not given");
  public static final Option<String> PREPARE_QUERY =
      JDBC.sql("prepareQuery", "A WITH clause that `query` or `dbtable` refers to (SQL)");

  static List<Option<?>> all() {
    return List.copyOf(DECLARED);
  }

  Option<T> declare() {
    DECLARED.add(this);
    return this;
  }

  T parse(String text) {
    try {
      return parser.apply(text);
    } catch (IllegalArgumentException e) {
      throw Errors.configuration("Option %s is \"%s\": %s.", name, text, e.getMessage());
    }
  }
}
