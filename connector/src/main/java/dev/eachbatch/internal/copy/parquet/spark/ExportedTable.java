package dev.eachbatch.internal.copy.parquet.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.parquet.EarlierParts;
import dev.eachbatch.internal.copy.parquet.FolderNames;
import dev.eachbatch.internal.copy.parquet.Manifest;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/** One table of an export: its folder, and the parts that it is cut into. */
final class ExportedTable {
  private final PlannedTable table;
  private final String folder;
  private final Optional<Manifest.Table> earlier;
  private final Function<Optional<Leaf>, String> stamp;

  private ExportedTable(PlannedTable table, String folder, Optional<Manifest.Table> earlier) {
    this.table = table;
    this.folder = folder;
    this.earlier = earlier;
    Set<String> masked = table.chosen().masks().keySet();
    if (table.doubt().isPresent()) {
      stamp = leaf -> "";
    } else {
      Function<Optional<Leaf>, String> plain =
          stamp(
              table.filters(),
              table.attributes().stream()
                  .filter(column -> !masked.contains(column.name()))
                  .toList());
      Function<Optional<Leaf>, String> masks =
          table.chosen().unchecked().isEmpty() && !masked.isEmpty()
              ? stamp(table.expressions(), table.attributes())
              : leaf -> "";
      stamp = leaf -> plain.apply(leaf) + masks.apply(leaf);
    }
  }

  /** Each goes on with the names and the types that it has in the manifest. */
  static List<ExportedTable> all(List<PlannedTable> tables, Optional<Manifest> manifest) {
    Map<Long, String> folders =
        FolderNames.of(tables.stream().map(table -> table.chosen().relation()).toList());
    Map<String, Manifest.Table> entries = new HashMap<>();
    manifest.ifPresent(found -> found.tables().forEach(entry -> entries.put(entry.name(), entry)));
    return tables.stream()
        .map(
            table -> {
              Optional<Manifest.Table> earlier = Optional.ofNullable(entries.get(table.name()));
              return new ExportedTable(
                  earlier
                      .map(entry -> table.continuing(entry.adapted(), entry.types()))
                      .orElse(table),
                  requireNonNull(folders.get(table.chosen().relation().oid())),
                  earlier);
            })
        .toList();
  }

  /** The same table, with other types. */
  ExportedTable with(PlannedTable retyped) {
    return new ExportedTable(retyped, folder, earlier);
  }

  /** Its entry in the folder's manifest. */
  Optional<Manifest.Table> earlier() {
    return earlier;
  }

  /** The sentences of its detail in a report. */
  List<String> remarks() {
    return ListUtils.union(
        table.doubt().map(why -> "Each run writes all of it, since " + why + ".").stream().toList(),
        table.columns().remarks());
  }

  PlannedTable planned() {
    return table;
  }

  String name() {
    return table.name();
  }

  String folder() {
    return folder;
  }

  /** One at least, even if it has no rows. */
  List<PlannedPart> parts(EarlierParts earlier) {
    if (!table.leaves().isEmpty()) {
      return table.leaves().stream().flatMap(leaf -> parts(leaf, earlier).stream()).toList();
    }
    List<TableSlice> shares = table.shares();
    TableSlice none =
        new TableSlice(table.read(), new Partition(List.of(Range.Matching.NONE), true), 0, 0);
    return (shares.isEmpty() ? List.of(none) : shares).stream().map(this::part).toList();
  }

  /** Cut as these parts were, wherever their pages are still there. */
  List<PlannedPart> partsLike(List<Part> earlier) {
    Map<String, List<Part>> byStorage = earlier.stream().collect(groupingBy(Part::storage));
    List<PlannedPart> parts = new ArrayList<>();
    for (Leaf leaf : table.leaves()) {
      List<Part> own = byStorage.getOrDefault(storage(leaf), List.of());
      own.forEach(
          part ->
              parts.add(
                  part(
                      new Range.Pages(leaf, part.fromPage(), part.toPage()),
                      stamp.apply(Optional.of(leaf)))));
      parts.addAll(own.isEmpty() ? parts(leaf, EarlierParts.NONE) : List.of());
    }
    return parts.isEmpty() ? parts(EarlierParts.NONE) : parts;
  }

  List<Manifest.Column> columns() {
    return table.attributes().stream()
        .map(
            column ->
                new Manifest.Column(
                    table.columns().name(column.name()),
                    requireNonNull(table.chosen().columns().get(column.name())),
                    column.mapping().sparkType().catalogString()))
        .toList();
  }

  Manifest.Table entry(List<Part> parts) {
    return new Manifest.Table(
        name(),
        folder,
        columns(),
        table.columns().adapted(),
        table.key(),
        table.strategy(),
        parts.stream().mapToLong(Part::rows).sum(),
        parts);
  }

  private Function<Optional<Leaf>, String> stamp(
      List<String> expressions, List<MappedColumn> columns) {
    return table
        .stamps()
        .of(
            table.target(),
            expressions,
            ListUtils.union(
                columns.stream().map(MappedColumn::select).toList(),
                List.of(
                    folder,
                    Field.schema(columns.stream().map(MappedColumn::field).toList()).json(),
                    table.chosen().masks().keySet().toString())));
  }

  private List<PlannedPart> parts(Leaf leaf, EarlierParts earlier) {
    String own = stamp.apply(Optional.of(leaf));
    return table
        .cut(leaf, page -> earlier.at(own, page).map(found -> found.part().toPage()))
        .stream()
        .map(pages -> part(pages, own))
        .toList();
  }

  private PlannedPart part(Range.Pages pages, String ownStamp) {
    return new PlannedPart(
        folder,
        table.share(pages),
        new Part(
            "",
            0,
            0,
            "",
            pages.toString(),
            storage(pages.leaf()),
            pages.from(),
            pages.to(),
            ownStamp));
  }

  private PlannedPart part(TableSlice share) {
    List<Range> batches = share.ranges().batches();
    String range =
        Stream.of(batches.get(0), batches.get(batches.size() - 1))
            .map(Range::toString)
            .distinct()
            .collect(joining(" to "));
    // A boundary is a value, which a condition, a mask or a dropped column is there to hide.
    boolean secret = table.read().secret();
    return new PlannedPart(
        folder,
        share,
        new Part("", 0, 0, "", secret ? "" : range, "", 0, 0, stamp.apply(Optional.empty())));
  }

  private String storage(Leaf leaf) {
    return table.stamps().storage(leaf).orElseThrow();
  }
}
