package dev.eachbatch.internal.write;

import dev.eachbatch.internal.write.staging.NewTable;

/** What a write does with the table that has its target's name. */
public sealed interface WriteMode {
  /** The table keeps its rows, and the write inserts, updates or deletes some. */
  record Append() implements WriteMode {}

  /** The table stays, and the write replaces all its rows. */
  record Overwrite() implements WriteMode {}

  /** The write fills a new table, which takes the name when its owner publishes it. */
  record Create(NewTable table) implements WriteMode {}

  /** Whether the rows that are stored under the name now will be gone afterwards. */
  default boolean replacesRows() {
    return this instanceof Overwrite
        || (this instanceof Create create && create.table().replaces());
  }
}
