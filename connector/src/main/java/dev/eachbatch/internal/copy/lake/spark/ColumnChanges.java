package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.copy.changes.TableFingerprint;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.selection.ChosenTable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * How a table's columns differ from those of its copy.
 *
 * @param added the columns that the copy lacks
 * @param retyped the columns for which the copy must be replaced, each with the reason
 * @param unknown the columns that the copy has, though no finished sync has filled them
 * @param losses the columns whose change would lose data, each with the reason
 */
record ColumnChanges(
    List<String> added,
    Map<String, String> retyped,
    List<String> unknown,
    Map<String, String> losses) {
  static final ColumnChanges NONE = new ColumnChanges(List.of(), Map.of(), List.of(), Map.of());

  private static final List<DataType> INTEGERS =
      List.of(DataTypes.ByteType, DataTypes.ShortType, DataTypes.IntegerType, DataTypes.LongType);
  private static final List<Integer> INTEGER_DIGITS = List.of(3, 5, 10, 19);

  /** Compares with the types in the state as well, since a format may store a wider type. */
  static ColumnChanges of(PlannedTable table, StructType copy, SyncState state) {

    Set<String> meant = meant(table, state);
    Map<String, DataType> stored = new LinkedHashMap<>();
    Stream.of(copy.fields()).forEach(field -> stored.put(field.name(), field.dataType()));
    Map<String, DataType> read = new HashMap<>();
    for (TableFingerprint.ColumnDigest column : state.fingerprint().columns()) {
      read.put(column.name(), DataType.fromDDL(column.type()));
    }
    List<String> added = new ArrayList<>();
    Map<String, String> retyped = new LinkedHashMap<>();
    List<String> unknown = new ArrayList<>();
    Map<String, String> losses = new LinkedHashMap<>();
    for (StructField field : table.read().schema().fields()) {
      DataType held = stored.remove(field.name());
      DataType now = field.dataType();
      if (held == null) {
        added.add(field.name());
        continue;
      } else if (table.unchecked().contains(field.name())) {
        continue;
      }
      DataType before = read.getOrDefault(field.name(), held);
      if (!stores(held, now) && meant.contains(field.name())) {
        retyped.put(field.name(), "has another type");
      } else if (!holds(now, before) && !holds(now, held)) {
        losses.put(
            field.name(),
            "has become %s, which cannot hold every %s"
                .formatted(now.simpleString(), before.simpleString()));
      } else if (!stores(held, now)) {
        retyped.put(field.name(), "has a wider type");
      } else if (!read.containsKey(field.name())) {
        unknown.add(field.name());
      }
    }
    for (String name : stored.keySet()) {
      if (isLeftOut(name, table.chosen(), copy)) {
        retyped.put(name, "is now left out");
      } else {
        losses.put(name, "was dropped or renamed");
      }
    }
    return new ColumnChanges(added, retyped, unknown, losses);
  }

  /** Returns whether the copy has the table's columns, though it may not have filled them all. */
  boolean sameSchema() {
    return added.isEmpty() && retyped.isEmpty() && losses.isEmpty();
  }

  /** Returns whether the choices, and not a migration, have taken a column from the copy. */
  private static boolean isLeftOut(String name, ChosenTable table, StructType copy) {
    // CopiedColumns puts a number after a name that differs from another only in case.
    String own = name.replaceFirst("_\\d+$", "");
    boolean numbered =
        Stream.of(copy.fieldNames())
            .anyMatch(other -> other.equalsIgnoreCase(own) && !other.equals(own));
    return table.dropped().contains(name)
        || (numbered && (table.dropped().contains(own) || table.columns().containsKey(own)));
  }

  /** Returns the columns that may take any type, since a mask or their values decide it. */
  private static Set<String> meant(PlannedTable table, SyncState state) {
    Set<String> names = new HashSet<>(table.chosen().masks().keySet());
    names.addAll(table.columns().adapted().keySet());
    names.addAll(state.memory().hiddenColumns());
    names.retainAll(table.chosen().columns().keySet());
    return names.stream().map(table.columns()::name).collect(toSet());
  }

  /** Returns whether a format stores the type as {@code held}. Iceberg has no small integers. */
  private static boolean stores(DataType held, DataType type) {
    return held.catalogString().equals(type.catalogString())
        || held.catalogString()
            .equals(type.catalogString().replaceAll("\\b(tiny|small)int\\b", "int"));
  }

  /** Returns whether the wide type holds every value of the narrow type. */
  static boolean holds(DataType wide, DataType narrow) {
    int integer = INTEGERS.indexOf(narrow);
    if (wide.catalogString().equals(narrow.catalogString())) {
      return true;
    } else if (wide instanceof ArrayType outer && narrow instanceof ArrayType inner) {
      return holds(outer.elementType(), inner.elementType());
    } else if (wide instanceof DecimalType outer && narrow instanceof DecimalType inner) {
      // Spark has at most 38 digits, so a numeric with no precision counts as the widest.
      return outer.scale() >= inner.scale()
          && (outer.precision() == 38
              || outer.precision() - outer.scale() >= inner.precision() - inner.scale());
    } else if (wide instanceof DecimalType outer) {
      return integer >= 0 && outer.precision() - outer.scale() >= INTEGER_DIGITS.get(integer);
    } else if (wide.equals(DataTypes.DoubleType)) {
      return narrow.equals(DataTypes.FloatType)
          || (integer >= 0 && !narrow.equals(DataTypes.LongType));
    } else if (wide.typeName().startsWith("timestamp")) {
      return narrow.typeName().matches("date|timestamp_ntz");
    }
    return wide.equals(DataTypes.StringType) || (integer >= 0 && INTEGERS.indexOf(wide) > integer);
  }
}
