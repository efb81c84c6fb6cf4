package dev.eachbatch.internal.spark.scan;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.plan.Column;
import dev.eachbatch.internal.postgres.Request;
import dev.eachbatch.internal.postgres.Route;
import dev.eachbatch.internal.spark.pushdown.Aggregates;
import dev.eachbatch.internal.spark.pushdown.Relation.Attribute;
import dev.eachbatch.internal.spark.pushdown.TopN;
import dev.eachbatch.internal.sql.BatchSql;
import dev.eachbatch.internal.sql.Conditions;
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
record Query(List<String> filters, List<Attribute> filtered) {

  Read rows(List<Attribute> attributes, Route route, long limit, Optional<TopN> topN) {
    return new Read(
        List.of(request(attributes, route, limit, topN)),
        attributes.stream().map(Attribute::field).toList());
  }

  /** The argument of {@code routes} is whether to keep to the index. */
  Read aggregate(Aggregates aggregates, Function<Boolean, Route> routes) {
    List<Field> fields = aggregates.outputs().stream().map(Aggregates.Output::field).toList();
    Optional<List<Request>> ends =
        aggregates
            .extremesOf()
            .flatMap(attribute -> ends(attribute, fields.size(), routes.apply(true)));
    if (ends.isPresent()) {
      return new Read(ends.get(), fields);
    }
    Route usual = routes.apply(false);
    Route route =
        aggregates.distinct()
                && Stream.concat(aggregates.inputs().stream(), filtered.stream())
                    .noneMatch(Query::showsScale)
            ? usual.distinct(names(aggregates.inputs()), names(filtered)).orElse(usual)
            : usual;
    Function<Route, Request> by =
        way ->
            new Request(
                way,
                aggregates.select(filters),
                columns(aggregates.inputs()),
                BatchSql.NO_LIMIT,
                List.of());
    boolean skips = route.source().distinct() && !usual.source().distinct();
    return new Read(
        List.of(by.apply(route)),
        fields,
        Optional.of(by.apply(usual)).filter(request -> skips && !usual.target().underSnapshot()));
  }

  /** The min and the max of the key's first column are in its first and last rows, NULLs aside. */
  private Optional<List<Request>> ends(Attribute attribute, int outputs, Route route) {
    Set<String> bounded =
        route.key().stream()
            .flatMap(key -> key.narrowing().stream())
            .map(term -> term.column().name())
            .collect(toSet());
    if (route.key().isEmpty()
        || route.source().hasUserSql()
        || !bounded.containsAll(names(filtered))) {
      return Optional.empty();
    }
    // The bound steers a walk; the filter also holds when an index lookup replaces the walk.
    Route values = route.withoutNulls();
    Query notNull =
        new Query(Conditions.concat(filters, List.of(attribute.sql() + " IS NOT NULL")), filtered);
    List<Attribute> repeated = Collections.nCopies(outputs, attribute);
    return TopN.along(values, List.of(attribute))
        .map(
            first ->
                List.of(
                    notNull.request(repeated, values, 1, Optional.of(first)),
                    notNull.request(repeated, values.reversed(), 1, Optional.of(first))));
  }

  private Request request(
      List<Attribute> attributes, Route route, long limit, Optional<TopN> topN) {
    List<String> outputs =
        attributes.stream().map(attribute -> attribute.mapping().select(attribute.sql())).toList();
    Select select = new Select(outputs, filters, Select.ROWS, Map.of(), topN.isPresent());
    return new Request(
        route, select, columns(attributes), limit, topN.map(TopN::misplaced).orElse(List.of()));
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
