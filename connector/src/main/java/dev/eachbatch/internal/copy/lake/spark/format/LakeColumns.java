package dev.eachbatch.internal.copy.lake.spark.format;

import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.types.StructType;

/**
 * The columns that a lake table is to have.
 *
 * @param oldNames for each column that the table already has, the name that it has there
 */
public record LakeColumns(StructType schema, Map<String, String> oldNames) {
  /** Returns what a column of the table is to be called, or empty if it is to be dropped. */
  public Optional<String> newName(String oldName) {
    return oldName.equals(oldNames.get(oldName))
        ? Optional.of(oldName)
        : oldNames.keySet().stream().filter(name -> oldName.equals(oldNames.get(name))).findFirst();
  }
}
