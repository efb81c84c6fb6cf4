package dev.eachbatch.internal.write;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.throttle.Health;
import dev.eachbatch.internal.throttle.RowRate;
import java.io.Serializable;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * All that a task needs to write its rows, which have the key's columns first.
 *
 * @param table its name, for messages
 * @param names of the columns
 * @param keyColumns how many those are; none for an insert that does not have the key
 * @param changes one for each shape of row
 * @param copy runs in place of the one change; or is null
 * @param duplicateCheck returns a key that a batch has twice; or is empty
 * @param missingCheck returns a key of a batch that the table lacks; or is empty
 * @param indexCheck fails if the index that finds the rows is gone
 * @param probes for each column, a query that fails if a value does not fit
 * @param repeatable whether a batch that is written again does what it did the first time, and no
 *     more
 * @param route sorts a batch by partitions; or is null, if the table has few
 * @param sequences those that each batch moves past its numbers
 * @param rate also says how many tasks may write at once
 */
public record WriteSpec(
    Options options,
    String table,
    Settings settings,
    Destination destination,
    List<String> names,
    int keyColumns,
    List<Change> changes,
    @Nullable CopyStatement copy,
    String duplicateCheck,
    String missingCheck,
    List<String> indexCheck,
    List<String> probes,
    boolean repeatable,
    @Nullable RouteSql route,
    List<SequenceSql> sequences,
    RowRate rate,
    Health health)
    implements Serializable {
  /** Where the tasks put their rows. */
  public enum Destination {
    TABLE,
    /** One that nobody sees until it is full. */
    NEW_TABLE,
    STAGING
  }

  /**
   * The statement that writes rows.
   *
   * @param lock runs before it, with the same parameters; or is empty
   */
  record Change(String lock, String sql) implements Serializable {}

  public Operation operation() {
    return options.get(Option.OPERATION);
  }

  public int columns() {
    return names.size();
  }

  public boolean staged() {
    return destination == Destination.STAGING;
  }

  /** For a job that has that many tasks. */
  public WriteSpec among(long tasks) {
    return new WriteSpec(
        options,
        table,
        settings,
        destination,
        names,
        keyColumns,
        changes,
        copy,
        duplicateCheck,
        missingCheck,
        indexCheck,
        probes,
        repeatable,
        route,
        sequences,
        RowRate.of(options, Math.max(1, Math.min(tasks, rate.tasks()))),
        health);
  }

  EachBatchException duplicate(List<@Nullable String> key) {
    return Errors.data(
        "Cannot %s %s: the DataFrame has the key %s more than once. Keep one row for each key, or set onDuplicateKey=any.",
        operation(), table, describe(key));
  }

  EachBatchException missing(List<@Nullable String> key) {
    return Errors.data(
        "Cannot %s %s: no row has the key %s. Set onMissingRow=ignore to pass over such rows.",
        operation(), table, describe(key));
  }

  static String describe(List<@Nullable String> key) {
    return new RangeEnd.Boundary(key, false).toString();
  }

  /** Whether rows are sent as binary COPY, and not as text. */
  public boolean binary() {
    return copy != null && copy.binary();
  }
}
