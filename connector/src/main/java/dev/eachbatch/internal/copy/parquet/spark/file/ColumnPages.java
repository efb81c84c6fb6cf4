package dev.eachbatch.internal.copy.parquet.spark.file;

import java.io.IOException;
import java.util.Arrays;
import java.util.Optional;
import org.apache.parquet.bytes.BytesInput;
import org.apache.parquet.bytes.BytesUtils;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.column.Encoding;
import org.apache.parquet.column.ParquetProperties;
import org.apache.parquet.column.page.PageWriter;
import org.apache.parquet.column.statistics.Statistics;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;

/**
 * Encodes one column of a row group, a page at a time. Parquet's own ColumnWriter looks up, counts
 * and compares at each value, which took two thirds of an export's time in the JVM.
 */
final class ColumnPages implements Cells {

  private final ColumnDescriptor column;
  private final PageWriter out;
  private final PlainValues values;
  private final Dictionary dictionary;

  /** The levels of the cells before {@link #leveled}. Each later cell is a row's only value. */
  private byte[] repetitions = {};

  private byte[] definitions = {};
  private int leveled;
  private int[] numbers = {};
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
    if (repetition > 0) {
      levels(repetition, definition);
    }
  }

  @Override
  public void bytes(byte[] array, int from, int length, int repetition, int definition) {
    values.add(array, from, length);
    if (repetition > 0) {
      levels(repetition, definition);
    }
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
        || values.size() + cells() >= ParquetProperties.DEFAULT_PAGE_SIZE) {
      writePage();
    }
  }

  /** Estimates the bytes of memory that the column takes, with its finished pages. */
  long size() {
    return out.getMemSize()
        + values.size()
        + 4L * values.count()
        + 2L * leveled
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

  private int cells() {
    return values.count() + nulls;
  }

  /** Notes the levels of the latest cell. */
  private void levels(int repetition, int definition) {
    fillLevels();
    repetitions[leveled - 1] = (byte) repetition;
    definitions[leveled - 1] = (byte) definition;
  }

  private void fillLevels() {
    int cells = cells();
    if (cells > definitions.length) {
      repetitions = Arrays.copyOf(repetitions, 2 * cells);
      definitions = Arrays.copyOf(definitions, 2 * cells);
    }
    for (; leveled < cells; leveled++) {
      repetitions[leveled] = 0;
      definitions[leveled] = (byte) column.getMaxDefinitionLevel();
    }
  }

  private void writePage() throws IOException {
    Optional<BytesInput> numbered =
        triesDictionary && values.count() > 0 ? numbered() : Optional.empty();
    triesDictionary &= numbered.isPresent() || values.count() == 0;
    usedDictionary |= numbered.isPresent();
    if (leveled > 0) {
      fillLevels();
    }
    BytesInput page =
        BytesInput.concat(
            encoded(repetitions, column.getMaxRepetitionLevel(), 0),
            encoded(definitions, column.getMaxDefinitionLevel(), column.getMaxDefinitionLevel()),
            numbered.orElseGet(values::encoded));
    out.writePage(
        page,
        cells(),
        rows,
        statistics(numbered.isPresent()),
        Encoding.RLE,
        Encoding.RLE,
        numbered.isPresent() ? Encoding.RLE_DICTIONARY : Encoding.PLAIN);
    values.clear();
    leveled = 0;
    nulls = 0;
    rows = 0;
  }

  /** Encodes a page by the dictionary, unless that is full or saves nothing on its first page. */
  private Optional<BytesInput> numbered() throws IOException {
    int count = values.count();
    numbers = numbers.length < count ? new int[count] : numbers;
    for (int i = 0; i < count; i++) {
      numbers[i] = dictionary.number(values, i);
      if (numbers[i] == Dictionary.FULL) {
        return Optional.empty();
      }
    }
    int bits = BytesUtils.getWidthFromMaxInt(Math.max(1, dictionary.count() - 1));
    BytesInput page =
        BytesInput.concat(
            BytesInput.from(new byte[] {(byte) bits}),
            SmallNumbers.encode(i -> numbers[i], count, bits));
    return usedDictionary || page.size() + dictionary.bytes() < values.size()
        ? Optional.of(page)
        : Optional.empty();
  }

  /** Encodes levels, which are all {@code usual} if none has been noted. */
  private BytesInput encoded(byte[] levels, int highest, int usual) throws IOException {
    if (highest == 0) {
      return BytesInput.empty();
    }
    BytesInput runs =
        leveled == 0
            ? SmallNumbers.repeat(usual, cells())
            : SmallNumbers.encode(
                i -> levels[i] & 0xFF, leveled, BytesUtils.getWidthFromMaxInt(highest));
    return BytesInput.concat(BytesInput.fromInt((int) runs.size()), runs);
  }

  private Statistics<?> statistics(boolean numbered) {
    Statistics<?> statistics = Statistics.createStats(column.getPrimitiveType());
    statistics.incrementNumNulls(nulls);
    boolean plainOrder =
        type() == PrimitiveTypeName.INT32
            || type() == PrimitiveTypeName.INT64
            || type() == PrimitiveTypeName.BINARY;
    if (plainOrder && values.count() > 0) {
      for (int extreme : values.extremes()) {
        update(statistics, extreme);
      }
      return statistics;
    }
    // From Parquet 1.18 on, statistics count the NaNs that they are given, so each float is given.
    boolean[] seen = new boolean[numbered && !isFloat() ? dictionary.count() : 0];
    for (int i = 0; i < values.count(); i++) {
      if (seen.length > 0) {
        if (seen[numbers[i]]) {
          continue;
        }
        seen[numbers[i]] = true;
      }
      update(statistics, i);
    }
    return statistics;
  }

  private void update(Statistics<?> statistics, int index) {
    switch (type()) {
      case BOOLEAN -> statistics.updateStats(values.number(index) != 0);
      case INT32 -> statistics.updateStats((int) values.number(index));
      case INT64 -> statistics.updateStats(values.number(index));
      case FLOAT -> statistics.updateStats(Float.intBitsToFloat((int) values.number(index)));
      case DOUBLE -> statistics.updateStats(Double.longBitsToDouble(values.number(index)));
      default -> statistics.updateStats(values.binary(index));
    }
  }

  private boolean isFloat() {
    return type() == PrimitiveTypeName.FLOAT || type() == PrimitiveTypeName.DOUBLE;
  }

  private PrimitiveTypeName type() {
    return column.getPrimitiveType().getPrimitiveTypeName();
  }
}
