package dev.eachbatch.internal.types;

import java.io.Serializable;
import java.util.List;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** One column of a scan's output. */
public record Field(Mapping mapping, UnrepresentablePolicy policy) implements Serializable {
  /** A count, or a sum of integers, which PostgreSQL gives as bigint. */
  public static Field ofLong(String name) {
    return new Field(
        new IntegerMapping(
            DataTypes.LongType, Long.MAX_VALUE, new UnrepresentablePolicy(name, false)),
        new UnrepresentablePolicy(name, false));
  }

  /** Always nullable: were a NOT NULL ever wrong, Spark would turn NULL into 0. */
  public StructField struct() {
    return DataTypes.createStructField(policy.column(), mapping.sparkType(), true);
  }

  public static StructType schema(List<Field> fields) {
    return new StructType(fields.stream().map(Field::struct).toArray(StructField[]::new));
  }
}
