package dev.eachbatch.internal.spark.procedure;

import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.catalog.procedures.BoundProcedure;
import org.apache.spark.sql.connector.catalog.procedures.ProcedureParameter;
import org.apache.spark.sql.connector.catalog.procedures.UnboundProcedure;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * One procedure, as Spark calls it.
 *
 * @param signature its parameters as in CREATE TABLE; those that may be NULL are optional
 */
record Procedure(
    String name, String description, StructType signature, Function<Arguments, Result> body)
    implements UnboundProcedure, BoundProcedure {
  Procedure(String name, String description, String signature, Function<Arguments, Result> body) {
    this(name, description, StructType.fromDDL(signature), body);
  }

  /**
   * The options take the type that they are given, since Spark would not cast {@code
   * map('batchRows', 100)}.
   */
  @Override
  public BoundProcedure bind(StructType given) {
    Optional<DataType> map =
        Arrays.stream(given.fields())
            .map(StructField::dataType)
            .filter(MapType.class::isInstance)
            .findFirst();
    StructField[] fields =
        Arrays.stream(signature.fields())
            .map(
                field ->
                    field.dataType() instanceof MapType
                        ? DataTypes.createStructField(
                            field.name(), map.orElse(field.dataType()), true)
                        : field)
            .toArray(StructField[]::new);
    return new Procedure(name, description, new StructType(fields), body);
  }

  @Override
  public ProcedureParameter[] parameters() {
    return Arrays.stream(signature.fields())
        .map(
            field -> {
              ProcedureParameter.Builder parameter =
                  ProcedureParameter.in(field.name(), field.dataType());
              return (field.nullable() ? parameter.defaultValue("NULL") : parameter).build();
            })
        .toArray(ProcedureParameter[]::new);
  }

  @Override
  public boolean isDeterministic() {
    return false;
  }

  @Override
  public Iterator<Scan> call(InternalRow row) {
    return List.<Scan>of(body.apply(new Arguments(name, parameters(), row))).iterator();
  }
}
