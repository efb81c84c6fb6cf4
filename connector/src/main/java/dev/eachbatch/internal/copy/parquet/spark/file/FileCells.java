package dev.eachbatch.internal.copy.parquet.spark.file;

import java.io.IOException;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.parquet.HadoopReadOptions;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.column.ColumnReader;
import org.apache.parquet.column.impl.ColumnReadStoreImpl;
import org.apache.parquet.column.page.PageReadStore;
import org.apache.parquet.example.DummyRecordConverter;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.io.InputFile;
import org.apache.parquet.schema.MessageType;

/** Reads a Parquet file's columns value by value. */
final class FileCells {
  /** Discards its values. */
  static final Cells IGNORED =
      new Cells() {
        @Override
        public void number(long bits, int repetition, int definition) {}

        @Override
        public void bytes(byte[] array, int from, int length, int repetition, int definition) {}

        @Override
        public void absent(int repetition, int definition) {}
      };

  /** So many rows of one column are read before the next column's. */
  static final int CHUNK = 1024;

  /** Takes the next rows of a file from one reader for each column. */
  interface Visitor {
    void rows(List<ColumnReader> readers, int count) throws IOException;
  }

  private FileCells() {}

  static ParquetFileReader open(InputFile input, Configuration hadoop) throws IOException {
    return ParquetFileReader.open(input, HadoopReadOptions.builder(hadoop).build());
  }

  /** Goes through some columns of a file, a chunk of rows at a time. */
  static void read(ParquetFileReader file, MessageType columns, Visitor visitor)
      throws IOException {
    file.setRequestedSchema(columns);
    for (int number = 0; number < file.getRowGroups().size(); number++) {
      // readNextRowGroup would hold the last group in memory while it reads the next.
      PageReadStore group = file.readRowGroup(number);
      ColumnReadStoreImpl store =
          new ColumnReadStoreImpl(
              group,
              new DummyRecordConverter(columns).getRootConverter(),
              columns,
              file.getFileMetaData().getCreatedBy());
      List<ColumnReader> readers =
          columns.getColumns().stream().map(store::getColumnReader).toList();
      for (long left = group.getRowCount(); left > 0; left -= CHUNK) {
        visitor.rows(readers, (int) Math.min(left, CHUNK));
      }
    }
  }

  /**
   * Passes on the values of a column's next row. Past its last value, a reader gives repetition
   * level 0.
   */
  static void row(ColumnReader reader, Cells out) {
    ColumnDescriptor column = reader.getDescriptor();
    do {
      int repetition = reader.getCurrentRepetitionLevel();
      int definition = reader.getCurrentDefinitionLevel();
      if (definition < column.getMaxDefinitionLevel()) {
        out.absent(repetition, definition);
      } else {
        switch (column.getPrimitiveType().getPrimitiveTypeName()) {
          case BOOLEAN -> out.number(reader.getBoolean() ? 1 : 0, repetition, definition);
          case INT32 -> out.number(reader.getInteger(), repetition, definition);
          case INT64 -> out.number(reader.getLong(), repetition, definition);
          case FLOAT -> out.number(Float.floatToIntBits(reader.getFloat()), repetition, definition);
          case DOUBLE ->
              out.number(Double.doubleToLongBits(reader.getDouble()), repetition, definition);
          default -> {
            byte[] value = reader.getBinary().getBytesUnsafe();
            out.bytes(value, 0, value.length, repetition, definition);
          }
        }
      }
      reader.consume();
    } while (reader.getCurrentRepetitionLevel() > 0);
  }
}
