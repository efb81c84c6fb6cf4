package dev.eachbatch.internal.write;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.write.WriteTarget.WritePlan;
import java.util.Collections;
import java.util.EnumSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Plans the write of a DataFrame's rows, in two steps. Spark asks how to distribute the rows before
 * it has optimized their query, so the constructor settles only what that needs. The statements
 * depend on where the values come from, which is known when {@link #plan} is called.
 */
public final class RowsPlanner {
  private static final Logger LOG = LoggerFactory.getLogger(RowsPlanner.class);

  private final WriteTarget target;
  private final Options options;
  private final Table table;
  private final Operation operation;
  private final RowLayout untraced;
  private final List<Set<Column>> defaults;
  private final boolean looseKeys;
  private final boolean atomic;
  private final List<KeyColumn> key;
  private final Router router;

  /**
   * Settles whether the write is atomic, and how it finds its rows.
   *
   * @param untraced the columns, with nothing known of where their values come from
   * @param defaults the sets of columns that are DEFAULT in a row; as a rule, one that is empty
   * @param looseKeys whether keys whose text differs may be equal to PostgreSQL
   */
  public RowsPlanner(
      Session session,
      WriteTarget target,
      RowLayout untraced,
      List<Set<Column>> defaults,
      boolean looseKeys) {
    this.target = target;
    this.options = target.options();
    this.table = target.table();
    this.operation = target.operation();
    this.untraced = untraced;
    this.defaults = defaults;
    this.looseKeys = looseKeys;
    this.atomic =
        target.mode().replacesRows()
            || options
                .find(Option.ATOMIC)
                .orElseGet(
                    () ->
                        target
                            .facts()
                            .needsOneTransaction(operation, untraced.names(), untraced.assigned()));
    this.key = new MatchKey(target).indexed(untraced.key(), defaults);
    this.router = new Router(session, target, untraced);
    Errors.refuse(
        operation == Operation.UPDATE && !statements(untraced).get(0).assigns(),
        "operation=update has nothing to set: the DataFrame has only the columns of matchKey.");
  }

  public boolean atomic() {
    return atomic;
  }

  /** Returns how many tasks may write at once. */
  public int tasks() {
    return (int) target.rate(atomic, router.choose(match(untraced)).locks()).tasks();
  }

  public WritePlan plan(Session session, RowLayout layout) {
    return plan(session, layout, atomic);
  }

  /** After a restart Spark repeats a micro-batch, which only an atomic write can recognize. */
  public WritePlan planMicroBatch(Session session) {
    Errors.refuse(
        operation == Operation.DELETE && failsOnMissingRow() && !atomic,
        "A stream cannot delete with onMissingRow=fail: after a restart it repeats a micro-batch, whose rows are then gone.");
    return plan(session, untraced, atomic || (!repeatable() && !options.has(Option.ATOMIC)));
  }

  private WritePlan plan(Session session, RowLayout layout, boolean staged) {
    adviseOnZone();
    List<WriteSql> statements = statements(layout);
    statements.forEach(sql -> explain(session, sql.statement(operation)));
    // One statement would neither update nor insert a row whose deletion it has waited for.
    boolean locksFirst =
        operation == Operation.UPSERT
            ? statements.get(0).assigns()
            : target.resolved().server().skipsChangedRows() && operation.needsRow();
    Set<KeyFault> faults = EnumSet.noneOf(KeyFault.class);
    // A task finds the keys whose text is equal by itself. A publish checks all keys once more.
    if ((looseKeys || staged) && operation.updates() && !takesAnyDuplicate()) {
      faults.add(KeyFault.DUPLICATE);
    }
    if (failsOnMissingRow()) {
      faults.add(KeyFault.MISSING);
    }
    if (staged) {
      return target.staged(
          session, layout, new StagedRows(session, target, statements, faults, locksFirst));
    }
    Routing routing = router.choose(match(layout));
    if (operation != Operation.INSERT) {
      target
          .resolved()
          .lockAdvice(
              routing.locks(),
              "Add the partition columns to matchKey, or write to one partition by its name.")
          .forEach(LOG::warn);
    }
    if (takesCopy(session)) {
      return target.direct(
          session, layout, CopySink.intoTable(table.name(), layout), routing, false);
    }
    return target.direct(
        session,
        layout,
        ArraySink.of(operation, layout, statements, faults, locksFirst),
        routing,
        repeatable());
  }

  private MatchSql match(RowLayout layout) {
    return new MatchSql(
        Scope.TEMPLATE,
        new IncomingSql(layout.columns(), Optional.empty()),
        key,
        new MatchSql.Rules(
            operation != Operation.UPSERT,
            looseKeys && operation.updates() && takesAnyDuplicate(),
            condition(Option.INDEX_WHERE)));
  }

  private List<WriteSql> statements(RowLayout layout) {
    boolean onConflict =
        operation == Operation.UPSERT
            ? !target.facts().deferrable(layout.key())
            : ignoresConflicts();
    return defaults.stream()
        .map(
            columns ->
                new WriteSql(match(layout), columns, onConflict, condition(Option.UPDATE_WHERE)))
        .toList();
  }

  private boolean repeatable() {
    // A row that the write takes out of the partial index would not be found again.
    boolean leavesIndex =
        !Collections.disjoint(
            SqlText.names(options.find(Option.INDEX_WHERE).orElse("")), untraced.assigned());
    return switch (operation) {
      case INSERT -> ignoresConflicts() && !key.isEmpty() && !options.has(Option.MATCH_KEY);
      case UPDATE -> !(leavesIndex && failsOnMissingRow());
      case UPSERT -> !leavesIndex;
      case DELETE -> !failsOnMissingRow();
    };
  }

  /**
   * Whether the rows can be sent by COPY. COPY refuses views and row-level security, and passes
   * over rules. A trigger's messages would block it, since the JDBC driver reads none until it has
   * sent every row.
   */
  private boolean takesCopy(Session session) {
    String intercepts =
        CatalogSql.intercepts(table.oid(), table.leaves().stream().map(Leaf::oid).toList());
    return operation == Operation.INSERT
        && !ignoresConflicts()
        && defaults.equals(List.of(Set.of()))
        && untraced.columns().stream().allMatch(column -> column.via().isEmpty())
        && table.stored()
        && !table.rowSecurity()
        && !session.rows(target.resolved().walkSettings(), intercepts).get(0).flag("intercepts");
  }

  /** Fails unless the role may run the statement, and an index has the rows of indexWhere. */
  private void explain(Session session, String statement) {
    String explain = "EXPLAIN " + router.sample().fill(statement);
    List<String> noRows = Collections.nCopies(untraced.columns().size(), "{}");
    try {
      List<TextRow> plan =
          Transaction.run(session, target.batchSettings(), open -> open.bound(explain, noRows));
      Errors.refuse(
          options.has(Option.INDEX_WHERE)
              && plan.stream().anyMatch(line -> line.text(0).matches(".*Seq Scan on .* target.*")),
          "No index of %s has the rows of indexWhere, so each batch would scan it. Give the condition of its partial unique index.",
          table.name());
    } catch (PostgresException failure) {
      throw failure.whileChecking("Cannot write to " + table.name());
    }
  }

  /** A default such as now() gives a local time or a date by the session's time zone. */
  private void adviseOnZone() {
    Stream<Column> defaulted =
        table.columns().stream()
            .filter(
                column ->
                    column.type().is("timestamp", "time", "date")
                        && target.facts().hasDefault(column));
    if (!operation.needsRow()
        && !untraced.names().containsAll(defaulted.map(Column::name).toList())) {
      for (String advice : target.resolved().server().zoneAdvice()) {
        LOG.warn("The defaults of {} may depend on the time zone. {}", table.name(), advice);
      }
    }
  }

  private boolean failsOnMissingRow() {
    return operation.needsRow() && options.get(Option.ON_MISSING_ROW).equals("fail");
  }

  private boolean takesAnyDuplicate() {
    return options.get(Option.ON_DUPLICATE_KEY).equals("any");
  }

  private boolean ignoresConflicts() {
    return options.get(Option.ON_CONFLICT).equals("ignore");
  }

  private Optional<String> condition(Option<String> option) {
    return options.find(option).map(sql -> "(" + SqlText.withDoubleQuestionMarks(sql) + ")");
  }
}
