package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.internal.spark.catalog.CatalogConnection;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.catalog.procedures.BoundProcedure;
import org.apache.spark.sql.connector.catalog.procedures.ProcedureParameter;
import org.apache.spark.sql.connector.catalog.procedures.UnboundProcedure;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** A procedure as Spark calls it, on one catalog. */
record SparkProcedure(Procedure procedure, CatalogConnection database, StructType signature)
    implements UnboundProcedure, BoundProcedure {
  @Override
  public String name() {
    return procedure.name;
  }

  @Override
  public String description() {
    return procedure.description;
  }

  /** The options take the type given, since Spark would not cast {@code map('batchRows', 100)}. */
  @Override
  public BoundProcedure bind(StructType given) {
    Optional<DataType> map =
        IntStream.range(0, given.size())
            .filter(i -> isOptions(given.fields()[i].name(), i))
            .mapToObj(i -> given.fields()[i].dataType())
            .filter(MapType.class::isInstance)
            .findFirst();
    StructType bound = new StructType();
    for (StructField field : signature.fields()) {
      boolean options = field.name().equals("options") && map.isPresent();
      bound = options ? bound.add(field.name(), map.get()) : bound.add(field);
    }
    return new SparkProcedure(procedure, database, bound);
  }

  @Override
  public ProcedureParameter[] parameters() {
    return Arrays.stream(signature.fields())
        .map(SparkProcedure::parameter)
        .toArray(ProcedureParameter[]::new);
  }

  @Override
  public boolean isDeterministic() {
    return false;
  }

  @Override
  public Iterator<Scan> call(InternalRow row) {
    return List.<Scan>of(procedure.call(new Arguments(database, name(), signature, row)))
        .iterator();
  }

  /** Spark calls an argument that is given by position param0, param1 and so on. */
  private boolean isOptions(String name, int place) {
    return name.equalsIgnoreCase("options")
        || (name.equals("param" + place)
            && List.of(signature.fieldNames()).indexOf("options") == place);
  }

  private static ProcedureParameter parameter(StructField field) {
    var parameter = ProcedureParameter.in(field.name(), field.dataType());
    return (field.nullable() ? parameter.defaultValue("NULL") : parameter).build();
  }
}
