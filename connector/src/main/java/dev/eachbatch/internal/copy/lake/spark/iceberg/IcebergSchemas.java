package dev.eachbatch.internal.copy.lake.spark.iceberg;

import dev.eachbatch.internal.copy.lake.spark.format.LakeColumns;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.iceberg.PartitionField;
import org.apache.iceberg.ReplaceSortOrder;
import org.apache.iceberg.Schema;
import org.apache.iceberg.SortDirection;
import org.apache.iceberg.SortField;
import org.apache.iceberg.Table;
import org.apache.iceberg.Transaction;
import org.apache.iceberg.UpdatePartitionSpec;
import org.apache.iceberg.UpdateProperties;
import org.apache.iceberg.UpdateSchema;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.expressions.Term;
import org.apache.iceberg.spark.SparkSchemaUtil;
import org.apache.iceberg.transforms.Transform;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.TypeUtil;
import org.apache.iceberg.types.Types;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Gives an Iceberg table other columns, and keeps its partitioning and sort order as far as their
 * columns remain. A column keeps its field id unless Iceberg cannot promote its type; it is then
 * dropped and added again, so the caller must replace all rows.
 */
final class IcebergSchemas {
  /** With a field id after it, this property has the first id of a column that was added again. */
  private static final String FIRST_ID = "eachbatch.first-id.";

  private final Transaction transaction;
  private final LakeColumns columns;
  private final Schema old;
  private final Schema wanted;

  private IcebergSchemas(Transaction transaction, LakeColumns columns) {
    this.transaction = transaction;
    this.columns = columns;
    old = transaction.table().schema();
    wanted = SparkSchemaUtil.convert(columns.schema());
  }

  static void evolve(Transaction transaction, LakeColumns columns) {
    IcebergSchemas change = new IcebergSchemas(transaction, columns);
    if (change.isNeeded()) {
      change.evolve();
    }
  }

  /** Returns the id that a column had before any change of its type. */
  static String identity(Table table, Types.NestedField field) {
    return table.properties().getOrDefault(FIRST_ID + field.fieldId(), "" + field.fieldId());
  }

  /** Returns the ids of these columns and of the fields inside them, depth first. */
  static List<Integer> fieldIds(Schema schema, StructType columns) {
    return Stream.of(columns.fieldNames())
        .map(schema.asStruct()::field)
        .flatMap(IcebergSchemas::fieldIds)
        .toList();
  }

  private static Stream<Integer> fieldIds(Types.NestedField field) {
    Stream<Types.NestedField> inner =
        field.type().isNestedType()
            ? field.type().asNestedType().fields().stream()
            : Stream.empty();
    return Stream.concat(Stream.of(field.fieldId()), inner.flatMap(IcebergSchemas::fieldIds));
  }

  private boolean isNeeded() {
    return old.columns().size() != wanted.columns().size()
        || !old.columns().stream()
            .allMatch(
                field ->
                    field.name().equals(columns.oldNames().get(field.name()))
                        && stays(field)
                        && (field.type().isNestedType()
                            || field.type().equals(type(field.name()))));
  }

  private void evolve() {
    List<PartitionField> partitions =
        transaction.table().spec().fields().stream()
            .filter(field -> !stays(old.findField(field.sourceId())))
            .toList();
    List<SortField> order = transaction.table().sortOrder().fields();
    boolean resort = !order.stream().allMatch(field -> stays(old.findField(field.sourceId())));
    if (!partitions.isEmpty()) {
      UpdatePartitionSpec update = transaction.updateSpec();
      partitions.forEach(field -> update.removeField(field.name()));
      update.commit();
    }
    if (resort) {
      transaction.replaceSortOrder().commit();
    }
    changeOldColumns();
    addNewColumns();
    noteFirstIds();
    for (PartitionField field : partitions) {
      successor(field.sourceId(), field.transform())
          .ifPresent(
              name ->
                  transaction
                      .updateSpec()
                      .addField(Expressions.transform(name, field.transform()))
                      .commit());
    }
    if (resort) {
      ReplaceSortOrder update = transaction.replaceSortOrder();
      for (SortField field : order) {
        Optional<Term> term =
            successor(field.sourceId(), field.transform())
                .map(name -> Expressions.transform(name, field.transform()));
        if (term.isPresent() && field.direction() == SortDirection.ASC) {
          update.asc(term.get(), field.nullOrder());
        } else if (term.isPresent()) {
          update.desc(term.get(), field.nullOrder());
        }
      }
      update.commit();
    }
  }

  private void changeOldColumns() {
    UpdateSchema update = transaction.updateSchema();
    for (Types.NestedField field : old.columns()) {
      if (!stays(field)) {
        update.deleteColumn(field.name());
        continue;
      }
      String name = columns.newName(field.name()).orElseThrow();
      if (field.type().isPrimitiveType()) {
        update.updateColumn(field.name(), type(name).asPrimitiveType());
      }
      if (!name.equals(field.name())) {
        update.renameColumn(field.name(), name);
      }
    }
    update.commit();
  }

  /** A step of its own, since a new column may take a name that an old one has just given up. */
  private void addNewColumns() {
    Types.StructType present = transaction.table().schema().asStruct();
    UpdateSchema update = transaction.updateSchema();
    @Nullable String previous = null;
    for (Types.NestedField field : wanted.columns()) {
      if (present.field(field.name()) == null) {
        update.addColumn(null, field.name(), field.type());
        if (previous == null) {
          update.moveFirst(field.name());
        } else {
          update.moveAfter(field.name(), previous);
        }
      }
      previous = field.name();
    }
    update.commit();
  }

  private void noteFirstIds() {
    Table table = transaction.table();
    UpdateProperties update = transaction.updateProperties();
    old.columns().stream()
        .filter(field -> !stays(field))
        .forEach(
            field ->
                columns
                    .newName(field.name())
                    .ifPresent(
                        name ->
                            update.set(
                                FIRST_ID + table.schema().asStruct().field(name).fieldId(),
                                identity(table, field))));
    update.commit();
  }

  /** Whether a column keeps its field id. */
  private boolean stays(Types.NestedField field) {
    return columns
        .newName(field.name())
        .map(this::type)
        .filter(
            type ->
                type.isPrimitiveType()
                    ? field.type().isPrimitiveType()
                        && TypeUtil.isPromotionAllowed(field.type(), type.asPrimitiveType())
                    : SparkSchemaUtil.convert(type)
                        .catalogString()
                        .equals(SparkSchemaUtil.convert(field.type()).catalogString()))
        .isPresent();
  }

  /** Returns the new name of an old column, if it remains and the transform applies to its type. */
  private Optional<String> successor(int fieldId, Transform<?, ?> transform) {
    return columns
        .newName(old.findField(fieldId).name())
        .filter(name -> transform.canTransform(type(name)));
  }

  private Type type(String name) {
    return wanted.asStruct().fieldType(name);
  }
}
