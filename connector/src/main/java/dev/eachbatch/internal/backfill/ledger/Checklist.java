package dev.eachbatch.internal.backfill.ledger;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toSet;

import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.Base64;
import java.util.BitSet;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.apache.commons.collections4.SetUtils;

/**
 * The rows that one snapshot showed in a key range, and which of them a backfill has yet to reach.
 * A checklist lets a range take several transactions, though rows move between partitions
 * meanwhile: a batch changes only open rows, and a row that is not where it was listed is looked
 * for by its id.
 *
 * @param open the positions in {@code rows} of those that no batch has reached
 */
public record Checklist(List<Item> rows, BitSet open) {
  /** A checklist with no row left. */
  public static final Checklist EMPTY = of(List.of());

  /**
   * One row, as two hashes.
   *
   * @param id the hash of the key columns that stay when the row moves. Several rows may share it.
   * @param row the hash of those columns and of the partition columns
   */
  public record Item(long id, long row) {}

  /**
   * A checklist, brought up to date with the rows that are there now.
   *
   * @param unclear open rows that are gone while a row with their id has appeared, which may also
   *     be one that was changed already
   */
  public record Revision(Checklist checklist, Set<Item> unclear) {}

  public static Checklist of(List<Item> rows) {
    BitSet open = new BitSet();
    open.set(0, rows.size());
    return new Checklist(rows, open);
  }

  /** Reads the two columns of the ledger. Empty if they are damaged. */
  public static Optional<Checklist> read(String storedRows, String storedOpen) {
    try {
      LongBuffer hashes = ByteBuffer.wrap(Base64.getDecoder().decode(storedRows)).asLongBuffer();
      List<Item> rows = new ArrayList<>();
      while (hashes.remaining() > 1) {
        rows.add(new Item(hashes.get(), hashes.get()));
      }
      BitSet open = BitSet.valueOf(Base64.getDecoder().decode(storedOpen));
      return open.length() > rows.size()
          ? Optional.empty()
          : Optional.of(new Checklist(rows, open));
    } catch (IllegalArgumentException e) {
      return Optional.empty();
    }
  }

  String storedRows() {
    ByteBuffer bytes = ByteBuffer.allocate(2 * Long.BYTES * rows.size());
    rows.forEach(item -> bytes.putLong(item.id).putLong(item.row));
    return Base64.getEncoder().encodeToString(bytes.array());
  }

  String storedOpen() {
    return Base64.getEncoder().encodeToString(open.toByteArray());
  }

  public Set<Item> openRows() {
    return open.stream().mapToObj(rows::get).collect(toSet());
  }

  /** The checklist after a batch has reached the rows with these hashes. */
  public Checklist tick(Set<Long> reached) {
    BitSet left = new BitSet();
    open.stream().filter(i -> !reached.contains(rows.get(i).row)).forEach(left::set);
    return new Checklist(rows, left);
  }

  /**
   * Follows the open rows to where a new snapshot shows them. An open row that is gone was deleted,
   * unless a row with its id has appeared. That row is safe to change if all the reached rows with
   * the id are still in their places.
   *
   * @param repeatable whether the work does no harm on a row that it has reached before
   */
  public Revision revise(List<Item> present, boolean repeatable) {
    Set<Item> wasOpen = openRows();
    Map<Long, Set<Item>> now = byId(present.stream());
    Map<Long, Set<Item>> reachedById = byId(rows.stream().filter(item -> !wasOpen.contains(item)));
    List<Item> stillOpen = new ArrayList<>();
    List<Item> reachedSiblings = new ArrayList<>();
    Set<Item> unclear = new HashSet<>();
    byId(wasOpen.stream())
        .forEach(
            (id, waiting) -> {
              Set<Item> found = now.getOrDefault(id, Set.of());
              Set<Item> reached = reachedById.getOrDefault(id, Set.of());
              Set<Item> lost = SetUtils.difference(waiting, found);
              Set<Item> appeared =
                  SetUtils.difference(SetUtils.difference(found, waiting), reached);
              reachedSiblings.addAll(reached);
              stillOpen.addAll(SetUtils.intersection(waiting, found));
              if (lost.isEmpty() || appeared.isEmpty()) {
                return;
              }
              if (repeatable || found.containsAll(reached)) {
                stillOpen.addAll(appeared);
              } else {
                stillOpen.addAll(lost);
                unclear.addAll(lost);
              }
            });
    return new Revision(
        new Checklist(ListUtils.union(stillOpen, reachedSiblings), of(stillOpen).open), unclear);
  }

  private static Map<Long, Set<Item>> byId(Stream<Item> items) {
    return items.collect(groupingBy(Item::id, toSet()));
  }
}
