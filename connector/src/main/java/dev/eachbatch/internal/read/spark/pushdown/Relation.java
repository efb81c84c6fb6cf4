package dev.eachbatch.internal.read.spark.pushdown;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ColumnResolver;
import dev.eachbatch.internal.plan.resolve.NumericSample;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.Mappings;
import dev.eachbatch.internal.postgres.types.codec.Encoding;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.slf4j.LoggerFactory;

/** A target, and how each of its columns reaches Spark. */
public record Relation(ResolvedTable target, List<MappedColumn> mappedColumns) {

  /** Settles the types, by a sample where a numeric needs one. The JVM's zone counts as of now. */
  public static Relation of(ResolvedTable target) {
    try (Session session = Sessions.of(target.options()).underGivenSnapshot().open("catalog")) {
      return of(session, target);
    }
  }

  /** Likewise, and a sample is taken through this session. */
  public static Relation of(Session session, ResolvedTable target) {
    Mappings mappings = mappings(target);
    Set<String> custom = custom(target).keySet();
    Map<String, Digits> digits =
        NumericSample.of(
            session,
            target,
            target.columns().stream()
                .filter(column -> mappings.needsDigits(column) && !custom.contains(column.name()))
                .toList());
    return of(
        target, column -> mappings.field(column, digits.getOrDefault(column.name(), Digits.NONE)));
  }

  /** With these fields for the columns that customSchema does not name. */
  static Relation of(ResolvedTable target, Function<Column, Field> usual) {
    Mappings mappings = mappings(target);
    Map<String, DataType> custom = custom(target);
    List<MappedColumn> mappedColumns = new ArrayList<>();
    for (Column column : target.columns()) {
      DataType wanted = custom.get(column.name());
      mappedColumns.add(
          new MappedColumn(
              column, wanted == null ? usual.apply(column) : mappings.custom(column, wanted)));
    }
    return new Relation(target, List.copyOf(mappedColumns));
  }

  public static Mappings mappings(ResolvedTable target) {
    Options options = target.options();
    return new Mappings(
        new Encoding(target.server().encoding()),
        ZoneId.systemDefault(),
        options.get(Option.PREFER_TIMESTAMP_NTZ),
        options.get(Option.WIDE_NUMERIC),
        options.get(Option.ON_UNREPRESENTABLE).equals("null"));
  }

  public StructType schema() {
    return Field.schema(mappedColumns.stream().map(MappedColumn::field).toList());
  }

  /** The same columns of a target that was described again, which must still have them. */
  public Relation within(ResolvedTable again) {
    Mappings mappings = mappings(again);
    Relation fresh =
        of(
            again,
            column ->
                mapped(column.name())
                    .filter(old -> mappings.needsDigits(column))
                    .map(old -> mappings.chosen(column, old.mapping().sparkType()))
                    .orElseGet(() -> mappings.field(column, Digits.NONE)));
    List<MappedColumn> kept = new ArrayList<>();
    for (MappedColumn old : mappedColumns) {
      fresh
          .mapped(old.name())
          .filter(now -> now.field().struct().equals(old.field().struct()))
          .ifPresent(kept::add);
    }
    return new Relation(fresh.target, kept);
  }

  public Optional<MappedColumn> mapped(String name) {
    return mappedColumns.stream().filter(mapped -> mapped.name().equals(name)).findFirst();
  }

  public static NamedReference reference(String name) {
    return Expressions.column("`" + name.replace("`", "``") + "`");
  }

  /** The column that an expression is, if it is a plain one. */
  Optional<MappedColumn> mapped(Expression expression) {
    return expression instanceof NamedReference reference && reference.fieldNames().length == 1
        ? mapped(reference.fieldNames()[0])
        : Optional.empty();
  }

  /** The types that customSchema gives, by column. */
  public static Map<String, DataType> custom(ResolvedTable target) {
    return target
        .options()
        .find(Option.CUSTOM_SCHEMA)
        .map(ddl -> custom(ddl, target))
        .orElse(Map.of());
  }

  private static Map<String, DataType> custom(String ddl, ResolvedTable target) {
    StructType schema;
    try {
      schema = StructType.fromDDL(ddl);
    } catch (Exception parseError) {
      throw new EachBatchException(
          "Option customSchema is \"%s\": write columns and Spark types, as in \"id BIGINT, price DECIMAL(38,4)\"."
              .formatted(ddl),
          parseError);
    }
    Map<String, DataType> types = new HashMap<>();
    for (StructField field : schema.fields()) {
      // As in JDBC, so that one customSchema can serve many tables.
      if (AnyCase.matches(target.columns(), Column::name, field.name()).isEmpty()) {
        LoggerFactory.getLogger(Relation.class)
            .warn(
                "customSchema column \"{}\" is not in {}, and is passed over.",
                field.name(),
                target.table().name());
        continue;
      }
      boolean twice =
          AnyCase.matches(target.columns(), Column::name, field.name()).size() > 1
              || types.put(
                      new ColumnResolver(target).column("customSchema column", field.name()).name(),
                      field.dataType())
                  != null;
      Errors.refuse(
          twice,
          "customSchema column \"%s\" is ambiguous. Name each column once, in its exact letter case.",
          field.name());
    }
    return types;
  }
}
