package dev.eachbatch.internal.postgres.types.codec;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import java.io.Serializable;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;

/**
 * One PostgreSQL type as one Spark type: what to select, how to decode it, and what may be pushed.
 * Pushdown is an allow-list: whatever a mapping does not offer stays in Spark.
 *
 * <p>Each {@code column} is SQL for a value of the PostgreSQL type. Literals are in Catalyst's
 * form.
 */
public interface Mapping extends Serializable {
  DataType sparkType();

  /** SQL whose binary form the decoder reads. */
  default String select(String column) {
    return column;
  }

  /** A decoder for one task, which may keep scratch space. */
  Decoder decoder();

  /** The same for decoding, under a guard. */
  default Mapping guarded(ReadGuard guard) {
    return this;
  }

  /** SQL that is NULL exactly when Spark's value is. */
  default Optional<String> nullness(String column) {
    return Optional.of(column);
  }

  /** SQL to group by and decode, which is equal only for values that Spark holds equal. */
  default Optional<String> grouping(String column) {
    return Optional.of(select(column));
  }

  /** SQL that compares with a {@link #literal} as Spark's value does. */
  default Optional<String> operand(String column) {
    return Optional.empty();
  }

  default Optional<String> literal(Object value) {
    return Optional.empty();
  }

  /** Whether operands compare with those of other columns of the Spark type, as well. */
  default boolean comparesWithColumns() {
    return true;
  }

  /** SQL for Spark's min or max, to decode. */
  default Optional<String> extreme(String column, boolean max) {
    return operand(column)
        .filter(o -> comparesWithColumns())
        .map(o -> (max ? "max(" : "min(") + o + ")");
  }

  /** Bounds on the stored value that hold whenever Spark's value compares so with the literal. */
  default List<ColumnConstraint> bounds(String name, Op op, Object value) {
    return List.of();
  }

  /**
   * The stored values that Spark sorts elsewhere than this index column does: none, if the two
   * orders are the same. Empty if they are unrelated.
   */
  default Optional<List<List<ColumnConstraint>>> misplaced(KeyColumn column) {
    return Optional.empty();
  }
}
