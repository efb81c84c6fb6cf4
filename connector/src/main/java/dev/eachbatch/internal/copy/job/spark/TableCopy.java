package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.internal.model.Moment;
import java.util.List;

/** A source table paired with its copy in a {@link Target}, which may not exist yet. */
public interface TableCopy {
  /** Returns the table, with the column names and types that its copy has settled on. */
  PlannedTable source();

  /** Returns the moments whose rows the copy may have, or none if there is no copy yet. */
  List<Moment> moments();

  /** Names the copy in a message. */
  String location();

  /** Says in a dry run what a real one would do. It may be empty. */
  String forecast();

  default String name() {
    return source().name();
  }
}
