package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.options.Assignments;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.throttle.BatchTime;
import java.io.Serializable;
import java.sql.Connection;
import java.time.Duration;
import java.util.List;
import java.util.Set;

/** What a backfill does to each batch. */
public sealed interface Work extends Serializable {
  /** The name of this kind of work in the API and in the ledger. */
  String kind();

  /** The user's SQL; empty for a delete and for code. */
  default String sql() {
    return "";
  }

  /**
   * Returns the statements that change a range; for a user's code, the SELECT of the rows that the
   * code is given.
   */
  List<String> statements(ChangeSql change, Range.Keys range);

  /** Returns the statements that lock rows ahead of {@link #statements}, where that is needed. */
  default List<String> locks(ChangeSql change, Range.Keys range) {
    return change.beforeChange(range);
  }

  /** Whether the work locks the rows that it is given. */
  default boolean locksRows() {
    return true;
  }

  /** How long a batch aims to take, unless batchTime is given. */
  default Duration batchTime() {
    return BatchTime.BRIEF;
  }

  default boolean deletes() {
    return this instanceof Delete;
  }

  /** The columns that the work assigns, if it updates. */
  default Set<String> assigned() {
    return Assignments.columns((this instanceof Update ? "SET " : "") + sql());
  }

  /**
   * Work that is prepared outside any transaction, on rows that were read earlier: see {@link
   * Rounds}. Its statements are only for EXPLAIN.
   */
  non-sealed interface InRounds extends Work {
    /** Statements that fail if the table's columns are no longer as the work needs them. */
    List<String> checks();

    @Override
    default List<String> locks(ChangeSql change, Range.Keys range) {
      return List.of();
    }
  }

  /** An UPDATE. It is {@code triggered} if a trigger may assign more columns than its SQL does. */
  record Update(@Override String sql, boolean triggered) implements Work {
    @Override
    public String kind() {
      return "set";
    }

    @Override
    public List<String> statements(ChangeSql change, Range.Keys range) {
      return triggered ? change.updateWithin(range, sql) : change.update(range, sql);
    }
  }

  record Delete() implements Work {
    @Override
    public String kind() {
      return "delete";
    }

    @Override
    public List<String> statements(ChangeSql change, Range.Keys range) {
      return change.delete(range);
    }
  }

  record Statement(@Override String sql, @Override boolean locksRows) implements Work {
    @Override
    public String kind() {
      return "statement";
    }

    @Override
    public List<String> statements(ChangeSql change, Range.Keys range) {
      return List.of(change.statement(range, sql, locksRows));
    }

    @Override
    public List<String> locks(ChangeSql change, Range.Keys range) {
      return locksRows ? change.beforeStatement(range) : List.of();
    }
  }

  record Code(Callback callback) implements Work {
    @Override
    public String kind() {
      return "forEach";
    }

    @Override
    public boolean locksRows() {
      return false;
    }

    @Override
    public List<String> statements(ChangeSql change, Range.Keys range) {
      return List.of(
          new BatchSql(change.source(), change.key(), Select.of(List.of("*")))
              .query(range, BatchSql.NO_LIMIT));
    }

    @Override
    public List<String> locks(ChangeSql change, Range.Keys range) {
      return List.of();
    }
  }

  /** A user's code, which is told the range by the keys in {@code shown}. */
  interface Callback extends Serializable {
    void run(Connection connection, WalkSpec table, Range.Keys range, Range.Keys shown)
        throws Exception;
  }
}
