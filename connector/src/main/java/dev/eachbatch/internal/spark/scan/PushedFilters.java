package dev.eachbatch.internal.spark.scan;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Lists;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.spark.pushdown.Aggregates;
import dev.eachbatch.internal.spark.pushdown.Relation.Attribute;
import dev.eachbatch.internal.spark.pushdown.TopN;
import dev.eachbatch.internal.sql.BatchSql;
import dev.eachbatch.internal.sql.Select;
import dev.eachbatch.internal.types.Field;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.spark.sql.types.DataTypes;

/** Pushed filters, and the cheapest read for each thing that Spark may ask of their rows. */
record PushedFilters(List<String> filters, List<Attribute> filtered) {

  ScanRequests rows(List<Attribute> attributes, AccessPath path, long limit, Optional<TopN> topN) {
    return new ScanRequests(
        List.of(request(attributes, path, limit, topN)),
        attributes.stream().map(Attribute::field).toList());
  }

  /** The argument of {@code paths} is whether to keep to the index. */
  ScanRequests aggregate(Aggregates aggregates, Function<Boolean, AccessPath> paths) {
    List<Field> fields = aggregates.outputs().stream().map(Aggregates.Output::field).toList();
    Optional<List<ReadRequest>> ends =
        aggregates
            .extremesOf()
            .flatMap(attribute -> ends(attribute, fields.size(), paths.apply(true)));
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
    Function<AccessPath, ReadRequest> by =
        way ->
            new ReadRequest(
                way,
                aggregates.select(filters),
                columns(aggregates.inputs()),
                BatchSql.NO_LIMIT,
                List.of());
    boolean skips = path.source().distinct() && !usual.source().distinct();
    return new ScanRequests(
        List.of(by.apply(path)),
        fields,
        Optional.of(by.apply(usual)).filter(request -> skips && !usual.target().underSnapshot()));
  }

  /** The min and the max of the key's first column are in its first and last rows, NULLs aside. */
  private Optional<List<ReadRequest>> ends(Attribute attribute, int outputs, AccessPath path) {

    if (path.key().isEmpty()
        || path.source().hasUserSql()
        || !names(filtered).stream().allMatch(path::narrows)) {
      return Optional.empty();
    }
    // The bound steers a walk; the filter also holds when an index lookup replaces the walk.
    AccessPath values = path.withoutNulls();
    PushedFilters notNull =
        new PushedFilters(
            Lists.concat(filters, List.of(attribute.sql() + " IS NOT NULL")), filtered);
    List<Attribute> repeated = Collections.nCopies(outputs, attribute);
    return TopN.along(values, List.of(attribute))
        .map(
            first ->
                List.of(
                    notNull.request(repeated, values, 1, Optional.of(first)),
                    notNull.request(repeated, values.reversed(), 1, Optional.of(first))));
  }

  private ReadRequest request(
      List<Attribute> attributes, AccessPath path, long limit, Optional<TopN> topN) {
    List<String> outputs = attributes.stream().map(Attribute::select).toList();
    Select select = new Select(outputs, filters, Select.ROWS, Map.of(), topN.isPresent());
    return new ReadRequest(
        path, select, columns(attributes), limit, topN.map(TopN::misplaced).orElse(List.of()));
  }

  private List<Column> columns(List<Attribute> outputs) {
    return Stream.concat(outputs.stream(), filtered.stream())
        .map(Attribute::column)
        .distinct()
        .toList();
  }

  /** As strings, 1.0 and 1.00 differ, though an index holds them equal. */
  private static boolean showsScale(Attribute attribute) {
    return attribute.column().type().is("numeric")
        && attribute.mapping().sparkType().equals(DataTypes.StringType);
  }

  private static Set<String> names(List<Attribute> attributes) {
    return attributes.stream().map(Attribute::name).collect(toSet());
  }
}
