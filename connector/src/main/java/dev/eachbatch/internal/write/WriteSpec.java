package dev.eachbatch.internal.write;

import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.throttle.Health;
import dev.eachbatch.internal.throttle.RowRate;
import java.io.Serializable;
import java.util.List;

/**
 * All that a task needs to write its rows.
 *
 * @param table the target's name, for messages
 * @param columns the names of the columns that are sent, with those of the key first
 * @param keyColumns how many columns the key has; none for an insert that does not send it
 * @param rate the limit on rows a second, and on how many tasks may write at once
 */
public record WriteSpec(
    Options options,
    String table,
    List<String> columns,
    int keyColumns,
    Destination destination,
    Settings settings,
    RowRate rate,
    Health health)
    implements Serializable {
  public Operation operation() {
    return options.get(Option.OPERATION);
  }

  public boolean staged() {
    return destination instanceof Destination.Staging;
  }

  /** Whether rows are encoded in binary. Only a COPY may need them as text. */
  public boolean binary() {
    return !(destination.sink() instanceof CopySink copy) || copy.binary();
  }

  /** Returns this spec with the rate shared among the tasks that the job really has. */
  public WriteSpec among(long tasks) {
    RowRate shared = RowRate.of(options, Math.max(1, Math.min(tasks, rate.tasks())));
    return new WriteSpec(
        options, table, columns, keyColumns, destination, settings, shared, health);
  }
}
