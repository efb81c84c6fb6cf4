package dev.eachbatch.internal.copy.parquet.spark;

import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.job.ProgressListener;
import dev.eachbatch.internal.copy.job.spark.JobContext;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.SliceTask;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.job.spark.Worker;
import dev.eachbatch.internal.copy.parquet.Manifest.TableEntry;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.copy.parquet.StagedParts;
import dev.eachbatch.internal.copy.parquet.spark.file.RowHashes;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.slf4j.LoggerFactory;

/**
 * Counts the rows of one table that leave an export, from the files that go and those that come.
 *
 * @param uploaded reads the identity of the rows of the coming parts that are pending uploads
 * @param identity the columns that tell rows apart: the primary key, or else all
 */
record DeletedRows(
    SharedFolder dir,
    List<String> going,
    List<String> coming,
    List<TableSlice> uploaded,
    Set<String> identity)
    implements SliceTask<Long> {
  /** A task holds a hash for each row of the files that go, up to this many. */
  private static final long MOST_ROWS = 16_000_000;

  /** Counts by table. If rows cannot be compared, the count is by how many the table has shrunk. */
  static Map<ExportedTable, Long> count(
      JobContext job,
      SharedFolder dir,
      Map<ExportedTable, TableEntry> entries,
      Map<String, TableSlice> uploads) {
    Map<ExportedTable, Long> counts = new HashMap<>();
    Map<ExportedTable, List<DeletedRows>> tasks = new LinkedHashMap<>();
    entries.forEach(
        (table, now) -> {
          TableEntry before = table.earlier().orElse(now);
          counts.put(table, Math.max(0, before.rows() - now.rows()));
          of(dir, table.source(), before, now, uploads)
              .ifPresent(task -> tasks.put(table, List.of(task)));
        });
    job.scheduler()
        .runTasks(tasks, ExportedTable::name, Long.class, ProgressListener.NONE, some -> {})
        .forEach((table, counted) -> counts.merge(table, counted.get(0), Math::max));
    return counts;
  }

  private static Optional<DeletedRows> of(
      SharedFolder dir,
      PlannedTable source,
      TableEntry before,
      TableEntry now,
      Map<String, TableSlice> uploads) {
    Set<String> staying = Set.copyOf(now.files());
    List<Part> going =
        before.parts().stream()
            .filter(part -> part.rows() > 0 && !staying.contains(part.file()))
            .toList();
    Set<String> identity =
        Set.copyOf(before.key().isEmpty() ? before.types().keySet() : before.key());
    if (going.isEmpty()
        || Amount.sum(going, Part::size).rows() > MOST_ROWS
        || !types(before, identity).equals(types(now, identity))) {
      return Optional.empty();
    }
    List<String> paths = going.stream().map(part -> before.path(part.file())).toList();
    List<String> coming = ListUtils.subtract(now.files(), before.files());
    return Optional.of(
        new DeletedRows(
            dir,
            paths,
            coming.stream()
                .filter(file -> !uploads.containsKey(file))
                .map(StagedParts::path)
                .toList(),
            coming.stream()
                .flatMap(file -> Stream.ofNullable(uploads.get(file)))
                .map(slice -> slice.asking(source.only(identity)))
                .toList(),
            identity));
  }

  private static List<Map.Entry<String, String>> types(TableEntry table, Set<String> columns) {
    return table.types().entrySet().stream()
        .filter(each -> columns.contains(each.getKey()))
        .toList();
  }

  @Override
  public Amount size() {
    return Amount.sum(uploaded, TableSlice::size);
  }

  @Override
  public Long run(Worker worker) {
    Folder folder = dir.get();
    LongStream.Builder read = LongStream.builder();
    try {
      for (String path : going) {
        dir.hash(path, List.of(), identity::contains, (hash, key) -> read.add(hash | 1));
      }
    } catch (RuntimeException e) {
      LoggerFactory.getLogger(DeletedRows.class)
          .info("A file that the export replaces in {} cannot be read.", folder, e);
      return 0L;
    }
    long[] hashes = read.build().sorted().toArray();
    BitSet stays = new BitSet();
    RowHashes.Visitor match =
        (hash, key) -> {
          // Each stored hash is odd, so the search for an even one ends at the first of equal ones.
          int place = stays.nextClearBit(-Arrays.binarySearch(hashes, hash & ~1L) - 1);
          if (place < hashes.length && hashes[place] == (hash | 1)) {
            stays.set(place);
          }
        };
    coming.forEach(path -> dir.hash(path, List.of(), identity::contains, match));
    uploaded.forEach(
        slice ->
            worker.read(
                slice,
                RowHashes.ofVectors(slice.table().schema(), List.of(), identity::contains, match)));
    return (long) hashes.length - stays.cardinality();
  }
}
