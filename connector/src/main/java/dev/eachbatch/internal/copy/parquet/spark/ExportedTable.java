package dev.eachbatch.internal.copy.parquet.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.TableCopy;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.parquet.FolderNames;
import dev.eachbatch.internal.copy.parquet.Manifest;
import dev.eachbatch.internal.copy.parquet.Manifest.ColumnEntry;
import dev.eachbatch.internal.copy.parquet.Manifest.TableEntry;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.copy.selection.ListedRelation;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/** One table of an export: its folder, its entry in the manifest, and how it is cut into parts. */
final class ExportedTable implements TableCopy {
  private final String folder;
  private final String location;
  private final Optional<TableEntry> earlier;
  private final List<Moment> moments;
  private PlannedTable source;

  private ExportedTable(
      PlannedTable table,
      String folder,
      String location,
      Optional<TableEntry> earlier,
      List<Moment> moments) {
    this.folder = folder;
    this.location = location;
    this.earlier = earlier;
    this.moments = earlier.isPresent() ? moments : List.of();
    source =
        earlier
            .map(entry -> table.continuing(entry.adapted(), entry.types(), Set.of()))
            .orElse(table);
  }

  /**
   * Pairs each table with its entry in the manifest of the export at that location.
   *
   * @param kept the export's other tables, whose folders must differ from theirs
   */
  static List<ExportedTable> all(
      Collection<PlannedTable> tables,
      List<ListedRelation> kept,
      Optional<Manifest> manifest,
      String location) {
    List<ListedRelation> own = tables.stream().map(table -> table.chosen().relation()).toList();
    Map<Long, String> folders = FolderNames.of(ListUtils.union(own, kept));
    Map<String, TableEntry> entries = new HashMap<>();
    manifest.ifPresent(found -> found.tables().forEach(entry -> entries.put(entry.name(), entry)));
    List<Moment> moments = manifest.map(Manifest::moment).stream().toList();
    List<ExportedTable> all = new ArrayList<>();
    for (PlannedTable table : tables) {
      String folder = requireNonNull(folders.get(table.described().oid()));
      all.add(
          new ExportedTable(
              table, folder, location, Optional.ofNullable(entries.get(table.name())), moments));
    }
    return all;
  }

  @Override
  public PlannedTable source() {
    return source;
  }

  @Override
  public List<Moment> moments() {
    return moments;
  }

  @Override
  public String location() {
    return location;
  }

  @Override
  public String forecast() {
    return source
        .definition()
        .doubt()
        .map(why -> "Each run writes all of it, since " + why + ".")
        .orElse("");
  }

  /** Goes on with the types that the table's values have turned out to need. */
  void retype(PlannedTable retyped) {
    source = retyped;
  }

  String folder() {
    return folder;
  }

  /** Returns the table's entry in the manifest that this run has found. */
  Optional<TableEntry> earlier() {
    return earlier;
  }

  /** Cuts the table into one part or more, each ending where an earlier one of its start did. */
  List<PlannedPart> parts(Function<Part.Start, Optional<Part>> earlierAt) {
    List<PlannedPart> parts = new ArrayList<>();
    for (Leaf leaf : source.leaves()) {
      String storage = source.storage(leaf);
      source
          .cut(leaf, page -> earlierAt.apply(new Part.Start(storage, page)).map(Part::toPage))
          .forEach(pages -> parts.add(part(pages)));
    }
    if (source.leaves().isEmpty()) {
      source.slices().forEach(slice -> parts.add(part(slice)));
    }
    Partition nothing = new Partition(List.of(Range.Matching.NONE), true);
    return parts.isEmpty() ? List.of(part(new TableSlice(source.read(), nothing, 0, 0))) : parts;
  }

  /** Cuts the table exactly as an export did, in each leaf that still has the same file. */
  List<PlannedPart> partsLike(List<Part> exported) {
    Map<String, List<Part>> byStorage = exported.stream().collect(groupingBy(Part::storage));
    List<PlannedPart> parts = new ArrayList<>();
    for (Leaf leaf : source.leaves()) {
      List<Range.Pages> same =
          byStorage.getOrDefault(source.storage(leaf), List.of()).stream()
              .map(part -> new Range.Pages(leaf, part.fromPage(), part.toPage()))
              .toList();
      (same.isEmpty() ? source.cut(leaf, page -> Optional.empty()) : same)
          .forEach(pages -> parts.add(part(pages)));
    }
    return parts.isEmpty() ? parts(start -> Optional.empty()) : parts;
  }

  List<ColumnEntry> columns() {
    List<ColumnEntry> columns = new ArrayList<>();
    for (MappedColumn column : source.columns().mapped()) {
      String declared = requireNonNull(source.chosen().columns().get(column.name()));
      String sparkType = column.mapping().sparkType().catalogString();
      columns.add(new ColumnEntry(source.columns().name(column.name()), declared, sparkType));
    }
    return columns;
  }

  TableEntry entry(List<Part> parts) {
    return new TableEntry(
        name(),
        folder,
        columns(),
        source.columns().adapted(),
        source.key(),
        source.strategy(),
        parts.stream().mapToLong(Part::rows).sum(),
        source.definition().fingerprint(),
        parts);
  }

  private PlannedPart part(Range.Pages pages) {
    String storage = source.storage(pages.leaf());
    return new PlannedPart(
        source.slice(pages), Part.planned(pages.toString(), storage, pages.from(), pages.to()));
  }

  private PlannedPart part(TableSlice slice) {
    List<Range> batches = slice.ranges().batches();
    String range =
        Stream.of(batches.get(0), batches.get(batches.size() - 1))
            .map(Range::toString)
            .distinct()
            .collect(joining(" to "));
    // A key's boundary is a value, which a condition, a mask or a dropped column is there to hide.
    return new PlannedPart(slice, Part.planned(source.read().secret() ? "" : range, "", 0, 0));
  }
}
