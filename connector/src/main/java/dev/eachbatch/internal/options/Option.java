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
      CONNECTING.text("url", "A `postgresql://`, `postgres://` or JDBC URL; required");
  static final Option<String> USER = CONNECTING.text("user", "The role, unless the URL has it");
  static final Option<String> PASSWORD =
      CONNECTING.text("password", "The password, unless the URL or `~/.pgpass` has it");
  public static final Option<String> PASSWORD_COMMAND =
      CONNECTING.text(
          "passwordCommand",
          "A shell command that prints the password; only in Spark's own start-up settings");
  public static final Option<List<String>> SESSION_INIT_STATEMENT =
      CONNECTING.option(
          "sessionInitStatement",
          null,
          "Statements that prepare each connection (SQL)",
          SqlText::statements);

  public static final Option<String> DBTABLE =
      ROWS.option("dbtable", null, "A table, view or aliased subquery (SQL)", Values::relation);
  public static final Option<String> QUERY =
      ROWS.sql("query", "A SELECT, in place of `dbtable` (SQL)");
  public static final Option<String> WHERE =
      ROWS.option("where", null, "A condition on the table's rows (SQL)", Values::condition);
  public static final Option<String> INDEX_WHERE =
      ROWS.option("indexWhere", null, "A condition that an index answers (SQL)", Values::condition);
  public static final Option<String> BATCH_QUERY =
      ROWS.option(
          "batchQuery",
          null,
          "A SELECT over `batch`, run for each batch (SQL)",
          Values::batchQuery);
  public static final Option<Boolean> DISTINCT_KEYS =
      ROWS.flag("distinctKeys", "false", "Read only the key's distinct values");

  public static final Option<List<KeyPart>> KEY =
      BATCHES.option(
          "key", null, "Indexed columns to split by, as in ORDER BY (SQL)", KeyPart::parse);
  public static final Option<Long> BATCH_ROWS =
      BATCHES.count("batchRows", null, "Rows in a batch; automatic by default");
  public static final Option<Long> NUM_PARTITIONS =
      BATCHES.count(
          "numPartitions", "16", "The most tasks and connections; 4 for backfills and writes");
  public static final Option<String> STRATEGY =
      BATCHES.option(
          "strategy",
          "auto",
          "Split by `index`, or by `pages` under a snapshot",
          Values.oneOf("auto", "index", "pages"));

  public static final Option<Boolean> SNAPSHOT =
      SNAPSHOTS.flag("snapshot", "false", "Read all batches of an action at one moment");
  public static final Option<String> SNAPSHOT_ID =
      SNAPSHOTS.option("snapshotId", null, "Read under this open snapshot", Values::snapshotId);
  public static final Option<String> CHANGED_SINCE =
      SNAPSHOTS.text("changedSince", "Read only rows written since this snapshot token");
  public static final Option<Duration> SNAPSHOT_MAX_AGE =
      SNAPSHOTS.duration("snapshotMaxAge", "6h", "The longest that a snapshot stays open");

  public static final Option<Duration> STATEMENT_TIMEOUT =
      LIMITS.duration("statementTimeout", "30s", "The time limit for a batch; `0` is none");
  public static final Option<Duration> LOCK_TIMEOUT =
      LIMITS.duration("lockTimeout", "500ms", "The longest wait for a lock; `0` is no limit");
  public static final Option<Long> MAX_ROWS_PER_SECOND =
      LIMITS.count("maxRowsPerSecond", null, "The speed limit for the whole job");

  public static final Option<String> CUSTOM_SCHEMA =
      TYPES.text("customSchema", "Spark types for some columns");
  public static final Option<Boolean> PREFER_TIMESTAMP_NTZ =
      TYPES.flag(
          "preferTimestampNTZ",
          "true",
          "With `false`, read `timestamp` and `time` in the JVM's zone");
  public static final Option<String> WIDE_NUMERIC =
      TYPES.option(
          "wideNumeric",
          "digits",
          "How to read a very wide `numeric`: `digits`, `scale` or `string`",
          Values.oneOf("digits", "scale", "string"));
  public static final Option<String> ON_UNREPRESENTABLE =
      TYPES.option(
          "onUnrepresentable",
          "fail",
          "`fail` or `null`, for a value that Spark cannot hold",
          Values.oneOf("fail", "null"));

  public static final Option<Long> MAX_CONNECTIONS =
      DATABASE.count(
          "maxConnections", "8", "The most connections of an export, sync or verification");

  public static final Option<Boolean> REPLACE_CHOICES =
      DATABASE.flag("replaceChoices", "false", "Allow a run to reveal or erase data in its copy");

  public static final Option<Long> MAX_ROWS_PER_TRIGGER =
      STREAMS.count("maxRowsPerTrigger", "5000000", "The most rows in one micro-batch");
  public static final Option<String> START_AFTER =
      STREAMS.text("startAfter", "The key to start after, without a checkpoint");
  public static final Option<Duration> SETTLE_TIME =
      STREAMS.duration("settleTime", "0", "An extra wait for rows that commit late");

  public static final Option<Duration> BATCH_TIME =
      CHANGES.duration(
          "batchTime", "500ms", "The time that a batch should take; 8 ms for a backfill");
  public static final Option<Duration> BATCH_PAUSE =
      CHANGES.duration("batchPause", "0", "How long each task rests after a batch");
  public static final Option<Duration> MAX_REPLICATION_LAG =
      CHANGES.duration("maxReplicationLag", null, "Wait while a standby lags by longer than this");
  public static final Option<Long> MAX_WAL_RATE =
      CHANGES.option(
          "maxWalRate", null, "The most WAL to write in a second, such as `16MB`", Values::bytes);
  public static final Option<Long> MAX_ARCHIVE_BACKLOG =
      CHANGES.count("maxArchiveBacklog", null, "Wait while more WAL segments await archiving");
  public static final Option<Long> MAX_ACTIVE_BACKENDS =
      CHANGES.count("maxActiveBackends", null, "Wait while more clients are running statements");
  public static final Option<Boolean> YIELD_TO_AUTOVACUUM =
      CHANGES.flag("yieldToAutovacuum", null, "With `true`, wait while the table is vacuumed");
  static final Option<Boolean> GENTLE =
      CHANGES.flag("gentle", "false", "Set cautious values for the five options above");
  public static final Option<String> THROTTLE_QUERY =
      CHANGES.sql("throttleQuery", "Wait while this SELECT returns true (SQL)");
  public static final Option<Long> MAX_FAILED_ROWS =
      CHANGES.option(
          "maxFailedRows",
          "0",
          "How many failing rows a backfill may set aside",
          text -> text.matches("0+") ? 0L : Values.count(text));
  public static final Option<List<String>> LEDGER_TABLE =
      CHANGES.option(
          "ledgerTable",
          "eachbatch_backfills",
          "Where backfills keep their progress",
          text -> Values.names(text, "."));

  public static final Option<Operation> OPERATION =
      WRITES.option(
          "operation",
          "insert",
          "`insert`, `update`, `upsert` or `delete`",
          Values.oneOf(Operation.values()));
  public static final Option<List<String>> MATCH_KEY =
      WRITES.option(
          "matchKey",
          null,
          "The columns that find a row; the primary key by default",
          text -> Values.names(text, ","));
  public static final Option<String> ON_DUPLICATE_KEY =
      WRITES.option(
          "onDuplicateKey",
          "fail",
          "`fail`, or take `any` of the rows that share a key",
          Values.oneOf("fail", "any"));
  public static final Option<String> ON_MISSING_ROW =
      WRITES.option(
          "onMissingRow",
          "ignore",
          "`ignore` or `fail`, if an update or delete finds no row",
          Values.oneOf("ignore", "fail"));

  public static final Option<String> ON_CONFLICT =
      WRITES.option(
          "onConflict",
          "fail",
          "`fail` or `ignore`, if an insert violates a unique index",
          Values.oneOf("fail", "ignore"));
  public static final Option<String> UPDATE_WHERE =
      WRITES.option(
          "updateWhere",
          null,
          "A condition on `old` and `new` for updating a row (SQL)",
          Values::condition);
  public static final Option<String> ON_NUL =
      WRITES.option(
          "onNul",
          "fail",
          "`fail` or `strip`, for a NUL character in a string",
          Values.oneOf("fail", "strip"));
  public static final Option<Boolean> ATOMIC =
      WRITES.flag(
          "atomic", "false", "Apply all rows in one transaction; some writes do so by default");
  public static final Option<Boolean> TRUNCATE =
      WRITES.flag("truncate", "false", "Overwrite with TRUNCATE instead of DELETE");
  public static final Option<Boolean> CASCADE_TRUNCATE =
      WRITES.flag("cascadeTruncate", "false", "Also truncate the tables that refer to this one");

  public static final Option<List<String>> PRIMARY_KEY =
      NEW_TABLES.option(
          "primaryKey",
          null,
          "The new table's primary key columns",
          text -> Values.names(text, ","));
  public static final Option<String> CREATE_TABLE_COLUMN_TYPES =
      NEW_TABLES.text(
          "createTableColumnTypes", "Spark's types for some columns, such as `name VARCHAR(80)`");
  public static final Option<String> CREATE_TABLE_OPTIONS =
      NEW_TABLES.sql("createTableOptions", "What follows the columns in CREATE TABLE (SQL)");
  public static final Option<String> TABLE_COMMENT =
      NEW_TABLES.text("tableComment", "The new table's comment");
  public static final Option<Boolean> OVERWRITE_SCHEMA =
      NEW_TABLES.flag(
          "overwriteSchema", "false", "Let an overwrite recreate a table whose columns differ");

  public static final Option<Boolean> ALLOW_DDL =
      NEW_TABLES.flag("allowDdl", "false", "Let a catalog create, alter, truncate and drop");

  public static final Option<Boolean> PUSH_DOWN_PREDICATE =
      PUSHDOWN.flag("pushDownPredicate", "true", "Evaluate filters in PostgreSQL");
  public static final Option<Boolean> PUSH_DOWN_AGGREGATE =
      PUSHDOWN.flag("pushDownAggregate", "true", "Aggregate each batch in PostgreSQL");
  public static final Option<Boolean> PUSH_DOWN_LIMIT =
      PUSHDOWN.flag("pushDownLimit", "true", "Stop reading at a LIMIT");

  static final Option<Duration> QUERY_TIMEOUT =
      JDBC.option("queryTimeout", null, "`statementTimeout` in seconds", Values::seconds);
  public static final Option<String> PARTITION_COLUMN =
      JDBC.text("partitionColumn", "The default `key` of a view or query");
  public static final Option<String> PREPARE_QUERY =
      JDBC.sql("prepareQuery", "A WITH clause for `query` or `dbtable` (SQL)");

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
