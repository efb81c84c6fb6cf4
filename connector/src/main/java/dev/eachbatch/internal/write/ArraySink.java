package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.groupingBy;

import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.postgres.connection.BinaryArray;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import java.io.Serializable;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.commons.collections4.ListUtils;
import org.jspecify.annotations.Nullable;

/**
 * Writes a batch by statements that take one array for each column. All its SQL is built for {@link
 * Scope#TEMPLATE}.
 *
 * @param statements one for each set of columns that are DEFAULT in a row
 * @param keyChecks the query of {@link MatchSql#first}, for each fault that fails the write
 * @param matches the query of {@link MatchSql#matches}
 * @param probes for each column, the query of {@link WrittenColumn#probe}
 * @param optimistic for each statement, a quicker one to use until that leads to {@link
 *     NeedsLocks}; or none
 */
record ArraySink(
    List<Change> statements,
    Map<KeyFault, String> keyChecks,
    String matches,
    List<String> probes,
    List<BinaryArray.Element> elements,
    List<String> optimistic)
    implements BatchSink {
  /**
   * The server holds a batch's rows in work_mem, which is 4 MB by default, or else in a temporary
   * file.
   */
  private static final long MOST_BYTES = 3 << 20;

  /** A statement that writes rows, and one that must lock them first, with the same parameters. */
  record Change(@Nullable String lock, String sql) implements Serializable {}

  /** An upsert that took no locks first has met another transaction, and must be rolled back. */
  static final class NeedsLocks extends RuntimeException {
    private static final long serialVersionUID = 1L;

    /** The sink to go on with. */
    final ArraySink instead;

    NeedsLocks(ArraySink instead) {
      this.instead = instead;
    }
  }

  static ArraySink of(
      Operation operation,
      RowLayout layout,
      List<WriteSql> statements,
      Set<KeyFault> faults,
      boolean locksFirst) {
    MatchSql match = statements.get(0).match();
    Map<KeyFault, String> keyChecks = new EnumMap<>(KeyFault.class);
    faults.forEach(fault -> keyChecks.put(fault, match.first(fault)));
    List<Change> changes =
        statements.stream()
            .map(sql -> new Change(locksFirst ? sql.lock() : null, sql.statement(operation)))
            .toList();
    List<String> probes = match.incoming().columns().stream().map(WrittenColumn::probe).toList();
    // A condition may read other tables, which it must see as they are after any wait for a lock.
    List<String> optimistic =
        statements.stream()
            .filter(
                sql ->
                    operation == Operation.UPSERT && sql.assigns() && sql.updateWhere().isEmpty())
            .map(WriteSql::optimisticUpsert)
            .toList();
    return new ArraySink(
        changes, keyChecks, match.matches(), probes, layout.elements(), optimistic);
  }

  @Override
  public long mostBytes() {
    return MOST_BYTES;
  }

  @Override
  public Outcome send(
      Transaction transaction,
      WriteSpec spec,
      Scope scope,
      List<PendingRow> rows,
      boolean searched) {
    keyChecks.forEach(
        (fault, query) -> {
          // A row that has left the searched scope is not missing: it is looked for again.
          List<PendingRow> checked =
              fault == KeyFault.DUPLICATE
                  ? rows
                  : rows.stream().filter(row -> !searched && !row.mayBeGone).toList();
          if (!checked.isEmpty()) {
            fault.refuse(
                transaction.bound(scope.fill(query), PendingRow.arrays(checked, spec.keyColumns())),
                spec.operation(),
                spec.table());
          }
        });
    long changed = 0;
    Map<PendingRow, Long> found = new HashMap<>();
    for (List<PendingRow> alike :
        rows.stream().collect(groupingBy(row -> row.statement)).values()) {
      Change change = statements.get(alike.get(0).statement);
      List<BinaryArray> arrays =
          BinaryArray.columns(alike.stream().map(row -> row.bytes).toList(), elements);
      if (!optimistic.isEmpty()) {
        changed += upsert(transaction, scope.fill(optimistic.get(alike.get(0).statement)), arrays);
        continue;
      } else if (change.lock != null) {
        transaction.bound(scope.fill(change.lock), arrays);
      }
      if (!searched) {
        changed += transaction.counted(scope.fill(change.sql), arrays);
        continue;
      }
      // In one statement, the keys are counted in the very snapshot in which their rows are
      // changed.
      String counting =
          "WITH eachbatch_changed AS (%s RETURNING 1) %s UNION ALL SELECT NULL, count(*) FROM eachbatch_changed"
              .formatted(change.sql, matches);
      for (TextRow count :
          transaction.bound(
              scope.fill(counting),
              ListUtils.union(arrays, arrays.subList(0, spec.keyColumns())))) {
        if (count.find("position").isPresent()) {
          found.put(alike.get((int) count.number("position")), count.number("count"));
        } else {
          changed += count.number("count");
        }
      }
    }
    return new Outcome(changed, found);
  }

  /**
   * Finds the column whose value has caused a row's failure, which PostgreSQL names only for COPY.
   */
  Optional<String> unfitColumn(
      Session session, WriteSpec spec, PendingRow row, PostgresException failure) {
    List<BinaryArray> arrays = BinaryArray.columns(List.of(row.bytes), elements);
    for (int i = 0; i < arrays.size(); i++) {
      try (Transaction probe = new Transaction(session, spec.settings())) {
        probe.bound(probes.get(i), List.of(arrays.get(i)));
        probe.commit(List.of());
      } catch (PostgresException unfit) {
        return Optional.of(spec.columns().get(i))
            .filter(name -> unfit.state().equals(failure.state()));
      }
    }
    return Optional.empty();
  }

  private long upsert(Transaction transaction, String sql, List<BinaryArray> arrays) {
    try {
      TextRow result = transaction.bound(sql, arrays).get(0);
      if (!result.flag("skipped")) {
        return Long.parseLong(result.text(0));
      }
    } catch (PostgresException failure) {
      // A row that is inserted meanwhile violates the unique index, or an exclusion constraint
      // first.
      if (!failure.state().matches("23505|23P01")) {
        throw failure;
      }
    }
    throw new NeedsLocks(
        new ArraySink(statements, keyChecks, matches, probes, elements, List.of()));
  }
}
