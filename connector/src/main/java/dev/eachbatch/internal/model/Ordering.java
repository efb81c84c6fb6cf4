package dev.eachbatch.internal.model;

import java.io.Serializable;
import java.util.List;
import java.util.Set;

/**
 * How an index compares one column.
 *
 * @param collation a name to put after COLLATE, or empty if the column's own is right
 * @param operators the SQL for {@code < <= = >= >}, in that order
 */
public record Ordering(String collation, List<String> operators, Set<Trait> traits)
    implements Serializable {
  public static final List<String> PLAIN_OPERATORS = List.of("<", "<=", "=", ">=", ">");

  public enum Trait {
    /** The type's default order, which plain ASC and DESC give. */
    DEFAULT,
    /** Text is ordered by its bytes. */
    BYTEWISE,
    /** Text is equal only when its bytes are. */
    DETERMINISTIC
  }

  public boolean has(Trait trait) {
    return traits.contains(trait);
  }

  public String operator(Op op) {
    return operators.get(List.of(Op.LT, Op.LE, Op.EQ, Op.GE, Op.GT).indexOf(op));
  }
}
