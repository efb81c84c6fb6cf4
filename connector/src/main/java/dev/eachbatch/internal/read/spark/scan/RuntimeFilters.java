package dev.eachbatch.internal.read.spark.scan;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.LookupKey;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.range.IndexMatch;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.KeyEncoder;
import dev.eachbatch.internal.read.Planner;
import dev.eachbatch.internal.read.ReadPlan;
import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Literal;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.filter.Predicate;

/**
 * Uses the keys of a join's other side, which Spark offers just before a scan runs. The join still
 * checks each row, so ignoring a filter is always safe.
 */
record RuntimeFilters(ScanRequests read) {
  private record IndexedField(Field field, IndexMatch match, KeyEncoder encoder) {
    Range.Values values(Set<List<Object>> keys) {
      LookupKey key = new LookupKey(List.of(encoder.part(match.columns().get(0))), List.of());
      return new Range.Values(key, KeyEncoder.keys(List.of(encoder), keys));
    }
  }

  NamedReference[] columns() {
    return indexedFields().stream()
        .map(indexed -> Relation.reference(indexed.field().struct().name()))
        .toArray(NamedReference[]::new);
  }

  /** Returns a plan that fetches only the offered keys, if that is cheaper than a walk. */
  Optional<ReadPlan> plan(Planner planner, List<Predicate> predicates) {
    for (Predicate predicate : predicates) {
      for (IndexedField indexed : indexedFields()) {
        Optional<ReadPlan> planned =
            keys(predicate, indexed.field())
                .map(indexed::values)
                .flatMap(values -> planner.plan(values, indexed.match().unique()));
        if (planned.isPresent()) {
          return planned;
        }
      }
    }
    return Optional.empty();
  }

  private List<IndexedField> indexedFields() {
    ReadRequest request = read.requests().get(0);
    ResolvedTable target = read.target();
    if (request.select().groups() != Select.ROWS
        || request.limit() != BatchSql.NO_LIMIT
        || read.path().source().distinct()
        || !target.source().batchQuery().isEmpty()
        || !target.options().get(Option.PUSH_DOWN_PREDICATE)
        || target.options().get(Option.STRATEGY).equals("pages")) {
      return List.of();
    }
    List<IndexedField> indexed = new ArrayList<>();
    for (Field field : read.fields()) {
      Optional<Column> column = target.table().column(field.struct().name());
      Optional<IndexMatch> match = column.flatMap(c -> IndexMatch.of(target.table(), List.of(c)));
      KeyEncoder.of(field.mapping())
          .filter(encoder -> match.isPresent() && encoder.total())
          .ifPresent(encoder -> indexed.add(new IndexedField(field, match.get(), encoder)));
    }
    return indexed;
  }

  private static Optional<Set<List<Object>>> keys(Predicate predicate, Field field) {
    Expression[] children = predicate.children();
    if (!predicate.name().equals("IN")
        || !(children[0] instanceof NamedReference column)
        || !List.of(column.fieldNames()).equals(List.of(field.struct().name()))) {
      return Optional.empty();
    }
    Set<List<Object>> keys = new LinkedHashSet<>();
    for (int i = 1; i < children.length; i++) {
      if (!(children[i] instanceof Literal<?> literal)
          || !literal.dataType().equals(field.struct().dataType())) {
        return Optional.empty();
      } else if (literal.value() != null) {
        keys.add(List.of(KeyEncoder.identity(literal.value())));
      }
    }
    return Optional.of(keys);
  }
}
