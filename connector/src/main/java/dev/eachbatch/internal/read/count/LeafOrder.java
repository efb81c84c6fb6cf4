package dev.eachbatch.internal.read.count;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Subtree;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.branch.Pruning;
import dev.eachbatch.internal.plan.branch.Subtrees;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;

/**
 * The order in which a count takes a table's partitions. They are ranked by oid, which stays the
 * same when others are added or dropped. A default partition comes first, since each new sibling
 * changes it.
 */
final class LeafOrder {
  /**
   * A count's place among the partitions. The JSON names are a released format.
   *
   * @param from the rank of the first partition being counted; those before it are done
   * @param through the rank of the last partition being counted
   * @param last the highest rank when the count began
   * @param digest a digest of the partitions that are not yet done
   */
  record Place(long from, long through, long last, String digest) {}

  private final Table table;
  private final Subtrees ranked;
  private final Set<Leaf> wanted;

  LeafOrder(Table table, Pruning pruning) {
    this.table = table;
    this.ranked =
        new Subtrees(
            Subtrees.of(table).all().stream()
                .filter(subtree -> !subtree.leaves().isEmpty())
                .sorted(Comparator.comparing(LeafOrder::rank))
                .toList());
    this.wanted = Set.copyOf(pruning.kept().leaves());
  }

  Optional<Place> first() {
    return from(Long.MIN_VALUE, ranked.all().stream().mapToLong(LeafOrder::rank).max().orElse(0));
  }

  Optional<Place> after(Place place) {
    return from(place.through + 1, place.last);
  }

  /** Fails if rows may have left the partitions that a resumed count has not finished. */
  void verify(Place place) {
    if (!digest(place.from, place.last).equals(place.digest)
        || wanted(place.from, place.through).all().isEmpty()) {
      throw Errors.changed(
          "A partition of %s that the count had not finished was dropped, detached or split since its token was made. Start anew without it.",
          table.name());
    }
  }

  Branch branch(Place place) {
    return wanted(place.from, place.through).branch();
  }

  private Optional<Place> from(long from, long last) {
    List<Subtrees> groups = wanted(from, last).groups();
    if (groups.isEmpty()) {
      return Optional.empty();
    }
    List<Subtree> group = groups.get(0).all();
    long first = rank(group.get(0));
    long through = rank(group.get(group.size() - 1));
    return Optional.of(new Place(first, through, last, digest(first, last)));
  }

  private Subtrees wanted(long from, long through) {
    return between(from, through)
        .where(subtree -> subtree.leaves().stream().anyMatch(wanted::contains));
  }

  private Subtrees between(long from, long through) {
    return ranked.where(subtree -> rank(subtree) >= from && rank(subtree) <= through);
  }

  private String digest(long from, long last) {
    List<String> left =
        between(from, last).all().stream()
            .map(
                subtree ->
                    rank(subtree)
                        + subtree.slot()
                        + (subtree.isRest() ? subtree.bounds().scope() : ""))
            .toList();
    return UUID.nameUUIDFromBytes(Json.write(left).getBytes(UTF_8)).toString();
  }

  private static long rank(Subtree subtree) {
    long oid = subtree.leaves().stream().mapToLong(Leaf::oid).min().orElseThrow();
    return subtree.isRest() ? -oid : oid;
  }
}
