package dev.eachbatch.internal.write.dml;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Operation;
import java.util.Set;

/**
 * One kind of change that an UPDATE, a MERGE or a DELETE makes. One statement publishes all its
 * rows.
 *
 * @param given the columns that get a value
 * @param defaults the columns that an update sets to their default
 */
public record ChangeKind(Operation operation, Set<Column> given, Set<Column> defaults) {}
