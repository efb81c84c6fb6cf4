package dev.eachbatch.internal.copy.lake.spark.delta;

import dev.eachbatch.internal.copy.lake.spark.format.FormatTable;
import dev.eachbatch.internal.spark.compat.Rows;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.parquet.column.page.PageReadStore;
import org.apache.parquet.example.data.Group;
import org.apache.parquet.example.data.simple.convert.GroupRecordConverter;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.io.ColumnIOFactory;
import org.apache.parquet.io.RecordReader;
import org.apache.parquet.schema.MessageType;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.delta.DeltaLog;
import org.apache.spark.sql.delta.actions.AddFile;
import org.apache.spark.sql.delta.deletionvectors.RoaringBitmapArray;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;
import org.jspecify.annotations.Nullable;

/** Reads the keys of a small Delta table on the driver, so that it needs no Spark job. */
final class SmallDeltaTables {
  private SmallDeltaTables() {}

  /**
   * Returns empty if the table is too large, or a column is of a type that only Spark reads. The
   * files must have the table's own names.
   */
  static Optional<List<InternalRow>> locate(DeltaLog log, List<AddFile> files, StructType columns) {
    if (files.size() > FormatTable.SMALL_FILES
        || files.stream().anyMatch(file -> file.numPhysicalRecords().isEmpty())
        || files.stream().mapToLong(file -> (Long) file.numPhysicalRecords().get()).sum()
            > FormatTable.SMALL_ROWS
        || !Stream.of(columns.fields())
            .allMatch(field -> field.dataType().typeName().matches("integer|long|string"))) {
      return Optional.empty();
    }
    DeltaFiles delta = new DeltaFiles(log);
    List<InternalRow> located = new ArrayList<>();
    for (AddFile file : files) {
      try (ParquetFileReader reader = delta.open(file.absolutePath(log))) {
        MessageType stored = reader.getFileMetaData().getSchema();
        if (!Stream.of(columns.fieldNames()).allMatch(stored::containsField)) {
          return Optional.empty();
        }
        MessageType wanted =
            new MessageType(
                "key", Stream.of(columns.fieldNames()).map(name -> stored.getType(name)).toList());
        read(
            reader,
            wanted,
            UTF8String.fromString(file.absolutePath(log).toUri().toString()),
            delta.deleted(file),
            located);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
    return Optional.of(located);
  }

  private static void read(
      ParquetFileReader reader,
      MessageType wanted,
      UTF8String location,
      RoaringBitmapArray deleted,
      List<InternalRow> located)
      throws IOException {
    reader.setRequestedSchema(wanted);
    long position = 0;
    for (PageReadStore pages = reader.readNextRowGroup();
        pages != null;
        pages = reader.readNextRowGroup()) {
      RecordReader<Group> rows =
          new ColumnIOFactory()
              .getColumnIO(wanted)
              .getRecordReader(pages, new GroupRecordConverter(wanted));
      for (long end = position + pages.getRowCount(); position < end; position++) {
        Group row = rows.read();
        if (!deleted.contains(position)) {
          Stream<@Nullable Object> key =
              IntStream.range(0, wanted.getFieldCount()).mapToObj(column -> value(row, column));
          located.add(Rows.internal(Stream.concat(key, Stream.of(location, position)).toArray()));
        }
      }
    }
  }

  private static @Nullable Object value(Group row, int column) {
    if (row.getFieldRepetitionCount(column) == 0) {
      return null;
    }
    return switch (row.getType().getType(column).asPrimitiveType().getPrimitiveTypeName()) {
      case INT32 -> (Object) row.getInteger(column, 0);
      case INT64 -> (Object) row.getLong(column, 0);
      default -> UTF8String.fromBytes(row.getBinary(column, 0).getBytes());
    };
  }
}
