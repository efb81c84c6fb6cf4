package dev.eachbatch.internal.postgres.types.codec;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Op;
import java.util.List;

/** Makes index bounds for a column whose stored values are only near the values that Spark sees. */
public final class InexactBounds {
  private InexactBounds() {}

  /**
   * Returns the bounds for a literal that may be stored as any value from {@code low} to {@code
   * high}.
   */
  public static List<ColumnConstraint> bounds(String name, Op op, String low, String high) {
    return switch (op) {
      case LT, LE -> List.of(ColumnConstraint.of(name, Op.LE, high));
      case GT, GE -> List.of(ColumnConstraint.of(name, Op.GE, low));
      default ->
          List.of(ColumnConstraint.of(name, Op.GE, low), ColumnConstraint.of(name, Op.LE, high));
    };
  }
}
