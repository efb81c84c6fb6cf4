package dev.eachbatch.internal.archive;

import dev.eachbatch.internal.postgres.connection.TextRow;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.Map;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/** Finds the position in a file of a row's version. It takes 20 bytes for each row, or less. */
public final class RowVersions {
  public static final int ABSENT = -1;

  private static final int CTID_BYTES = 6;

  /** Each leaf's file gets a small number, which goes above the 48 bits of a ctid. */
  private final Map<Long, Long> storages = new HashMap<>();

  private long[] places = new long[1024];
  private int[] transactions = new int[1024];
  private int count;
  private int last = ABSENT;

  /**
   * This hash table has open addressing, and is made when it is first needed. A slot holds a
   * position plus one, or 0.
   */
  private int[] slots = {};

  /** Adds the next row, from the fields of {@link ArchiveSql#VERSION} in a binary row. */
  public void add(ByteBuffer fields) {
    if (count == places.length) {
      places = Arrays.copyOf(places, 2 * count);
      transactions = Arrays.copyOf(transactions, 2 * count);
    }
    long storage =
        storages.computeIfAbsent(
            value(fields).getLong(), unused -> (long) storages.size() << (Byte.SIZE * CTID_BYTES));
    places[count] = storage | ctid(value(fields));
    transactions[count++] = value(fields).getInt();
  }

  public int size() {
    return count;
  }

  /** Returns the position of a row of {@link ArchiveSql#list}. */
  public int listed(TextRow row) {
    String[] parts = StringUtils.split(row.text("eachbatch_version"), "(,)");
    return find(
        storages.get(row.number("eachbatch_storage")),
        Long.parseLong(parts[1]) << Short.SIZE | Long.parseLong(parts[2]),
        Integer.parseUnsignedInt(parts[3]));
  }

  /** Returns the positions of the rows that a delete has returned for one leaf. */
  public int[] deleted(TextRow leaf) {
    Long storage = storages.get(leaf.number("storage"));
    ByteBuffer ctids = ByteBuffer.wrap(Base64.getMimeDecoder().decode(leaf.text("places")));
    ByteBuffer xmins = ByteBuffer.wrap(Base64.getMimeDecoder().decode(leaf.text("transactions")));
    int[] positions = new int[ctids.remaining() / CTID_BYTES];
    Arrays.setAll(positions, unused -> find(storage, ctid(ctids), xmins.getInt()));
    return positions;
  }

  private int find(@Nullable Long storage, long ctid, int transaction) {
    if (storage == null) {
      return ABSENT;
    }
    long place = storage | ctid;
    // Rows are mostly deleted in the order in which they were read.
    if (last + 1 < count && is(last + 1, place, transaction)) {
      return ++last;
    }
    if (slots.length < 2 * count) {
      index();
    }
    for (int slot = slot(place); slots[slot] != 0; slot = (slot + 1) % slots.length) {
      if (is(slots[slot] - 1, place, transaction)) {
        last = slots[slot] - 1;
        return last;
      }
    }
    return ABSENT;
  }

  private boolean is(int position, long place, int transaction) {
    return places[position] == place && transactions[position] == transaction;
  }

  private void index() {
    slots = new int[2 * count];
    for (int position = 0; position < count; position++) {
      int slot = slot(places[position]);
      while (slots[slot] != 0) {
        slot = (slot + 1) % slots.length;
      }
      slots[slot] = position + 1;
    }
  }

  private int slot(long place) {
    return (int) (((place * 0x9E3779B97F4A7C15L) >>> 33) % slots.length);
  }

  /** Skips a field's length. */
  private static ByteBuffer value(ByteBuffer fields) {
    return fields.position(fields.position() + Integer.BYTES);
  }

  private static long ctid(ByteBuffer bytes) {
    return Integer.toUnsignedLong(bytes.getInt()) << Short.SIZE
        | Short.toUnsignedLong(bytes.getShort());
  }
}
