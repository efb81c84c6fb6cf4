package dev.eachbatch.internal.postgres.types;

import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.types.codec.Encoding;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.postgres.types.nested.StructMapping;
import dev.eachbatch.internal.postgres.types.number.IntegerMapping;
import dev.eachbatch.internal.postgres.types.text.ByteaMapping;
import dev.eachbatch.internal.postgres.types.text.TextMapping;
import java.io.Serializable;
import java.util.List;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** One column of a scan's output. */
public record Field(Mapping mapping, UnrepresentablePolicy policy) implements Serializable {
  /** Makes the field of a count or a sum of integers, which PostgreSQL gives as bigint. */
  public static Field ofLong(String name) {
    return new Field(
        new IntegerMapping(
            DataTypes.LongType, Long.MAX_VALUE, new UnrepresentablePolicy(name, false)),
        new UnrepresentablePolicy(name, false));
  }

  public static Field ofBytes(String name) {
    return new Field(new ByteaMapping(), new UnrepresentablePolicy(name, false));
  }

  /** Makes a text field whose values are ASCII, which is the same in every server encoding. */
  public static Field ofAscii(String name) {
    UnrepresentablePolicy policy = new UnrepresentablePolicy(name, false);
    return new Field(new TextMapping(PgType.builtIn("text"), new Encoding("UTF8"), policy), policy);
  }

  /** Makes a struct of these fields, which is selected as a ROW of their SQL. */
  public static Field ofRow(String name, List<Field> fields) {
    UnrepresentablePolicy policy =
        new UnrepresentablePolicy(name, fields.stream().anyMatch(field -> field.policy.asNull()));
    return new Field(
        new StructMapping(
            schema(fields), List.of(), fields.stream().map(Field::mapping).toList(), policy),
        policy);
  }

  public Field guarded(ReadGuard guard) {
    return new Field(mapping.guarded(guard), policy);
  }

  /** Returns a field of the same name and type that is always NULL. */
  public Field absent() {
    return new Field(new Absent(mapping.sparkType()), policy);
  }

  /**
   * Returns the field for Spark's schema. It is always nullable: if a NOT NULL were ever wrong,
   * Spark would turn NULL into 0.
   */
  public StructField struct() {
    return DataTypes.createStructField(policy.column(), mapping.sparkType(), true);
  }

  public static StructType schema(List<Field> fields) {
    return new StructType(fields.stream().map(Field::struct).toArray(StructField[]::new));
  }
}
