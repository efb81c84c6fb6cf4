package dev.eachbatch.internal.write;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.IndexCheck;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.throttle.Health;
import dev.eachbatch.internal.throttle.RowRate;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.slf4j.LoggerFactory;

/** Checks a write against the database, on the driver, and makes its {@link WriteSpec}. */
public final class WritePlanner {
  private final Session session;
  private final ResolvedTable target;
  private final Options options;
  private final Table table;
  private final Operation operation;
  private final TargetFacts facts;
  private final String query;

  /** What the tasks do, and for an atomic write what the driver does after them. */
  public record Planned(WriteSpec spec, Optional<Publication> publication) {}

  /**
   * Refuses a target that cannot be written to. The query's id is the same in all of a stream's
   * micro-batches.
   */
  public WritePlanner(Session session, ResolvedTable target, String query) {
    this.query = query;
    this.session = session;
    this.target = target;
    this.options = target.options();
    this.table = target.table();
    this.operation = options.get(Option.OPERATION);
    for (Option<?> reading :
        List.of(Option.QUERY, Option.WHERE, Option.BATCH_QUERY, Option.CHANGED_SINCE)) {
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
    Errors.refuse(
        options.has(Option.INDEX_WHERE) && operation == Operation.INSERT,
        "A write cannot use indexWhere to insert. It finds the rows of an update, an upsert or a delete.");
    Errors.refuse(
        options.has(Option.UPDATE_WHERE) && !operation.updates(),
        "updateWhere is for update and upsert, and the operation is %s.",
        operation);
    Errors.refuse(
        ignoresConflicts() && operation != Operation.INSERT,
        "onConflict is for insert, and the operation is %s.",
        operation);
    facts = TargetFacts.of(session, table);
    Errors.refuse(
        facts.isNew() && operation.needsRow(),
        "A table that is created or replaced has no rows, so the write cannot have operation=%s. Use the mode append.",
        operation);
  }

  public TargetFacts facts() {
    return facts;
  }

  /** The columns that find a row. An insert has them only if they happen to be given. */
  public List<Column> key(List<Column> given) {
    return new MatchKey(target, facts).among(given);
  }

  /** Describes the table to write to. A write's indexWhere is not about a walk. */
  public static ResolvedTable load(Session session) {
    return ResolvedTable.load(session.beside(session.options().without(Option.INDEX_WHERE)))
        .under(session.options());
  }

  /**
   * Plans it, for rows that have the key's columns first.
   *
   * @param shapes the sets of columns that are DEFAULT in a row; as a rule, one that is empty
   * @param loose whether keys whose text differs may be equal to PostgreSQL
   * @param binary whether every column has a binary form
   */
  public Planned plan(
      List<WriteSql.Value> values,
      List<Set<Column>> shapes,
      List<Column> key,
      boolean loose,
      boolean binary,
      boolean overwrites,
      int parallelism) {
    Errors.refuse(
        overwrites && operation != Operation.INSERT,
        "An overwrite inserts its rows, so it cannot have operation=%s. Use the mode append.",
        operation);
    List<String> names = values.stream().map(value -> value.column().name()).toList();
    boolean staged =
        overwrites
            || options
                .find(Option.ATOMIC)
                .orElseGet(
                    () -> facts.tied(operation, names, names.subList(key.size(), names.size())));
    List<KeyColumn> match = new MatchKey(target, facts).indexed(key, shapes);
    Optional<RouteSql> route = staged ? Optional.empty() : route(match, values);
    List<SequenceSql> sequences = facts.sequences(values, operation.needsRow() ? key.size() : 0);
    adviseOnZone(values);
    boolean mayRepeat = loose && operation.updates();
    boolean any = options.get(Option.ON_DUPLICATE_KEY).equals("any");
    boolean upserts = operation == Operation.UPSERT;
    WriteSql.Rules rules =
        new WriteSql.Rules(
            !upserts,
            mayRepeat && any,
            upserts ? !facts.deferrable(key) : ignoresConflicts(),
            condition(Option.INDEX_WHERE),
            condition(Option.UPDATE_WHERE),
            route.isPresent());
    List<WriteSql> sqls =
        shapes.stream()
            .map(shape -> new WriteSql(table.name(), values, shape, match, rules, ""))
            .toList();
    WriteSql sql = sqls.get(0);
    Errors.refuse(
        operation == Operation.UPDATE && !sql.assigns(),
        "operation=update has nothing to set: the DataFrame has only the columns of matchKey.");
    // One statement would neither update nor insert a row whose deletion it has waited for.
    boolean locks =
        upserts ? sql.assigns() : target.server().skipsChangedRows() && operation.needsRow();
    List<WriteSpec.Change> changes =
        sqls.stream()
            .map(each -> new WriteSpec.Change(locks ? each.lock() : "", each.statement(operation)))
            .toList();
    Health health = Health.check(session, options, query);
    changes.forEach(change -> explain(change.sql(), values.size()));
    if (overwrites && !options.get(Option.TRUNCATE)) {
      // Nothing tells which tables a delete from it would reach, and which keys would cascade.
      Errors.refuse(
          !table.stored(),
          "Cannot overwrite %s, which is not a table of this database. Overwrite the table behind it; a foreign table needs truncate=true.",
          table.name());
      Errors.refuse(
          table.kind() == Table.Kind.INHERITED,
          "Cannot overwrite %s: the tables that inherit from it would keep their rows. Overwrite each of those, or set truncate=true to replace only its own rows.",
          table.name());
      StagedRows.referredTo(session.rows(StagedRows.referrers(table)), table.name());
    }
    if (staged) {
      return staged(
          values,
          key.size(),
          binary,
          health,
          parallelism,
          spec -> new StagedRows(spec, table, sqls, overwrites, locks),
          sequences);
    }
    boolean copies =
        operation == Operation.INSERT
            && !ignoresConflicts()
            && shapes.equals(List.of(Set.of()))
            && values.stream().allMatch(value -> value.via().isEmpty())
            && takesCopy();
    boolean checksMissing =
        options.get(Option.ON_MISSING_ROW).equals("fail") && operation.needsRow();
    WriteSpec spec =
        new WriteSpec(
            options,
            facts.name(),
            settings(),
            facts.isNew() ? WriteSpec.Destination.NEW_TABLE : WriteSpec.Destination.TABLE,
            names,
            key.size(),
            changes,
            copies
                ? new CopyStatement(
                    sql.copy(binary),
                    binary,
                    sql.describe(),
                    values.stream().map(value -> value.column().oid()).toList())
                : null,
            mayRepeat && !any ? sql.duplicate() : "",
            checksMissing ? sql.missing() : "",
            operation == Operation.INSERT
                ? List.of()
                : IndexCheck.of(table, options).statements(match),
            sql.probes(),
            repeatable(names, key, checksMissing),
            route.orElse(null),
            sequences,
            RowRate.among(
                options,
                tasks(false, route.map(RouteSql::locks).orElse(target.locks())),
                parallelism),
            health);
    return new Planned(spec, Optional.empty());
  }

  /** Plans an UPDATE, a MERGE or a DELETE, whose rows Spark has worked out. */
  public Planned plan(RowChangeSql sql, boolean binary, int parallelism) {
    try {
      Transaction.run(session, settings(), open -> open.answers(sql.checks()));
    } catch (PostgresException failure) {
      throw failure.whileChecking("Cannot write to " + table.name());
    }
    return staged(
        sql.values(),
        0,
        binary,
        Health.check(session, options, query),
        parallelism,
        spec -> new StagedChanges(table, sql),
        facts.sequences(sql.values(), 0));
  }

  /** A default such as now() gives a local time or a date by the session's zone. */
  private void adviseOnZone(List<WriteSql.Value> values) {
    if (!operation.needsRow()
        && table.columns().stream()
            .anyMatch(
                column ->
                    column.type().is("timestamp", "time", "date")
                        && facts.hasDefault(column)
                        && isLeftOut(column, values))) {
      target
          .server()
          .zoneAdvice()
          .forEach(
              advice ->
                  LoggerFactory.getLogger(WritePlanner.class)
                      .warn(
                          "The defaults of {} may depend on the time zone. {}",
                          table.name(),
                          advice));
    }
  }

  private static boolean isLeftOut(Column column, List<WriteSql.Value> values) {
    return values.stream().noneMatch(value -> value.column().name().equals(column.name()));
  }

  /** An insert that leaves columns to their defaults keeps its order, which a sequence may show. */
  private Optional<RouteSql> route(List<KeyColumn> key, List<WriteSql.Value> values) {
    boolean ordered =
        operation == Operation.INSERT
            && table.columns().stream()
                .anyMatch(column -> facts.isNumbered(column) && isLeftOut(column, values));
    return table.kind() == Table.Kind.PARTITIONED && target.locks() > Branch.CROWDED && !ordered
        ? RouteSql.of(table, key, values)
        : Optional.empty();
  }

  /** Drops what the writes of dead drivers have left. */
  public static void clearUp(Session session) {
    Lease.clearDead(session);
  }

  private Planned staged(
      List<WriteSql.Value> values,
      int keyColumns,
      boolean binary,
      Health health,
      int parallelism,
      Function<WriteSpec, Publication.Step> step,
      List<SequenceSql> sequences) {
    StagingSql staging = StagingSql.in(SqlText.path(table.name()).get(0));
    WriteSpec spec =
        new WriteSpec(
            options,
            facts.name(),
            settings(),
            WriteSpec.Destination.STAGING,
            values.stream().map(value -> value.column().name()).toList(),
            keyColumns,
            List.of(),
            new CopyStatement(staging.copy(binary), binary, "", List.of()),
            "",
            "",
            List.of(),
            List.of(),
            false,
            null,
            List.of(),
            RowRate.among(options, tasks(true, target.locks()), parallelism),
            health);
    TextRow types =
        session
            .rows(StagingSql.types(values, operation == Operation.INSERT ? 0 : keyColumns))
            .get(0);
    return new Planned(
        spec,
        Optional.of(
            new Publication(
                spec,
                table,
                staging,
                IntStream.range(0, values.size()).mapToObj(types::text).toList(),
                parsing(Settings.publishing(options)),
                step.apply(spec),
                sequences)));
  }

  private boolean repeatable(List<String> names, List<Column> key, boolean checksMissing) {
    // A row that the write takes out of the partial index would not be found again.
    boolean leaves =
        !Collections.disjoint(
            SqlText.names(condition(Option.INDEX_WHERE)), names.subList(key.size(), names.size()));
    return switch (operation) {
      case INSERT -> ignoresConflicts() && !key.isEmpty() && !options.has(Option.MATCH_KEY);
      case UPDATE -> !(leaves && checksMissing);
      case UPSERT -> !leaves;
      case DELETE -> !checksMissing;
    };
  }

  private boolean ignoresConflicts() {
    return options.get(Option.ON_CONFLICT).equals("ignore");
  }

  private String condition(Option<String> option) {
    return options
        .find(option)
        .map(sql -> "(" + SqlText.withDoubleQuestionMarks(sql) + ")")
        .orElse("");
  }

  /** An insert locks only the partitions that it fills, and its user may know those to be few. */
  private long tasks(boolean staged, long locks) {
    boolean known = staged || (operation == Operation.INSERT && options.has(Option.NUM_PARTITIONS));
    if (operation != Operation.INSERT) {
      target
          .lockAdvice(
              locks,
              staged
                  ? "Writing to one partition by its name spares the others."
                  : "Add the partition columns to matchKey, or write to one partition by its name.")
          .forEach(LoggerFactory.getLogger(WritePlanner.class)::warn);
    }
    int leases = (staged ? 1 : 0) + (facts.isNew() ? 1 : 0);
    return Math.max(
        1,
        Math.min(
            target.server().connections() - leases,
            target.mostTasks(options.writers(), known ? 0 : locks)));
  }

  private Settings settings() {
    return parsing(Settings.batch(options).nestedLoops().sorting().off("enable_material"));
  }

  private Settings parsing(Settings settings) {
    return settings
        // The driver reads nothing while it sends a COPY, so notices would fill the socket.
        .with("client_min_messages", "error")
        // Any stored value is content, but not each is a document.
        .with("xmloption", "content")
        .with("TimeZone", target.server().zone());
  }

  private void explain(String sql, int columns) {
    List<String> noRows = Collections.nCopies(columns, "{}");
    try {
      List<TextRow> plan =
          Transaction.run(session, settings(), open -> open.bound("EXPLAIN " + sql, noRows));
      Errors.refuse(
          options.has(Option.INDEX_WHERE)
              && plan.stream().anyMatch(line -> line.text(0).matches(".*Seq Scan on .* target.*")),
          "No index of %s has the rows of indexWhere, so each batch would scan it. Give the condition of its partial unique index.",
          table.name());
    } catch (PostgresException failure) {
      throw failure.whileChecking("Cannot write to " + table.name());
    }
  }

  /**
   * COPY refuses views and row-level security, and passes over rules. A trigger's messages would
   * block it, since the driver reads none until it has sent every row.
   */
  private boolean takesCopy() {
    String sql =
        CatalogSql.intercepts(table.oid(), table.leaves().stream().map(Leaf::oid).toList());
    return table.stored()
        && !table.rowSecurity()
        && !session.rows(target.walkSettings(), sql).get(0).flag("intercepts");
  }
}
