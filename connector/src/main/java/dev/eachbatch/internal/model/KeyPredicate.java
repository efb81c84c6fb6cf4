package dev.eachbatch.internal.model;

import java.io.Serializable;
import java.util.List;

/** A test of one key column, to be written with its index's own operators and collation. */
public record KeyPredicate(KeyColumn column, Op op, List<String> values) implements Serializable {
  /** A placeholder value for a statement that is only explained. No real text contains a NUL. */
  public static final String UNKNOWN = "\0";

  public static KeyPredicate of(KeyColumn column, Op op, String... values) {
    return new KeyPredicate(column, op, List.of(values));
  }

  /** Whether every row that passes has the same value in the column. */
  public boolean pins() {
    return op == Op.IS_NULL || (op == Op.EQ && values.size() == 1);
  }
}
