package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.postgres.sql.Select;
import java.io.Serializable;
import java.sql.Connection;
import java.util.List;

/** What a backfill does to each batch. */
public sealed interface Work extends Serializable {
  /** Its name in the API and in the ledger. */
  String kind();

  /** The user's SQL, or empty. */
  default String sql() {
    return "";
  }

  /** The statements for a range; for a user's code, the SELECT of the rows that it is given. */
  List<String> statements(ChangeSql change, Range.Keys range);

  /** The statements that lock rows ahead of those, on a server that needs it. */
  default List<String> locks(ChangeSql change, Range.Keys range) {
    return change.beforeChange(range);
  }

  /** An update. It is {@code triggered} if a trigger may assign more than it does. */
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

  record Statement(@Override String sql, boolean lockRows) implements Work {
    @Override
    public String kind() {
      return "statement";
    }

    @Override
    public List<String> statements(ChangeSql change, Range.Keys range) {
      return List.of(change.statement(range, sql, lockRows));
    }

    @Override
    public List<String> locks(ChangeSql change, Range.Keys range) {
      return lockRows ? change.beforeStatement(range) : List.of();
    }
  }

  record Code(Callback callback) implements Work {
    @Override
    public String kind() {
      return "forEach";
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

  /** A user's code. */
  interface Callback extends Serializable {
    void run(Connection connection, WalkSpec table, Range.Keys range) throws Exception;
  }
}
