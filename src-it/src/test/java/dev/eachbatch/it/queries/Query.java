package dev.eachbatch.it.queries;

import java.util.Optional;
import java.util.Set;

/**
 * A query in Spark SQL that has one right answer. A table that is read through the catalog has
 * {@link #CATALOG} before its name.
 *
 * @param cached the query behind the view {@link #CACHED}, if that view is used
 * @param ordered whether the order of the rows is part of the answer
 * @param tables the PostgreSQL tables that the query names
 */
public record Query(String sql, Optional<String> cached, boolean ordered, Set<Table> tables) {
  static final String CATALOG = "pg.";
  static final String CACHED = "cached";

  @Override
  public String toString() {
    return cached.map(view -> "CACHE LAZY TABLE " + CACHED + " AS " + view + ";\n").orElse("")
        + sql;
  }
}
