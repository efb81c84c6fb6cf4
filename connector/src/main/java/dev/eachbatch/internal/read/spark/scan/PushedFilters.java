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

/** A scan's pushed filters. It builds the cheapest requests for their rows, or for an aggregate. */
record PushedFilters(List<String> filters, List<MappedColumn> filtered) {

  ScanRequests rows(List<SelectItem> outputs, AccessPath path, long limit, Optional<TopN> topN) {
    return new ScanRequests(
        List.of(request(outputs, path, limit, topN)),
        outputs.stream().map(SelectItem::field).toList());
  }

  /** Builds an aggregate's requests. The function gives the path, with or without keepIndex. */
  ScanRequests aggregate(Aggregates aggregates, Function<Boolean, AccessPath> paths) {
    List<Field> fields = aggregates.outputs().stream().map(Aggregates.ResultColumn::field).toList();
    Optional<List<ReadRequest>> ends =
        aggregates.extremesOf().flatMap(column -> ends(column, fields.size(), paths.apply(true)));
    if (ends.isPresent()) {
      return new ScanRequests(ends.get(), fields);
    }
    AccessPath usual = paths.apply(false);
    List<MappedColumn> inputs = aggregates.inputs();
    boolean maySkip =
        aggregates.distinct()
            && ListUtils.union(inputs, filtered).stream().noneMatch(PushedFilters::showsScale);
    Optional<AccessPath> skipScan =
        maySkip ? usual.distinct(names(inputs), names(filtered)) : Optional.empty();
    List<Column> used = columns(inputs.stream().map(MappedColumn::column));
    Select select = aggregates.select(filters);
    Function<AccessPath, ReadRequest> by =
        way -> new ReadRequest(way.cheapestFor(used), select, used);
    boolean needsFallback = skipScan.isPresent() && !usual.target().underSnapshot();
    Optional<ReadRequest> fallback =
        needsFallback ? Optional.of(by.apply(usual)) : Optional.empty();
    return new ScanRequests(List.of(by.apply(skipScan.orElse(usual))), fields, fallback);
  }

  /** Reads the min and max of the key's first column from its first and last non-null rows. */
  private Optional<List<ReadRequest>> ends(MappedColumn mapped, int outputs, AccessPath path) {

    if (path.key().isEmpty()
        || path.source().hasUserSql()
        || !names(filtered).stream().allMatch(path::narrows)) {
      return Optional.empty();
    }
    // The bound only steers a walk. The filter also holds if an index lookup replaces the walk.
    AccessPath values = path.withoutNulls();
    PushedFilters notNull =
        new PushedFilters(
            ListUtils.union(filters, List.of(mapped.sql() + " IS NOT NULL")), filtered);
    List<SelectItem> repeated = Collections.nCopies(outputs, SelectItem.of(mapped));
    Optional<TopN> first = TopN.along(values, List.of(mapped));
    Stream<ReadRequest> bothEnds =
        Stream.of(values, values.reversed()).map(way -> notNull.request(repeated, way, 1, first));
    return first.map(unused -> bothEnds.toList());
  }

  private ReadRequest request(
      List<SelectItem> outputs, AccessPath path, long limit, Optional<TopN> topN) {
    List<String> items = outputs.stream().map(SelectItem::select).toList();
    Select select = new Select(items, filters, Select.ROWS, Map.of(), topN.isPresent());
    List<Column> used = columns(outputs.stream().flatMap(output -> output.columns().stream()));
    AccessPath way = limit == BatchSql.NO_LIMIT ? path.cheapestFor(used) : path;
    return new ReadRequest(way, select, used, limit, topN.map(TopN::misplaced).orElse(List.of()));
  }

  private List<Column> columns(Stream<Column> selected) {
    return Stream.concat(selected, filtered.stream().map(MappedColumn::column)).distinct().toList();
  }

  /** A numeric that is read as a string tells 1.0 from 1.00, which an index does not. */
  private static boolean showsScale(MappedColumn mapped) {
    return mapped.column().type().is("numeric")
        && mapped.mapping().sparkType().equals(DataTypes.StringType);
  }

  private static Set<String> names(List<MappedColumn> mappedColumns) {
    return mappedColumns.stream().map(MappedColumn::name).collect(toSet());
  }
}
