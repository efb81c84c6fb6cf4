package dev.eachbatch.internal.write.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.spark.compat.Commands;
import java.util.Locale;
import java.util.Set;

/** Tells whether an insert's query may read the table that it writes, and so meet its own rows. */
public final class SelfReads {
  /** A Spark table of this connector. */
  public interface Described {
    ResolvedTable described();
  }

  private SelfReads() {}

  /** What a view or an RDD reads is not known, so those count as reading the table. */
  static boolean mayRead(Commands.RunningInsert insert, Table table) {
    String name = SqlText.path(table.name()).get(1).toLowerCase(Locale.ROOT);

    return insert.readByRdd()
        || insert.readByJdbc().stream()
            .anyMatch(text -> text.toLowerCase(Locale.ROOT).contains(name))
        || insert.read().stream()
            .filter(Described.class::isInstance)
            .anyMatch(read -> overlaps(((Described) read).described(), table, name));
  }

  private static boolean overlaps(ResolvedTable read, Table table, String name) {
    Set<Long> leaves = table.leaves().stream().map(Leaf::oid).collect(toSet());
    return !read.table().stored()
        || !table.stored()
        || SqlText.names(read.source().batchQuery() + " " + read.source().filters()).contains(name)
        || read.table().oid() == table.oid()
        || read.table().leaves().stream().map(Leaf::oid).anyMatch(leaves::contains);
  }
}
