package dev.eachbatch.internal.postgres.types.codec;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import java.io.Serializable;
import java.time.ZoneId;

/**
 * What a read that feeds a write does about values that Spark's type would change: an infinity, a
 * timetz's offset, an array's lower bound, a time that the clocks skip.
 */
public sealed interface ReadGuard extends Serializable {
  /**
   * The column goes straight to the write, so such a value travels as one of the {@link Markers}.
   *
   * @param toOwnRow whether the value only goes back where it was, so that an array keeps its lower
   *     bounds there
   */
  record Marks(boolean toOwnRow) implements ReadGuard {}

  /**
   * Spark computes with the column, so such a value fails the read.
   *
   * @param instantsIn the zone in which Spark turns the column's local times into instants; UTC if
   *     it does not
   */
  record Refuses(ZoneId instantsIn) implements ReadGuard {}

  /**
   * A number with more decimal places than this fails the read, since Spark's arithmetic would
   * round the result.
   */
  record Places(int most) implements ReadGuard {}

  /** The error for a value that cannot be written as it is stored. */
  static EachBatchException altered(String column, String value) {
    return Errors.data(
        "column \"%s\" holds %s, which Spark's type lacks, so this write would take it for another value. Read that column as a STRING, in customSchema.",
        column, value);
  }
}
