package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.internal.spark.catalog.CatalogConnection;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.catalog.procedures.BoundProcedure;
import org.apache.spark.sql.connector.catalog.procedures.ProcedureParameter;
import org.apache.spark.sql.connector.catalog.procedures.UnboundProcedure;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Adapts a procedure to Spark's interfaces, for one catalog. */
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

  /** Gives {@code options} the caller's map type, as Spark would not cast {@code map('x', 100)}. */
  @Override
  public BoundProcedure bind(StructType given) {
    StructField[] bound = signature.fields().clone();
    int place = List.of(signature.fieldNames()).indexOf("options");
    for (int i = 0; place >= 0 && i < given.size(); i++) {
      StructField argument = given.fields()[i];
      // Spark names the arguments that are given by position param0, param1 and so on.
      boolean isOptions =
          argument.name().equalsIgnoreCase("options")
              || (i == place && argument.name().equals("param" + i));
      if (isOptions && argument.dataType() instanceof MapType map) {
        bound[place] = DataTypes.createStructField("options", map, true);
      }
    }
    return new SparkProcedure(procedure, database, new StructType(bound));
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

  private static ProcedureParameter parameter(StructField field) {
    var parameter = ProcedureParameter.in(field.name(), field.dataType());
    return (field.nullable() ? parameter.defaultValue("NULL") : parameter).build();
  }
}
