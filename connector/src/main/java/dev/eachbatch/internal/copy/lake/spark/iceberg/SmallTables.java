package dev.eachbatch.internal.copy.lake.spark.iceberg;

import dev.eachbatch.internal.copy.lake.spark.format.FormatTable;
import dev.eachbatch.internal.spark.compat.Rows;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.iceberg.FileContent;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.deletes.PositionDeleteIndex;
import org.apache.iceberg.formats.FormatModelRegistry;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.spark.SparkSchemaUtil;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;

/** Reads the keys of a small Iceberg table on the driver, so that it needs no Spark job. */
final class SmallTables {

  private SmallTables() {}

  /**
   * Returns empty if the table is too large, or needs a cast or a kind of delete that only Spark
   * has.
   */
  static Optional<List<InternalRow>> locate(
      Table table, Collection<FileScanTask> files, StructType columns) {
    Schema projected =
        new Schema(Stream.of(columns.fieldNames()).map(table.schema().asStruct()::field).toList());
    if (files.size() > FormatTable.SMALL_FILES
        || files.stream().mapToLong(task -> task.file().recordCount()).sum()
            > FormatTable.SMALL_ROWS
        || files.stream()
            .flatMap(task -> task.deletes().stream())
            .anyMatch(file -> file.content() != FileContent.POSITION_DELETES)
        || !SparkSchemaUtil.convert(projected).catalogString().equals(columns.catalogString())) {
      return Optional.empty();
    }
    List<InternalRow> located = new ArrayList<>();
    files.forEach(task -> read(table, task, projected, columns.fields(), located));
    return Optional.of(located);
  }

  private static void read(
      Table table,
      FileScanTask task,
      Schema projected,
      StructField[] columns,
      List<InternalRow> located) {
    String location = task.file().location();
    PositionDeleteIndex deleted =
        task.deletes().isEmpty()
            ? PositionDeleteIndex.empty()
            : IcebergFiles.deleted(table, task.deletes(), location);
    try (CloseableIterable<InternalRow> rows =
        FormatModelRegistry.<InternalRow, Object>readBuilder(
                task.file().format(), InternalRow.class, table.io().newInputFile(task.file()))
            .project(projected)
            .build()) {
      long position = 0;
      for (InternalRow row : rows) {
        if (!deleted.isDeleted(position)) {
          InternalRow own = row.copy();
          Object[] values = new Object[columns.length + 2];
          for (int i = 0; i < columns.length; i++) {
            values[i] = own.get(i, columns[i].dataType());
          }
          values[columns.length] = UTF8String.fromString(location);
          values[columns.length + 1] = position;
          located.add(Rows.internal(values));
        }
        position++;
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
