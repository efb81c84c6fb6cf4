package dev.eachbatch.internal.copy.parquet.spark.file;

import java.io.IOException;
import java.util.Arrays;
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.parquet.bytes.BytesInput;
import org.apache.parquet.bytes.BytesUtils;
import org.apache.parquet.bytes.HeapByteBufferAllocator;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.column.Encoding;
import org.apache.parquet.column.ParquetProperties;
import org.apache.parquet.column.page.PageWriter;
import org.apache.parquet.column.statistics.Statistics;
import org.apache.parquet.column.values.rle.RunLengthBitPackingHybridEncoder;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;

/**
 * Encodes one column of a row group, a page at a time. Parquet's own ColumnWriter looks up, counts
 * and compares at each value, which took two thirds of an export's time in the JVM.
 */
final class ColumnPages implements Cells {
  /** A dictionary-encoded page, and the offset of one occurrence of each distinct value. */
  @SuppressWarnings("ArrayRecordComponent") // No two are ever compared.
  private record Numbered(BytesInput page, int[] distinct) {}

  private final ColumnDescriptor column;
  private final PageWriter out;
  private final PlainValues values;
  private final Dictionary dictionary;
  private byte[] repetitions = new byte[256];
  private byte[] definitions = new byte[256];
  private int cells;
  private int nulls;
  private int rows;
  private boolean triesDictionary;
  private boolean usedDictionary;

  ColumnPages(ColumnDescriptor column, PageWriter out, int dictionaryBytes) {
    this.column = column;
    this.out = out;
    this.values = new PlainValues(column.getPrimitiveType());
    this.dictionary = new Dictionary(column.getPrimitiveType(), dictionaryBytes);
    this.triesDictionary = type() != PrimitiveTypeName.BOOLEAN;
  }

  @Override
  public void number(long bits, int repetition, int definition) {
    values.add(bits);
    levels(repetition, definition);
  }

  @Override
  public void bytes(byte[] array, int from, int length, int repetition, int definition) {
    values.add(array, from, length);
    levels(repetition, definition);
  }

  @Override
  public void absent(int repetition, int definition) {
    nulls++;
    levels(repetition, definition);
  }

  /** Marks this many more rows as complete. A page may end only here. */
  void endRows(int count) throws IOException {
    rows += count;
    if (rows >= ParquetProperties.DEFAULT_PAGE_ROW_COUNT_LIMIT
        || values.size() + cells >= ParquetProperties.DEFAULT_PAGE_SIZE) {
      writePage();
    }
  }

  /** Estimates the bytes of memory that the column takes, with its finished pages. */
  long size() {
    return out.getMemSize()
        + values.size()
        + 2L * cells
        + dictionary.bytes()
        + 20L * dictionary.count();
  }

  void finish() throws IOException {
    if (rows > 0) {
      writePage();
    }
    if (usedDictionary) {
      out.writeDictionaryPage(dictionary.page());
    }
  }

  private void levels(int repetition, int definition) {
    if (cells == definitions.length) {
      repetitions = Arrays.copyOf(repetitions, 2 * cells);
      definitions = Arrays.copyOf(definitions, 2 * cells);
    }
    repetitions[cells] = (byte) repetition;
    definitions[cells++] = (byte) definition;
  }

  private void writePage() throws IOException {
    int[] places = values.places(cells - nulls);
    Optional<Numbered> numbers =
        triesDictionary && places.length > 0 ? numbered(places) : Optional.empty();
    triesDictionary &= numbers.isPresent() || places.length == 0;
    usedDictionary |= numbers.isPresent();
    BytesInput page =
        BytesInput.concat(
            encoded(repetitions, column.getMaxRepetitionLevel()),
            encoded(definitions, column.getMaxDefinitionLevel()),
            numbers.map(Numbered::page).orElseGet(values::encoded));
    out.writePage(
        page,
        cells,
        rows,
        // From Parquet 1.18 on, statistics count the NaNs that they are given, so floats are all
        // given.
        statistics(numbers.filter(unused -> !isFloat()).map(Numbered::distinct).orElse(places)),
        Encoding.RLE,
        Encoding.RLE,
        numbers.isPresent() ? Encoding.RLE_DICTIONARY : Encoding.PLAIN);
    values.clear();
    cells = 0;
    nulls = 0;
    rows = 0;
  }

