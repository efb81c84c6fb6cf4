package dev.eachbatch.internal.copy.lake.spark;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.Serializable;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.commons.codec.digest.MurmurHash3;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.commons.lang3.SerializationUtils;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.apache.spark.unsafe.types.UTF8String;
import org.jspecify.annotations.Nullable;
import org.roaringbitmap.longlong.Roaring64NavigableMap;

/**
 * A set of primary keys, small enough to send to every task. A single integer key is kept as it is,
 * so a billion dense ids take about 125 MB at most. Any other key is kept as a 64-bit hash.
 */
final class KeySet implements Serializable {
  private static final long serialVersionUID = 1L;

  /** A table with more hashed keys than this is merged by a join. Each takes 8 bytes. */
  private static final long MOST_HASHED = 8_000_000;

  private static final long MOST_HASHED_IN_A_JOB = 16_000_000;

  /** What the keys of one table may take, besides two bits for each row. */
  private static final long SPARE_BYTES = 16 << 20;

  /** The most bits of a set from {@link #quick}, which take 32 MiB in each task. */
  private static final long MOST_BITS = 1 << 28;

  private final StructType key;
  private final DataType[] types;
  private final boolean integer;
  private final boolean wide;
  private final Roaring64NavigableMap keys = new Roaring64NavigableMap();

  /**
   * Stands in for {@link #keys} in a set from {@link #quick}. Its first bit is the key {@link
   * #least}.
   */
  private @Nullable BitSet bits;

  private long least;

  /** The first {@link #hashed} are in use. They are sorted once the sets have been joined. */
  private long[] hashes = {};

  private int hashed;

  KeySet(StructType key) {
    this.key = key;
    types = Stream.of(key.fields()).map(StructField::dataType).toArray(DataType[]::new);
    integer = isInteger(key);
    wide = types[0].equals(DataTypes.LongType);
  }

  static boolean isInteger(StructType key) {
    return key.size() == 1 && key.fields()[0].dataType().typeName().matches("short|integer|long");
  }

  /** Whether a set can be expected to hold that many keys of these columns. */
  static boolean suits(StructType key, long count, long mostHashed) {
    return isInteger(key)
        || (count <= mostHashed
            && Stream.of(key.fields())
                .noneMatch(field -> field.dataType().typeName().matches("array|map|struct")));
  }

  /** Returns how many hashed keys one table of a job may have, given the rows of all its tables. */
  static long mostHashed(LongStream rows) {
    long left = MOST_HASHED_IN_A_JOB;
    for (long count : rows.sorted().toArray()) {
      left -= count;
      if (left < 0) {
        return Math.min(MOST_HASHED, count - 1);
      }
    }
    return MOST_HASHED;
  }

  /** Joins the sets that tasks have packed, unless one of them was too large. */
  static Optional<KeySet> union(StructType key, List<byte[]> packed) {
    KeySet all = new KeySet(key);
    for (byte[] part : packed) {
      if (part.length == 0) {
        return Optional.empty();
      }
      KeySet own = Packed.open(part, KeySet.class);
      all.keys.or(own.keys);
      all.hashes = ArrayUtils.addAll(all.hashes, own.hashes);
    }
    all.hashed = all.hashes.length;
    Arrays.sort(all.hashes);
    return Optional.of(all);
  }

  /** Adds the key of each row, whose columns are at these positions. */
  void addAll(ColumnarBatch batch, int[] places) {
    for (int row = 0; row < batch.numRows(); row++) {
      long value = valueOf(batch.getRow(row), places);
      if (integer) {
        keys.addLong(value);
      } else {
        hashes = hashed < hashes.length ? hashes : Arrays.copyOf(hashes, 2 * hashed + 16);
        hashes[hashed++] = value;
      }
    }
  }

  /** Adds integer keys of eight bytes each. */
  void addAll(byte[] packed) {
    for (ByteBuffer each = ByteBuffer.wrap(packed); each.hasRemaining(); ) {
      keys.addLong(each.getLong());
    }
  }

  /**
   * Returns a set that only answers {@link #contains}, and does so by one bit if its keys lie close
   * enough.
   */
  KeySet quick() {
    long count = keys.getLongCardinality();
    // The bitmap's order is unsigned, so negative keys come last.
    if (count == 0
        || keys.select(count - 1) < 0
        || keys.select(count - 1) - keys.select(0) >= Math.min(MOST_BITS, 4096 * count)) {
      return this;
    }
    KeySet quick = new KeySet(key);
    BitSet set = new BitSet();
    quick.least = keys.select(0);
    keys.forEach(value -> set.set((int) (value - quick.least)));
    quick.bits = set;
    return quick;
  }

  /** Returns the keys that another set lacks. Both are from {@link #union}. */
  KeySet without(KeySet others) {
    KeySet rest = new KeySet(key);
    rest.keys.or(keys);
    rest.keys.andNot(others.keys);
    rest.hashes =
        LongStream.of(hashes)
            .filter(hash -> Arrays.binarySearch(others.hashes, hash) < 0)
            .toArray();
    return rest;
  }

  /** Only a set that {@link #union} has made can answer. */
  boolean contains(InternalRow row, int[] places) {
    long value = valueOf(row, places);
    if (bits != null) {
      return value >= least && value - least < MOST_BITS && bits.get((int) (value - least));
    }
    return integer ? keys.contains(value) : Arrays.binarySearch(hashes, value) >= 0;
  }

  /** Whether the keys take too much memory for a task that has this share of its table's rows. */
  boolean isTooLarge(long rows, double share) {
    return hashed > 2 * share * MOST_HASHED
        || keys.getLongSizeInBytes() > rows / 4.0 + share * SPARE_BYTES + (64 << 10);
  }

  byte[] pack() {
    keys.runOptimize();
    hashes = Arrays.copyOf(hashes, hashed);
    return SerializationUtils.serialize(this);
  }

  private long valueOf(InternalRow row, int[] places) {
    if (integer) {
      int place = places[0];
      return wide
          ? row.getLong(place)
          : types[0].equals(DataTypes.IntegerType) ? row.getInt(place) : row.getShort(place);
    }
    long hash = 0;
    for (int i = 0; i < places.length; i++) {
      Object value = row.isNullAt(places[i]) ? "" : row.get(places[i], types[i]);
      byte[] bytes =
          value instanceof byte[] own
              ? own
              : value instanceof UTF8String text
                  ? text.getBytes()
                  : value.toString().getBytes(UTF_8);
      hash = Long.rotateLeft(hash, 23) * 31 + MurmurHash3.hash128x64(bytes, 0, bytes.length, i)[0];
    }
    return hash;
  }
}
