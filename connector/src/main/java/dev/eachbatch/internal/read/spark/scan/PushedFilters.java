package dev.eachbatch.internal.read.spark.scan;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.read.spark.pushdown.Aggregates;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import dev.eachbatch.internal.read.spark.pushdown.TopN;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.apache.spark.sql.types.DataTypes;

/** Pushed filters, and the cheapest read for each thing that Spark may ask of their rows. */
record PushedFilters(List<String> filters, List<MappedColumn> filtered) {

  ScanRequests rows(List<SelectItem> outputs, AccessPath path, long limit, Optional<TopN> topN) {
    return new ScanRequests(
        List.of(request(outputs, path, limit, topN)),
        outputs.stream().map(SelectItem::field).toList());
  }

  /** The argument of {@code paths} is whether to keep to the index. */
  ScanRequests aggregate(Aggregates aggregates, Function<Boolean, AccessPath> paths) {
    List<Field> fields = aggregates.outputs().stream().map(Aggregates.ResultColumn::field).toList();
    Optional<List<ReadRequest>> ends =
        aggregates.extremesOf().flatMap(mapped -> ends(mapped, fields.size(), paths.apply(true)));
    if (ends.isPresent()) {
      return new ScanRequests(ends.get(), fields);
    }
    AccessPath usual = paths.apply(false);
    AccessPath path =
        aggregates.distinct()
                && Stream.concat(aggregates.inputs().stream(), filtered.stream())
                    .noneMatch(PushedFilters::showsScale)
            ? usual.distinct(names(aggregates.inputs()), names(filtered)).orElse(usual)
            : usual;
    List<Column> used = columns(aggregates.inputs().stream().map(MappedColumn::column));
    Function<AccessPath, ReadRequest> by =
        way ->
            new ReadRequest(
                way.cheapestFor(used),
                aggregates.select(filters),
                used,
                BatchSql.NO_LIMIT,
                List.of());
    boolean skips = path.source().distinct() && !usual.source().distinct();
    return new ScanRequests(
        List.of(by.apply(path)),
        fields,
        Optional.of(by.apply(usual)).filter(request -> skips && !usual.target().underSnapshot()));
  }

  /** The min and the max of the key's first column are in its first and last rows, NULLs aside. */
  private Optional<List<ReadRequest>> ends(MappedColumn mapped, int outputs, AccessPath path) {

    if (path.key().isEmpty()
        || path.source().hasUserSql()
        || !names(filtered).stream().allMatch(path::narrows)) {
      return Optional.empty();
    }
    // The bound steers a walk; the filter also holds when an index lookup replaces the walk.
    AccessPath values = path.withoutNulls();
    PushedFilters notNull =
        new PushedFilters(
            ListUtils.union(filters, List.of(mapped.sql() + " IS NOT NULL")), filtered);
    List<SelectItem> repeated = Collections.nCopies(outputs, SelectItem.of(mapped));
    return TopN.along(values, List.of(mapped))
        .map(
            first ->
                List.of(
                    notNull.request(repeated, values, 1, Optional.of(first)),
                    notNull.request(repeated, values.reversed(), 1, Optional.of(first))));
  }

  private ReadRequest request(
      List<SelectItem> outputs, AccessPath path, long limit, Optional<TopN> topN) {
    Select select =
        new Select(
            outputs.stream().map(SelectItem::select).toList(),
            filters,
            Select.ROWS,
            Map.of(),
            topN.isPresent());
    List<Column> used = columns(outputs.stream().flatMap(output -> output.columns().stream()));
    return new ReadRequest(
        limit == BatchSql.NO_LIMIT ? path.cheapestFor(used) : path,
        select,
        used,
        limit,
        topN.map(TopN::misplaced).orElse(List.of()));
  }

  private List<Column> columns(Stream<Column> selected) {
    return Stream.concat(selected, filtered.stream().map(MappedColumn::column)).distinct().toList();
  }

  /** As strings, 1.0 and 1.00 differ, though an index holds them equal. */
  private static boolean showsScale(MappedColumn mapped) {
    return mapped.column().type().is("numeric")
        && mapped.mapping().sparkType().equals(DataTypes.StringType);
  }

  private static Set<String> names(List<MappedColumn> mappedColumns) {
    return mappedColumns.stream().map(MappedColumn::name).collect(toSet());
  }
}
