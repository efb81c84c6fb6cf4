package dev.eachbatch.internal.read.spark.scan;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import java.util.List;

/** One field of a scan, the SQL that fetches it, and the columns that this SQL refers to. */
record SelectItem(Field field, String select, List<Column> columns) {
  static SelectItem of(MappedColumn mapped) {
    return new SelectItem(mapped.field(), mapped.select(), List.of(mapped.column()));
  }

  static SelectItem absent(Field field) {
    return new SelectItem(field.absent(), field.absent().mapping().select(""), List.of());
  }
}
