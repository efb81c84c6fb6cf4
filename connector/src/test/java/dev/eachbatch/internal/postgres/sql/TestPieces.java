package dev.eachbatch.internal.postgres.sql;

import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Range;
import java.util.List;

/** Lets the tests of other packages cut a range as the queries do. */
public final class TestPieces {
  private TestPieces() {}

  public static List<List<KeyPredicate>> of(List<KeyColumn> columns, Range.Keys range) {
    return Pieces.of(columns, range);
  }
}