  /** Encodes a page by the dictionary, unless that is full or saves nothing on its first page. */
  private Optional<Numbered> numbered(int[] places) throws IOException {
    int[] numbers = new int[places.length];
    for (int i = 0; i < numbers.length; i++) {
      numbers[i] = dictionary.number(values, places[i]);
      if (numbers[i] == Dictionary.FULL) {
        return Optional.empty();
      }
    }
    int bits = BytesUtils.getWidthFromMaxInt(Math.max(1, dictionary.count() - 1));
    RunLengthBitPackingHybridEncoder encoder = encoder(bits, numbers.length);
    int[] placeOfEntry = new int[dictionary.count()];
    Arrays.fill(placeOfEntry, -1);
    for (int i = 0; i < numbers.length; i++) {
      encoder.writeInt(numbers[i]);
      placeOfEntry[numbers[i]] = places[i];
    }
    BytesInput page =
        BytesInput.concat(BytesInput.from(new byte[] {(byte) bits}), encoder.toBytes());
    return usedDictionary || page.size() + dictionary.bytes() < values.size()
        ? Optional.of(
            new Numbered(page, IntStream.of(placeOfEntry).filter(at -> at >= 0).toArray()))
        : Optional.empty();
  }

  private BytesInput encoded(byte[] levels, int highest) throws IOException {
    if (highest == 0) {
      return BytesInput.empty();
    }
    BytesInput runs;
    if (nulls == 0 && column.getMaxRepetitionLevel() == 0) {
      // All levels are equal, which RLE writes as twice the run's length and then the level.
      runs =
          BytesInput.concat(
              BytesInput.fromUnsignedVarInt(cells << 1),
              BytesInput.from(new byte[] {(byte) highest}));
    } else {
      RunLengthBitPackingHybridEncoder encoder =
          encoder(BytesUtils.getWidthFromMaxInt(highest), cells);
      for (int i = 0; i < cells; i++) {
        encoder.writeInt(levels[i] & 0xFF);
      }
      runs = encoder.toBytes();
    }
    return BytesInput.concat(BytesInput.fromInt((int) runs.size()), runs);
  }

  private static RunLengthBitPackingHybridEncoder encoder(int bits, int expected) {
    int bytes = 64 + expected / Byte.SIZE * bits;
    return new RunLengthBitPackingHybridEncoder(
        bits,
        bytes,
        Math.max(bytes, ParquetProperties.DEFAULT_PAGE_SIZE),
        HeapByteBufferAllocator.getInstance());
  }

  private Statistics<?> statistics(int[] places) {
    Statistics<?> statistics = Statistics.createStats(column.getPrimitiveType());
    statistics.incrementNumNulls(nulls);
    boolean plainOrder =
        type() == PrimitiveTypeName.INT32
            || type() == PrimitiveTypeName.INT64
            || type() == PrimitiveTypeName.BINARY;
    for (int at : plainOrder && places.length > 0 ? extremes(places) : places) {
      update(statistics, at);
    }
    return statistics;
  }

  /** Returns the offsets of the least and the greatest value. */
  private int[] extremes(int[] places) {
    int least = places[0];
    int greatest = least;
    for (int at : places) {
      if (values.compare(at, least) < 0) {
        least = at;
      } else if (values.compare(at, greatest) > 0) {
        greatest = at;
      }
    }
    return new int[] {least, greatest};
  }

  private void update(Statistics<?> statistics, int at) {
    switch (type()) {
      case BOOLEAN -> statistics.updateStats(values.number(at) != 0);
      case INT32 -> statistics.updateStats((int) values.number(at));
      case INT64 -> statistics.updateStats(values.number(at));
      case FLOAT -> statistics.updateStats(Float.intBitsToFloat((int) values.number(at)));
      case DOUBLE -> statistics.updateStats(Double.longBitsToDouble(values.number(at)));
      default -> statistics.updateStats(values.binary(at));
    }
  }

  private boolean isFloat() {
    return type() == PrimitiveTypeName.FLOAT || type() == PrimitiveTypeName.DOUBLE;
  }

  private PrimitiveTypeName type() {
    return column.getPrimitiveType().getPrimitiveTypeName();
  }
}
