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

  /** Returns a mapping whose decoder applies the guard. */
  default Mapping guarded(ReadGuard guard) {
    return this;
  }

  /** SQL that is NULL exactly when Spark's value is. */
  default Optional<String> nullness(String column) {
    return Optional.of(column);
  }

  /** SQL to group by and decode, which is equal only for values that are equal in Spark. */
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

  /** Whether an operand may also be compared with another column's of the same Spark type. */
  default boolean comparesWithColumns() {
    return true;
  }

  /** SQL for Spark's min or max, to decode. */
  default Optional<String> extreme(String column, boolean max) {
    return operand(column)
        .filter(o -> comparesWithColumns())
        .map(o -> (max ? "max(" : "min(") + o + ")");
  }

  /** Bounds on the stored value that hold whenever {@code column op value} is true in Spark. */
  default List<ColumnConstraint> bounds(String name, Op op, Object value) {
    return List.of();
  }

  /**
   * The ranges of stored values that Spark sorts differently from this index column: none if the
   * orders agree, and empty if they are unrelated.
   */
  default Optional<List<List<ColumnConstraint>>> misplaced(KeyColumn column) {
    return Optional.empty();
  }
}
