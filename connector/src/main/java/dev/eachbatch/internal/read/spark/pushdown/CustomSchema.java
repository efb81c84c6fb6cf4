package dev.eachbatch.internal.read.spark.pushdown;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.Mappings;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.slf4j.LoggerFactory;

/**
 * The types that the option customSchema asks for, by column name.
 *
 * @param converted types that values are converted to, which rounds a number with more places
 * @param exact decimals marked {@code COMMENT 'exact'}, which replace the sampled type of a wide
 *     numeric and never round. A stream needs those to keep its types whatever a later sample
 *     shows.
 */
public record CustomSchema(Map<String, DataType> converted, Map<String, DataType> exact) {
  public static CustomSchema of(ResolvedTable target) {
    CustomSchema custom = new CustomSchema(new HashMap<>(), new HashMap<>());
    StructType given =
        target
            .options()
            .find(Option.CUSTOM_SCHEMA)
            .map(CustomSchema::parse)
            .orElse(new StructType());
    for (StructField field : given.fields()) {
      List<Column> matches = AnyCase.matches(target.columns(), Column::name, field.name());
      if (matches.isEmpty()) {
        // JDBC ignores such a column too, so that one customSchema can serve many tables.
        LoggerFactory.getLogger(CustomSchema.class)
            .warn(
                "customSchema column \"{}\" is not in {}, and is passed over.",
                field.name(),
                target.table().name());
        continue;
      }
      String name = matches.get(0).name();
      Errors.refuse(
          matches.size() > 1 || custom.names(name),
          "customSchema column \"%s\" is ambiguous. Name each column once, in its exact letter case.",
          field.name());
      boolean exact = field.getComment().exists("exact"::equalsIgnoreCase);
      (exact ? custom.exact : custom.converted).put(name, field.dataType());
    }
    return custom;
  }

  /** Returns the text that gives one column a type in the option. */
  public static String entry(String column, String type, boolean exact) {
    boolean plain = column.matches("[a-z_][a-z0-9_]*");
    return (plain ? column : Relation.quoted(column))
        + " "
        + type
        + (exact ? " COMMENT 'exact'" : "");
  }

  public boolean names(String column) {
    return converted.containsKey(column) || exact.containsKey(column);
  }

  /** Returns how the column is read, if the option names it. */
  Optional<Field> field(Column column, Mappings mappings) {
    DataType wanted = exact.get(column.name());
    if (wanted == null) {
      return Optional.ofNullable(converted.get(column.name()))
          .map(type -> mappings.custom(column, type));
    }
    Field field = mappings.chosen(column, wanted);
    Errors.refuse(
        !field.mapping().sparkType().catalogString().equals(wanted.catalogString()),
        "customSchema asks for column \"%s\" as an exact %s. COMMENT 'exact' is only for a decimal of 38 digits, on a numeric with no precision or a larger one.",
        column.name(),
        wanted.simpleString());
    return Optional.of(field);
  }

  private static StructType parse(String ddl) {
    try {
      return StructType.fromDDL(ddl);
    } catch (Exception parseError) {
      String example = "write columns and Spark types, as in \"id BIGINT, price DECIMAL(38,4)\"";
      throw new EachBatchException(
          "Option customSchema is \"%s\": %s.".formatted(ddl, example), parseError);
    }
  }
}
