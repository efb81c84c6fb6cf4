package dev.eachbatch.internal.read.spark.pushdown;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.codec.Mapping;

/** A PostgreSQL column, and the Spark field that it is read as. */
public record MappedColumn(Column column, Field field) {
  public String name() {
    return column.name();
  }

  public String sql() {
    return Quote.name(column.name());
  }

  /** Returns the select-list item that fetches the column in the form that its decoder expects. */
  public String select() {
    return mapping().select(sql());
  }

  public Mapping mapping() {
    return field.mapping();
  }
}
