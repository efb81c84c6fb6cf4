package dev.eachbatch.internal.copy.parquet.spark.file;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.util.Arrays;
import org.apache.parquet.bytes.BytesInput;
import org.apache.parquet.io.api.Binary;
import org.apache.parquet.schema.PrimitiveType;

/** A buffer of values of one type in Parquet's PLAIN encoding, but with a byte for each boolean. */
final class PlainValues {
  private static final VarHandle INT =
      MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.LITTLE_ENDIAN);
  private static final VarHandle LONG =
      MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

  /** Each value takes this many bytes. With 0, each begins with its length. */
  private final int width;

  /** The buffer always has eight bytes to spare, so that any number is accessed as one long. */
  private byte[] bytes = new byte[256];

  private int size;

  PlainValues(PrimitiveType type) {
    width =
        switch (type.getPrimitiveTypeName()) {
          case BOOLEAN -> 1;
          case INT32, FLOAT -> 4;
          case INT64, DOUBLE -> 8;
          case FIXED_LEN_BYTE_ARRAY, INT96 -> type.getTypeLength();
          case BINARY -> 0;
        };
  }

  void add(long bits) {
    reserve(width);
    LONG.set(bytes, size, bits);
    size += width;
  }

  void add(byte[] array, int from, int length) {
    reserve(Integer.BYTES + length);
    if (width == 0) {
      INT.set(bytes, size, length);
      size += Integer.BYTES;
    }
    System.arraycopy(array, from, bytes, size, length);
    size += length;
  }

  /** Adds the value that another buffer has at an offset. */
  void add(PlainValues others, int at) {
    add(others.bytes, others.start(at), others.next(at) - others.start(at));
  }

  /** Returns the number of bytes used, which is the offset of the next value. */
  int size() {
    return size;
  }

  void clear() {
    size = 0;
  }

  /** Returns the offset of each of the first {@code count} values. */
  int[] places(int count) {
    int[] places = new int[count];
    for (int i = 1; i < count; i++) {
      places[i] = next(places[i - 1]);
    }
    return places;
  }

  /** Returns the offset of the value after the one at this offset. */
  int next(int at) {
    return width == 0 ? at + Integer.BYTES + (int) INT.get(bytes, at) : at + width;
  }

  long number(int at) {
    return width == Long.BYTES
        ? (long) LONG.get(bytes, at)
        : width == 1 ? bytes[at] : (int) INT.get(bytes, at);
  }

  Binary binary(int at) {
    return Binary.fromReusedByteArray(bytes, start(at), next(at) - start(at));
  }

  /** Returns whether two values with the same {@link #key} are sure to be equal. */
  boolean keysAreValues() {
    return width > 0 && width <= Long.BYTES;
  }

  /** Returns the value itself if it fits in a long, and else a hash of it. */
  long key(int at) {
    if (keysAreValues()) {
      return number(at);
    }
    long hash = 0;
    int end = next(at);
    int word = at;
    for (; end - word > Long.BYTES; word += Long.BYTES) {
      hash = Long.rotateLeft((hash + (long) LONG.get(bytes, word)) * 0x9E3779B97F4A7C15L, 29);
    }
    return hash + lastWord(word, end);
  }

  /** Compares two values word by word, which for short ones is quicker than Arrays.equals. */
  boolean same(int at, PlainValues others, int theirs) {
    int length = next(at) - at;
    if (length != others.next(theirs) - theirs) {
      return false;
    }
    int done = 0;
    for (; length - done > Long.BYTES; done += Long.BYTES) {
      if ((long) LONG.get(bytes, at + done) != (long) LONG.get(others.bytes, theirs + done)) {
        return false;
      }
    }
    return lastWord(at + done, at + length) == others.lastWord(theirs + done, theirs + length);
  }

  /** Orders two values as integers, or as unsigned bytes. */
  int compare(int at, int other) {
    return keysAreValues()
        ? Long.compare(number(at), number(other))
        : Arrays.compareUnsigned(bytes, start(at), next(at), bytes, start(other), next(other));
  }

  /** Returns the values as Parquet stores them. The result is valid until the buffer changes. */
  BytesInput encoded() {
    if (width != 1) {
      return BytesInput.from(bytes, 0, size);
    }
    byte[] packed = new byte[(size + 7) / 8];
    for (int i = 0; i < size; i++) {
      packed[i / 8] |= (byte) (bytes[i] << (i % 8));
    }
    return BytesInput.from(packed);
  }

  private long lastWord(int from, int end) {
    return (long) LONG.get(bytes, from) & (-1L >>> (Byte.SIZE * (Long.BYTES - (end - from))));
  }

  private int start(int at) {
    return width == 0 ? at + Integer.BYTES : at;
  }

  private void reserve(int more) {
    if (size + more + Long.BYTES > bytes.length) {
      bytes = Arrays.copyOf(bytes, Math.max(2 * bytes.length, size + more + Long.BYTES));
    }
  }
}
