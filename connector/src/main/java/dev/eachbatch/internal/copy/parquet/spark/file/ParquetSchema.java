package dev.eachbatch.internal.copy.parquet.spark.file;

import static org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName.BINARY;
import static org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName.BOOLEAN;
import static org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName.DOUBLE;
import static org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName.FIXED_LEN_BYTE_ARRAY;
import static org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName.FLOAT;
import static org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName.INT32;
import static org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName.INT64;
import static org.apache.parquet.schema.Type.Repetition.OPTIONAL;

import dev.eachbatch.internal.common.Errors;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.parquet.schema.GroupType;
import org.apache.parquet.schema.LogicalTypeAnnotation;
import org.apache.parquet.schema.MessageType;
import org.apache.parquet.schema.Type;
import org.apache.parquet.schema.Types;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructType;

/** Maps Spark's types to Parquet's. Timestamps are in microseconds, which every reader supports. */
final class ParquetSchema {
  /** The column vectors hold a decimal of over 18 digits in this many bytes. */
  private static final int WIDE_DECIMAL_BYTES = 16;

  private final Iterator<Integer> ids;

  private ParquetSchema(List<Integer> fieldIds) {
    ids = fieldIds.iterator();
  }

  /** Gives the fields these ids, depth first, if there are any. Iceberg finds columns by them. */
  static MessageType of(StructType schema, List<Integer> fieldIds) {
    return new MessageType("spark_schema", new ParquetSchema(fieldIds).fields(schema));
  }

  private List<Type> fields(StructType struct) {
    return Stream.of(struct.fields())
        .map(field -> of(field.dataType(), OPTIONAL, field.name()))
        .toList();
  }

  private Type of(DataType type, Type.Repetition repetition, String name) {
    Optional<Integer> id = ids.hasNext() ? Optional.of(ids.next()) : Optional.empty();
    Type field = withoutId(type, repetition, name);
    return id.map(field::withId).orElse(field);
  }

  private Type withoutId(DataType type, Type.Repetition repetition, String name) {
    if (type instanceof StructType struct) {
      return new GroupType(repetition, name, fields(struct));
    } else if (type instanceof ArrayType array) {
      return Types.list(repetition)
          .element(of(array.elementType(), OPTIONAL, "element"))
          .named(name);
    } else if (type instanceof MapType map) {
      return Types.map(repetition)
          .key(of(map.keyType(), Type.Repetition.REQUIRED, "key"))
          .value(of(map.valueType(), OPTIONAL, "value"))
          .named(name);
    } else if (type instanceof DecimalType decimal) {
      int digits = decimal.precision();
      return (digits <= Decimal.MAX_LONG_DIGITS()
              ? Types.primitive(digits <= Decimal.MAX_INT_DIGITS() ? INT32 : INT64, repetition)
              : Types.primitive(FIXED_LEN_BYTE_ARRAY, repetition).length(WIDE_DECIMAL_BYTES))
          .as(LogicalTypeAnnotation.decimalType(decimal.scale(), digits))
          .named(name);
    }
    return (switch (type.typeName()) {
          case "boolean" -> Types.primitive(BOOLEAN, repetition);
          case "byte" ->
              Types.primitive(INT32, repetition).as(LogicalTypeAnnotation.intType(8, true));
          case "short" ->
              Types.primitive(INT32, repetition).as(LogicalTypeAnnotation.intType(16, true));
          case "integer" -> Types.primitive(INT32, repetition);
          case "long" -> Types.primitive(INT64, repetition);
          case "float" -> Types.primitive(FLOAT, repetition);
          case "double" -> Types.primitive(DOUBLE, repetition);
          case "date" -> Types.primitive(INT32, repetition).as(LogicalTypeAnnotation.dateType());
          case "timestamp", "timestamp_ntz" ->
              Types.primitive(INT64, repetition)
                  .as(
                      LogicalTypeAnnotation.timestampType(
                          type.equals(DataTypes.TimestampType),
                          LogicalTypeAnnotation.TimeUnit.MICROS));
          case "string" ->
              Types.primitive(BINARY, repetition).as(LogicalTypeAnnotation.stringType());
          case "binary" -> Types.primitive(BINARY, repetition);
          default ->
              throw Errors.internal(
                  "Column \"%s\" is read as %s, for which there is no Parquet type.",
                  name, type.simpleString());
        })
        .named(name);
  }
}
