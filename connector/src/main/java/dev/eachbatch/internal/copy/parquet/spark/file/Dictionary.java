package dev.eachbatch.internal.copy.parquet.spark.file;

import java.util.Arrays;
import org.apache.parquet.column.Encoding;
import org.apache.parquet.column.page.DictionaryPage;
import org.apache.parquet.schema.PrimitiveType;

/** Numbers the distinct values of a column in one row group. It is kept small, to stay quick. */
final class Dictionary {
  static final int FULL = -1;

  private static final int MOST_ENTRIES = 1 << 14;

  private final PlainValues entries;
  private final int mostBytes;
  private long[] keys = new long[16];

  /** This hash table has open addressing. A slot holds an entry's number plus one, or 0 if free. */
  private char[] slots = new char[64];

  private int count;

  Dictionary(PrimitiveType type, int mostBytes) {
    this.entries = new PlainValues(type);
    this.mostBytes = mostBytes;
  }

  /** Returns the number of one of these values, adding it if it is new, or {@link #FULL}. */
  int number(PlainValues values, int index) {
    long key = values.key(index);
    for (int slot = slot(key); slots[slot] != 0; slot = (slot + 1) & (slots.length - 1)) {
      int entry = slots[slot] - 1;
      if (keys[entry] == key && values.same(key, index, entries, entry)) {
        return entry;
      }
    }
    return count == MOST_ENTRIES || entries.size() + values.size(index) > mostBytes
        ? FULL
        : add(values, index, key);
  }

  int count() {
    return count;
  }

  int bytes() {
    return entries.size();
  }

  DictionaryPage page() {
    return new DictionaryPage(entries.encoded(), count, Encoding.PLAIN);
  }

  private int add(PlainValues values, int index, long key) {
    if (count == keys.length) {
      keys = Arrays.copyOf(keys, 2 * count);

      slots = new char[8 * count];
      for (int entry = 0; entry < count; entry++) {
        enter(entry);
      }
    }
    keys[count] = key;
    entries.add(values, index);
    enter(count);
    return count++;
  }

  private void enter(int entry) {
    int slot = slot(keys[entry]);
    while (slots[slot] != 0) {
      slot = (slot + 1) & (slots.length - 1);
    }
    slots[slot] = (char) (entry + 1);
  }

  private int slot(long key) {
    return (int) (((key ^ (key >>> 32)) * 0x9E3779B97F4A7C15L) >>> 48) & (slots.length - 1);
  }
}
