package dev.eachbatch.internal.write.spark;

import dev.eachbatch.internal.model.Column;
import org.apache.spark.sql.types.StructField;

/** A column of the DataFrame, and the table's column that it goes to. */
record MatchedColumn(int ordinal, StructField field, Column column) {}
