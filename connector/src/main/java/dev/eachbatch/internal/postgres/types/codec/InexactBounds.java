package dev.eachbatch.internal.postgres.types.codec;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Op;
import java.util.List;

/** Bounds for a column whose stored value is near Spark's, but not the same. */
public final class InexactBounds {
  private InexactBounds() {}

  /** What Spark sees as the literal is stored as a value from {@code low} to {@code high}. */
  public static List<ColumnConstraint> bounds(String name, Op op, String low, String high) {
    return switch (op) {
      case LT, LE -> List.of(ColumnConstraint.of(name, Op.LE, high));
      case GT, GE -> List.of(ColumnConstraint.of(name, Op.GE, low));
      default ->
          List.of(ColumnConstraint.of(name, Op.GE, low), ColumnConstraint.of(name, Op.LE, high));
    };
  }
}
