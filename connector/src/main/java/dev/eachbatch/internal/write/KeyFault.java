package dev.eachbatch.internal.write;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** What can be wrong with the key of an incoming row, in the order in which it is checked. */
enum KeyFault {
  DUPLICATE,
  MISSING;

  EachBatchException error(Operation operation, String table, List<@Nullable String> key) {
    return this == DUPLICATE
        ? Errors.data(
            "Cannot %s %s: the DataFrame has the key %s more than once. Keep one row for each key, or set onDuplicateKey=any.",
            operation, table, describe(key))
        : Errors.data(
            "Cannot %s %s: no row has the key %s. Set onMissingRow=ignore to pass over such rows.",
            operation, table, describe(key));
  }

  /** Fails if the query of {@link MatchSql#first} has found a key. */
  void refuse(List<TextRow> found, Operation operation, String table) {
    if (!found.isEmpty()) {
      throw error(operation, table, found.get(0).values());
    }
  }

  static String describe(List<@Nullable String> key) {
    return new RangeEnd.Boundary(key, false).toString();
  }
}
