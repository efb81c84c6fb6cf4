package dev.eachbatch.internal.read.spark.pushdown;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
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
import java.util.stream.Stream;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** A table, and the Spark type that each of its columns is read as. */
public record Relation(ResolvedTable target, List<MappedColumn> mappedColumns) {
  /** Chooses the types, which samples any wide numeric. The JVM's time zone is fixed as of now. */
  public static Relation of(ResolvedTable target) {
    try (Session session = Sessions.of(target.options()).underGivenSnapshot().open("catalog")) {
      return of(session, target);
    }
  }

  /** Chooses the types, and takes any sample through this session. */
  public static Relation of(Session session, ResolvedTable target) {
    Mappings mappings = mappings(target);
    CustomSchema custom = CustomSchema.of(target);
    List<Column> sampled = new ArrayList<>(target.columns());
    sampled.removeIf(column -> !mappings.needsDigits(column) || custom.names(column.name()));
    Map<String, Digits> digits = NumericSample.of(session, target, sampled);
    List<MappedColumn> columns = new ArrayList<>();
    for (Column column : target.columns()) {
      Digits found = digits.getOrDefault(column.name(), Digits.NONE);
      Field field = custom.field(column, mappings).orElseGet(() -> mappings.field(column, found));
      columns.add(new MappedColumn(column, field));
    }
    return new Relation(target, List.copyOf(columns));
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

  /** Returns the types that customSchema converts columns to, by column name. */
  public static Map<String, DataType> custom(ResolvedTable target) {
    return CustomSchema.of(target).converted();
  }

  public StructType schema() {
    return Field.schema(mappedColumns.stream().map(MappedColumn::field).toList());
  }

  /**
   * Returns this relation over a newer description of its table. A sampled decimal keeps its type,
   * and a column that was dropped or has another Spark type now is left out.
   */
  public Relation within(ResolvedTable newer) {
    Mappings mappings = mappings(newer);
    CustomSchema custom = CustomSchema.of(newer);
    Map<StructField, MappedColumn> present = new HashMap<>();
    for (Column column : newer.columns()) {
      Optional<MappedColumn> sampled =
          mapped(column.name()).filter(old -> mappings.needsDigits(column));
      Field field =
          custom
              .field(column, mappings)
              .or(() -> sampled.map(old -> mappings.chosen(column, old.mapping().sparkType())))
              .orElseGet(() -> mappings.field(column, Digits.NONE));
      present.putIfAbsent(field.struct(), new MappedColumn(column, field));
    }
    List<MappedColumn> kept =
        mappedColumns.stream()
            .flatMap(old -> Stream.ofNullable(present.get(old.field().struct())))
            .toList();
    return new Relation(newer, kept);
  }

  public Optional<MappedColumn> mapped(String name) {
    return mappedColumns.stream().filter(column -> column.name().equals(name)).findFirst();
  }

  /** Returns the column that an expression refers to, if the expression is nothing more. */
  Optional<MappedColumn> mapped(Expression expression) {
    return expression instanceof NamedReference reference && reference.fieldNames().length == 1
        ? mapped(reference.fieldNames()[0])
        : Optional.empty();
  }

  public static NamedReference reference(String name) {
    return Expressions.column(quoted(name));
  }

  static String quoted(String name) {
    return "`" + name.replace("`", "``") + "`";
  }
}
