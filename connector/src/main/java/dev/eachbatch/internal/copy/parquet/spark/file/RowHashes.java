package dev.eachbatch.internal.copy.parquet.spark.file;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.apache.commons.codec.digest.MurmurHash3;
import org.apache.hadoop.conf.Configuration;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.column.ColumnReader;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.io.InputFile;
import org.apache.parquet.io.api.Binary;
import org.apache.parquet.schema.MessageType;
import org.apache.parquet.schema.PrimitiveStringifier;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.jspecify.annotations.Nullable;

/** Hashes each row's values, with the same result from column vectors as from a Parquet file. */
public final class RowHashes {
  /** A batch of column vectors has at most this many rows. */
  private static final int CHUNK = FileCells.CHUNK;

  /** Receives each row's hash. The text of the row's key can be had only during the call. */
  public interface Visitor {
    void row(long hash, Supplier<String> key);
  }

  private final Map<ColumnDescriptor, Hasher> hashers = new LinkedHashMap<>();
  private final List<Hasher> keyed = new ArrayList<>();
  private final long[] sums = new long[CHUNK];
  private final Visitor visitor;

  private RowHashes(
      MessageType parquet, List<String> key, Predicate<String> columns, Visitor visitor) {
    this.visitor = visitor;
    for (ColumnDescriptor column : only(parquet, columns).getColumns()) {
      hashers.put(
          column,
          new Hasher(
              column,
              hashers.size(),
              column.getPath().length == 1 && key.contains(column.getPath()[0])));
    }
    key.forEach(
        name ->
            hashers.values().stream()
                .filter(each -> each.values != null && each.column.getPath()[0].equals(name))
                .forEach(keyed::add));
  }

  /** Returns a consumer that hashes the rows of each batch that it is given. */
  public static Consumer<ColumnarBatch> ofVectors(
      StructType schema, List<String> key, Predicate<String> columns, Visitor visitor) {
    MessageType parquet = ParquetSchema.of(schema, List.of());
    RowHashes hashes = new RowHashes(parquet, key, columns, visitor);
    Shredder shredder =
        new Shredder(
            schema,
            parquet,
            column ->
                Objects.<Cells>requireNonNullElse(hashes.hashers.get(column), FileCells.IGNORED));
    return batch -> {
      shredder.write(batch);
      hashes.emit(batch.numRows());
    };
  }

  public static void ofFile(
      InputFile input,
      Configuration hadoop,
      List<String> key,
      Predicate<String> hashed,
      Visitor visitor)
      throws IOException {
    try (ParquetFileReader file = FileCells.open(input, hadoop)) {
      MessageType parquet = only(file.getFileMetaData().getSchema(), hashed);

      RowHashes hashes = new RowHashes(parquet, key, hashed, visitor);
      FileCells.read(
          file,
          parquet,
          (readers, rows) -> {
            for (ColumnReader reader : readers) {
              Hasher hasher = requireNonNull(hashes.hashers.get(reader.getDescriptor()));
              for (int row = 0; row < rows; row++) {
                FileCells.row(reader, hasher);
              }
            }
            hashes.emit(rows);
          });
    }
  }

  private static MessageType only(MessageType parquet, Predicate<String> columns) {
    return new MessageType(
        parquet.getName(),
        parquet.getFields().stream().filter(field -> columns.test(field.getName())).toList());
  }

  private void emit(int rows) {
    for (int i = 0; i < rows; i++) {
      int row = i;
      visitor.row(
          mix(sums[row]),
          () -> keyed.stream().map(hasher -> hasher.text(row)).collect(joining(", ")));
    }
    Arrays.fill(sums, 0);
    hashers.values().forEach(hasher -> hasher.row = -1);
  }

  /** Mixes bits as the finalizer of SplitMix64 does. */
  private static long mix(long value) {
    long mixed = (value ^ (value >>> 30)) * 0xBF58476D1CE4E5B9L;
    mixed = (mixed ^ (mixed >>> 27)) * 0x94D049BB133111EBL;
    return mixed ^ (mixed >>> 31);
  }

  /** Adds one column's values to their rows' sums, so that columns may arrive in any order. */
  private final class Hasher implements Cells {
    private final ColumnDescriptor column;
    private final long salt;
    private final @Nullable Object @Nullable [] values;
    private int row = -1;
    private long place;

    Hasher(ColumnDescriptor column, int number, boolean inKey) {
      this.column = column;
      this.salt = mix(number + 1L);
      this.values = inKey ? new Object[CHUNK] : null;
    }

    String text(int at) {
      Object value = requireNonNull(values)[at];
      if (value == null) {
        return "NULL";
      }
      PrimitiveStringifier text = column.getPrimitiveType().stringifier();
      if (!(value instanceof Long bits)) {
        return text.stringify((Binary) value);
      }
      return switch (column.getPrimitiveType().getPrimitiveTypeName()) {
        case BOOLEAN -> text.stringify(bits != 0);
        case INT32 -> text.stringify(bits.intValue());
        case FLOAT -> text.stringify(Float.intBitsToFloat(bits.intValue()));
        case DOUBLE -> text.stringify(Double.longBitsToDouble(bits));
        default -> text.stringify(bits.longValue());
      };
    }

    private void add(long bits, @Nullable Object value, int repetition, int definition) {
      row += repetition == 0 ? 1 : 0;
      place = repetition == 0 ? 0 : place + 1;
      sums[row] += mix(bits + mix(salt + (place << 16) + (repetition << 8) + definition));
      if (values != null) {
        values[row] = value;
      }
    }

    @Override
    public void number(long bits, int repetition, int definition) {
      add(bits, values == null ? null : bits, repetition, definition);
    }

    @Override
    public void bytes(byte[] array, int from, int length, int repetition, int definition) {
      add(
          MurmurHash3.hash128x64(array, from, length, 0)[0],
          values == null ? null : Binary.fromReusedByteArray(array, from, length).copy(),
          repetition,
          definition);
    }

    @Override
    public void absent(int repetition, int definition) {
      add(0, null, repetition, definition);
    }
  }
}
