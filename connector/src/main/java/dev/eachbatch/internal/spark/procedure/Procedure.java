package dev.eachbatch.internal.spark.procedure;

import org.apache.spark.sql.types.StructType;

/** A SQL procedure in a catalog's namespace {@code system}: a thin adapter over the Java API. */
abstract class Procedure {
  static final String OPTIONS = "options MAP<STRING, STRING>";

  final String name;
  final String description;
  final StructType parameters;

  /** The parameters are written as in CREATE TABLE. Those without NOT NULL are optional. */
  Procedure(String name, String description, String... parameters) {
    this.name = name;
    this.description = description;
    this.parameters =
        parameters.length == 0
            ? new StructType()
            : StructType.fromDDL(String.join(", ", parameters));
  }

  abstract ProcedureResult call(Arguments call);
}
