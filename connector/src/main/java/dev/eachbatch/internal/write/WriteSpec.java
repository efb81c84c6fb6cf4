package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.Transaction;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.range.IndexMatch;
import dev.eachbatch.internal.resolve.ColumnResolver;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.sql.CatalogSql;
import dev.eachbatch.internal.sql.IndexSql;
import dev.eachbatch.internal.sql.Settings;
import dev.eachbatch.internal.sql.WriteSql;
import dev.eachbatch.internal.throttle.Backpressure;
import java.io.Serializable;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * All that a task needs to write its rows, which have the key's columns first.
 *
 * @param keyColumns how many those are; none for an insert that does not have the key
 * @param columns how many a row has
 * @param changes one for each shape of row
 * @param copy runs in place of the one change; or is null
 * @param duplicateCheck returns a key that a batch has twice; or is empty
 * @param missingCheck returns a key of a batch that the table lacks; or is empty
 * @param tasks how many run at once, and so share maxRowsPerSecond
 */
public record WriteSpec(
    Options options,
    String table,
    Settings settings,
    int keyColumns,
    int columns,
    List<Change> changes,
    @Nullable CopyStatement copy,
    String duplicateCheck,
    String missingCheck,
    int tasks,
    int replicas)
    implements Serializable {
  /**
   * The statement that writes rows.
   *
   * @param lock runs before it, with the same parameters; or is empty
   */
  record Change(String lock, String sql) implements Serializable {}

  /**
   * The columns that find a row, if the operation has any: an insert does only if it happens to
   * have them.
   */
  public static List<Column> key(ResolvedTable target, List<Column> given) {
    Options options = target.options();
    Table table = target.table();
    for (Option<?> reading :
        List.of(Option.QUERY, Option.WHERE, Option.INDEX_WHERE, Option.BATCH_QUERY)) {
      Errors.refuse(
          options.has(reading),
          "A write cannot use %s. Name the table in dbtable, and filter the DataFrame.",
          reading.name());
    }
    Errors.refuse(
        table.kind() == Table.Kind.QUERY || target.source().distinct(),
        "A write needs a plain table name in dbtable, and no distinctKeys.");
    Errors.refuse(
        target.server().standby(),
        "Cannot write to %s, which is a standby. Give the primary's URL.",
        options.endpoint());
    List<String> names = options.find(Option.MATCH_KEY).orElseGet(table::primaryKey);
    List<Column> key = new ColumnResolver(target).columns("matchKey column", names);
    if (!key.isEmpty() && given.containsAll(key)) {
      return key;
    }
    String operation = options.get(Option.OPERATION);
    Errors.refuse(
        !operation.equals("insert") || options.has(Option.MATCH_KEY),
        "%s",
        key.isEmpty()
            ? "operation=%s needs matchKey, since %s has no primary key."
                .formatted(operation, table.name())
            : "operation=%s finds rows by (%s), which the DataFrame does not have. Add those columns, or set matchKey."
                .formatted(operation, String.join(", ", names)));
    return List.of();
  }

  /**
   * Checks the statements against the database, on the driver.
   *
   * @param shapes the sets of columns that are DEFAULT in a row; as a rule, one that is empty
   * @param loose whether keys whose text differs may be equal to PostgreSQL
   * @param binary whether every column has a binary form
   */
  public static WriteSpec check(
      Session session,
      ResolvedTable target,
      List<WriteSql.Value> values,
      List<Set<Column>> shapes,
      int keyColumns,
      boolean loose,
      boolean binary,
      int parallelism) {
    Options options = target.options();
    Table table = target.table();
    String operation = options.get(Option.OPERATION);
    List<Column> key = values.stream().limit(keyColumns).map(WriteSql.Value::column).toList();
    Errors.refuse(
        operation.equals("update") && values.size() == keyColumns,
        "operation=update has nothing to set: the DataFrame has only the columns of matchKey.");
    boolean any = options.get(Option.ON_DUPLICATE_KEY).equals("any");
    boolean sets = operation.matches("update|upsert");
    // In one statement, an upsert would neither update nor insert a row whose deletion it has
    // waited for.
    boolean locks =
        (operation.equals("upsert") && values.size() > keyColumns)
            || (target.server().skipsChangedRows() && operation.matches("update|delete"));
    List<KeyColumn> match =
        operation.equals("insert")
            ? key.stream().map(Column::plain).toList()
            : match(target, operation, key);
    for (Column column : key) {
      Errors.refuse(
          !operation.equals("insert") && shapes.stream().anyMatch(shape -> shape.contains(column)),
          "operation=%s finds rows by column \"%s\", which cannot be DEFAULT. Give its value, or insert those rows.",
          operation,
          column.name());
    }
    List<WriteSql> sqls =
        shapes.stream()
            .map(
                defaults ->
                    new WriteSql(
                        table.name(),
                        values,
                        defaults,
                        match,
                        !operation.equals("upsert"),
                        loose && any && sets))
            .toList();
    WriteSql sql = sqls.get(0);
    boolean copies =
        operation.equals("insert")
            && shapes.equals(List.of(Set.of()))
            && values.stream().noneMatch(WriteSql.Value::amount)
            && takesCopy(session, target);
    WriteSpec spec =
        new WriteSpec(
            options,
            table.name(),
            Settings.batch(options)
                .nestedLoops()
                .sorting()
                .off("enable_material")
                // The driver reads nothing while it sends a COPY, so a trigger's notices would fill
                // the socket.
                .with("client_min_messages", "error")
                // Any stored value is content, but not each is a document.
                .with("xmloption", "content")
                .with("TimeZone", target.server().zone()),
            keyColumns,
            values.size(),
            sqls.stream()
                .map(each -> new Change(locks ? each.lock() : "", statement(operation, each)))
                .toList(),
            copies
                ? new CopyStatement(
                    sql.copy(binary),
                    binary,
                    sql.describe(),
                    values.stream().map(value -> value.column().oid()).toList())
                : null,
            loose && !any && sets ? sql.duplicate() : "",
            options.get(Option.ON_MISSING_ROW).equals("fail") && operation.matches("update|delete")
                ? sql.missing()
                : "",
            (int) Math.min(options.writers(), parallelism),
            Backpressure.check(session));
    try {
      for (Change change : spec.changes) {
        Transaction.run(
            session,
            spec.settings,
            transaction ->
                transaction.bound(
                    "EXPLAIN " + change.sql, Collections.nCopies(values.size(), "{}")));
      }
    } catch (PostgresException failure) {
      throw failure.during("Cannot write to " + table.name());
    }
    return spec;
  }

  public String operation() {
    return options.get(Option.OPERATION);
  }

  /** Whether a batch that is written again does what it did the first time, and no more. */
  public boolean repeatable() {
    return !operation().equals("insert")
        && (!operation().equals("delete") || missingCheck.isEmpty());
  }

  /** Whether rows are sent as binary COPY, and not as text. */
  public boolean binary() {
    return copy != null && copy.binary();
  }

  private static String statement(String operation, WriteSql sql) {
    return switch (operation) {
      case "update" -> sql.update();
      case "upsert" -> sql.upsert();
      case "delete" -> sql.delete();
      default -> sql.insert();
    };
  }

  /**
   * COPY refuses views and row-level security, and passes over rules. A trigger's messages would
   * block it, since the driver reads none until it has sent every row.
   */
  private static boolean takesCopy(Session session, ResolvedTable target) {
    Table table = target.table();
    return table.stored()
        && !table.rowSecurity()
        && !session
            .rows(
                target.walkSettings(),
                CatalogSql.intercepts(table.oid(), table.leaves().stream().map(Leaf::oid).toList()))
            .get(0)
            .flag("intercepts");
  }

  private static List<KeyColumn> match(ResolvedTable target, String operation, List<Column> key) {
    Table table = target.table();
    List<String> names = key.stream().map(Column::name).toList();
    String create = IndexSql.create(table, names.stream().map(IndexSql::column).toList());
    Errors.refuse(
        operation.equals("upsert")
            && table.indexes().stream()
                .noneMatch(
                    index ->
                        index.unique()
                            && !index.partial()
                            && index.columns().stream()
                                .map(KeyColumn::name)
                                .collect(toSet())
                                .equals(Set.copyOf(names))),
        "operation=upsert needs a unique index of %s on exactly (%s). Choose another matchKey, or run: %s;",
        table.name(),
        String.join(", ", names),
        create.replaceFirst("INDEX", "UNIQUE INDEX"));
    IndexMatch match = target.requireMatch(key);
    if (!match.unique()) {
      LoggerFactory.getLogger(WriteSpec.class)
          .warn(
              "matchKey {} is not unique in {}: each row is written to all that it matches, in one transaction.",
              names,
              table.name());
    }
    return match.columns();
  }
}
