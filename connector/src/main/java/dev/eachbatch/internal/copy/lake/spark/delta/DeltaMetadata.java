package dev.eachbatch.internal.copy.lake.spark.delta;

import static java.util.stream.Collectors.joining;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.lake.spark.format.LakeColumns;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Stream;
import org.apache.spark.sql.delta.OptimisticTransaction;
import org.apache.spark.sql.delta.actions.Action;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * Gives a Delta table other columns and properties, and keeps its partitioning and clustering as
 * far as their columns remain. Actions are built from the JSON of Delta's protocol, which is the
 * same in every version, unlike their constructors.
 */
final class DeltaMetadata {
  /** A key in a column's metadata. Without it, a column is identified by its name. */
  private static final String IDENTITY = "eachbatch.column";

  private static final String PHYSICAL_NAME = "delta.columnMapping.physicalName";

  private static final String STATISTICS = "delta.dataSkippingStatsColumns";

  private DeltaMetadata() {}

  static String identity(StructField column) {
    return column.metadata().contains(IDENTITY)
        ? column.metadata().getString(IDENTITY)
        : column.name();
  }

  /** Whether each old column keeps its name and its type. */
  static boolean keepsAll(StructType old, LakeColumns columns) {
    return Stream.of(old.fields())
        .allMatch(
            field ->
                field.name().equals(columns.oldNames().get(field.name()))
                    && columns
                        .schema()
                        .apply(field.name())
                        .dataType()
                        .catalogString()
                        .equals(field.dataType().catalogString()));
  }

  /** Changes the transaction's metadata, and returns the actions that must go with that. */
  static List<Action> update(
      OptimisticTransaction transaction,
      Map<String, String> shownProperties,
      LakeColumns columns,
      Map<String, String> properties) {
    StructType old = transaction.metadata().schema();
    ObjectNode action = Json.read(transaction.metadata().json(), ObjectNode.class).orElseThrow();
    ObjectNode metadata = (ObjectNode) action.get("metaData");
    metadata.put(
        "schemaString",
        new StructType(
                Stream.of(columns.schema().fields())
                    .map(field -> column(field, columns, old))
                    .toArray(StructField[]::new))
            .json());
    ArrayNode partitions = metadata.putArray("partitionColumns");
    Stream.of(transaction.metadata().partitionSchema().fieldNames())
        .flatMap(name -> columns.newName(name).stream())
        .forEach(partitions::add);
    ObjectNode configuration = (ObjectNode) metadata.get("configuration");
    if (configuration.has(STATISTICS) && !keepsAll(old, columns)) {
      List<String> named =
          List.of(
              configuration
                  .get(STATISTICS)
                  .asText()
                  .replace("`", "")
                  .strip()
                  .split("\\s*,\\s*", -1));
      configuration.put(
          STATISTICS,
          Stream.of(old.fieldNames())
              .filter(name -> named.stream().anyMatch(name::equalsIgnoreCase))
              .flatMap(name -> columns.newName(name).stream())
              .map(name -> "`" + name + "`")
              .collect(joining(",")));
    }
    properties.forEach(
        (name, value) -> {
          if (value.isEmpty()) {
            configuration.remove(name);
          } else {
            configuration.put(name, value);
          }
        });
    transaction.updateMetadata(
        (org.apache.spark.sql.delta.actions.Metadata) Action.fromJson(action.toString()), false);
    String[][] clusters =
        Json.read(shownProperties.getOrDefault("clusteringColumns", "[]"), String[][].class)
            .orElseThrow();
    return clusters.length == 0 || old.equals(transaction.metadata().schema())
        ? List.of()
        : List.of(clustering(clusters, columns, transaction.metadata().schema()));
  }

  /** A column that continues keeps its comment and, unless its type changes, its physical name. */
  private static StructField column(StructField wanted, LakeColumns columns, StructType old) {
    MetadataBuilder metadata = new MetadataBuilder();
    String oldName = columns.oldNames().get(wanted.name());
    if (oldName == null) {
      metadata.putString(IDENTITY, UUID.randomUUID().toString());
    } else {
      StructField before = old.apply(oldName);
      if (before.dataType().catalogString().equals(wanted.dataType().catalogString())) {
        if (oldName.equals(wanted.name())) {
          return before;
        }
        metadata.withMetadata(before.metadata());
      }
      metadata.putString(IDENTITY, identity(before));
    }
    return new StructField(wanted.name(), wanted.dataType(), true, metadata.build());
  }

  private static Action clustering(String[][] paths, LakeColumns columns, StructType schema) {
    List<List<String>> physical =
        Stream.of(paths)
            .filter(path -> path.length == 1)
            .flatMap(path -> columns.newName(path[0]).stream())
            .map(schema::apply)
            .map(
                column ->
                    List.of(
                        column.metadata().contains(PHYSICAL_NAME)
                            ? column.metadata().getString(PHYSICAL_NAME)
                            : column.name()))
            .toList();
    return Action.fromJson(
        Json.write(
            Map.of(
                "domainMetadata",
                Map.of(
                    "domain",
                    "delta.clustering",
                    "removed",
                    false,
                    "configuration",
                    Json.write(Map.of("clusteringColumns", physical))))));
  }
}
