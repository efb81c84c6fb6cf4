package dev.eachbatch.internal.copy.parquet.spark;

import dev.eachbatch.internal.copy.job.spark.DatabaseJob;
import dev.eachbatch.internal.copy.job.spark.Outcome;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.SliceTask;
import dev.eachbatch.internal.copy.job.spark.Worker;
import dev.eachbatch.internal.copy.parquet.ExportFolder;
import dev.eachbatch.internal.copy.parquet.Folder;
import dev.eachbatch.internal.copy.parquet.Manifest;
import dev.eachbatch.internal.copy.parquet.Part;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.LongStream;
import org.slf4j.LoggerFactory;

/**
 * Counts the rows of one table that leave an export, from the files that go and those that come.
 *
 * @param identity the columns that tell rows apart: the key, or else all
 */
record RowsLeft(SharedFolder dir, List<String> going, List<String> coming, Set<String> identity)
    implements SliceTask<Long> {
  /** A task holds a hash for each row that goes. */
  private static final long MOST_ROWS = 16_000_000;

  /** By table. Where the rows cannot be compared, it is by how many the table has shrunk. */
  static Map<String, Long> count(DatabaseJob job, SharedFolder dir, List<WrittenTable> tables) {
    Map<String, Long> counts = new HashMap<>();
    List<PlannedTable> owners = new ArrayList<>();
    List<RowsLeft> chores = new ArrayList<>();
    for (WrittenTable table : tables) {
      counts.put(
          table.table().name(),
          Math.max(0, Outcome.Amount.of(table.earlierParts()).rows() - table.entry().rows()));
      of(dir, table)
          .ifPresent(
              chore -> {
                owners.add(table.table().planned());
                chores.add(chore);
              });
    }
    if (!chores.isEmpty()) {
      job.run(owners, chores, Long.class, "deleted rows", (rows, share) -> {}, some -> {})
          .forEach((place, count) -> counts.merge(owners.get(place).name(), count, Math::max));
    }
    return counts;
  }

  private static Optional<RowsLeft> of(SharedFolder dir, WrittenTable table) {
    Manifest.Table now = table.entry();
    Set<String> kept = Set.copyOf(WrittenTable.files(now.parts()));
    List<Part> going =
        table.earlierParts().stream()
            .filter(part -> part.rows() > 0 && !kept.contains(part.file()))
            .toList();
    if (going.isEmpty() || Outcome.Amount.of(going).rows() > MOST_ROWS) {
      return Optional.empty();
    }
    Manifest.Table before = table.table().earlier().orElseThrow();
    Set<String> identity =
        Set.copyOf(before.key().isEmpty() ? before.types().keySet() : before.key());
    Function<Manifest.Table, List<Map.Entry<String, String>>> types =
        entry ->
            entry.types().entrySet().stream()
                .filter(column -> identity.contains(column.getKey()))
                .toList();
    Set<String> old = Set.copyOf(WrittenTable.files(before.parts()));
    return Optional.of(
            new RowsLeft(
                dir,
                going.stream().map(part -> before.folder() + "/" + part.file()).toList(),
                kept.stream()
                    .filter(file -> !old.contains(file))
                    .map(ExportFolder::staged)
                    .toList(),
                identity))
        .filter(unused -> types.apply(before).equals(types.apply(now)));
  }

  @Override
  public long rows() {
    return 0;
  }

  @Override
  public long bytes() {
    return 0;
  }

  @Override
  public Long run(Worker worker) {
    Folder folder = dir.get();
    LongStream.Builder read = LongStream.builder();
    try {
      going.forEach(
          path -> dir.hash(path, List.of(), identity::contains, (hash, key) -> read.add(hash | 1)));
    } catch (RuntimeException e) {
      LoggerFactory.getLogger(RowsLeft.class)
          .info("A file that the export replaces in {} cannot be read.", folder, e);
      return 0L;
    }
    long[] hashes = read.build().sorted().toArray();
    BitSet stays = new BitSet();
    coming.forEach(
        path ->
            dir.hash(
                path,
                List.of(),
                identity::contains,
                (hash, key) -> {
                  // Each stored hash is odd, so the search for an even one ends at the first of
                  // equal ones.
                  int place = stays.nextClearBit(-Arrays.binarySearch(hashes, hash & ~1L) - 1);
                  if (place < hashes.length && hashes[place] == (hash | 1)) {
                    stays.set(place);
                  }
                }));
    return (long) hashes.length - stays.cardinality();
  }
}
