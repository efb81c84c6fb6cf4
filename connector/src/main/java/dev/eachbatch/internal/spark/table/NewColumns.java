package dev.eachbatch.internal.spark.table;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.spark.compat.JdbcWriter;
import dev.eachbatch.internal.write.staging.DdlSql;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * The columns of a table that is created for a DataFrame. Their types are those of Spark's JDBC
 * writer, where that has one.
 */
public final class NewColumns {
  /** Spark keeps the declared type of a CHAR or a VARCHAR under this key of a field's metadata. */
  private static final String DECLARED = "__CHAR_VARCHAR_TYPE_STRING";

  private NewColumns() {}

  public static List<DdlSql.NewColumn> of(StructType schema, Options options) {
    Map<String, DataType> given =
        options
            .find(Option.CREATE_TABLE_COLUMN_TYPES)
            .map(text -> given(text, schema))
            .orElse(Map.of());
    List<DdlSql.NewColumn> columns = new ArrayList<>();
    for (StructField field : schema.fields()) {
      Metadata metadata = field.metadata();
      DataType own =
          metadata.contains(DECLARED)
              ? DataType.fromDDL(metadata.getString(DECLARED))
              : field.dataType();
      String type = type(field.name(), given.getOrDefault(field.name(), own));
      Optional<String> comment = Optional.ofNullable(field.getComment().getOrElse(() -> null));
      columns.add(new DdlSql.NewColumn(field.name(), type, field.nullable(), comment));
    }
    return columns;
  }

  public static String type(String column, DataType type) {
    if (type.simpleString().matches("(var)?char\\(\\d+\\)")) {
      return type.simpleString();
    } else if (type.typeName().startsWith("interval")) {
      return "interval";
    }
    boolean nested = type.typeName().matches("struct|map|array|variant");
    return JdbcWriter.columnType(type)
        .or(() -> Optional.of("jsonb").filter(unused -> nested))
        .orElseThrow(
            () ->
                Errors.configuration(
                    "Column \"%s\" is %s, for which PostgreSQL has no type. Cast it.",
                    column, type.simpleString()));
  }

  private static Map<String, DataType> given(String text, StructType schema) {
    StructType parsed;
    try {
      parsed = StructType.fromDDL(text);
    } catch (Exception parseError) {
      throw new EachBatchException(
          "Option createTableColumnTypes is \"%s\": write columns and Spark types, as in \"name VARCHAR(80), price DECIMAL(9,2)\"."
              .formatted(text),
          parseError);
    }
    Map<String, DataType> types = new HashMap<>();
    for (StructField field : parsed.fields()) {
      List<String> found = AnyCase.matches(List.of(schema.fieldNames()), field.name());
      Errors.refuse(
          found.size() != 1 || types.put(found.get(0), field.dataType()) != null,
          "createTableColumnTypes must name column \"%s\" once, as one of: %s.",
          field.name(),
          String.join(", ", schema.fieldNames()));
    }
    return types;
  }
}
