package dev.eachbatch.internal.read.spark.scan;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import java.util.List;

/** One field of a scan, the SQL that fetches it, and the columns that this refers to. */
record Output(Field field, String select, List<Column> columns) {
  static Output of(Relation.Attribute attribute) {
    return new Output(attribute.field(), attribute.select(), List.of(attribute.column()));
  }

  static Output absent(Field field) {
    return new Output(field.absent(), field.absent().mapping().select(""), List.of());
  }
}
