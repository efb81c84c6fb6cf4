package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.copy.changes.TableStamp;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.selection.Memory;
import java.util.ArrayList;
import java.util.HashMap;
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
 * @param added those that the copy lacks
 * @param retyped those that the copy must be replaced for, each with what has become of it
 * @param unknown those that the copy has, though no finished sync has filled them
 * @param losses each change that would lose data, in words, by column
 */
record ColumnChanges(
    StructType added,
    Map<String, String> retyped,
    List<String> unknown,
    Map<String, String> losses) {
  private static final List<DataType> INTEGERS =
      List.of(DataTypes.ByteType, DataTypes.ShortType, DataTypes.IntegerType, DataTypes.LongType);
  private static final List<Integer> INTEGER_DIGITS = List.of(3, 5, 10, 19);

  /** The state has the types that were read. A format may store a wider one. */
  static ColumnChanges of(PlannedTable table, StructType copy, SyncState state) {
    StructType source = table.read().schema();
    TableStamp stamp = state.stamp();
    Set<String> meant = meant(table, state);
    Map<String, DataType> stored = new LinkedHashMap<>();
    Stream.of(copy.fields()).forEach(field -> stored.put(field.name(), field.dataType()));
    Map<String, DataType> read = new HashMap<>();
    stamp.columns().forEach(column -> read.put(column.name(), DataType.fromDDL(column.type())));
    StructType added = new StructType();
    Map<String, String> retyped = new LinkedHashMap<>();
    List<String> unknown = new ArrayList<>();
    Map<String, String> losses = new LinkedHashMap<>();
    for (StructField field : source.fields()) {
      DataType held = stored.remove(field.name());
      DataType now = field.dataType();
      if (held == null) {
        added = added.add(field);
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
    stored
        .keySet()
        .forEach(
            name -> {
              // A column that differs from another only in letter case has a number after its name.
              String own = name.replaceFirst("_\\d+$", "");
              boolean numbered =
                  Stream.of(copy.fieldNames())
                      .anyMatch(other -> other.equalsIgnoreCase(own) && !other.equals(own));
              if (table.chosen().dropped().contains(name)
                  || (numbered
                      && (table.chosen().dropped().contains(own)
                          || table.chosen().columns().containsKey(own)))) {
                retyped.put(name, "is now left out");
              } else {
                losses.put(name, "was dropped or renamed");
              }
            });
    return new ColumnChanges(added, retyped, unknown, losses);
  }

  /** The columns that may take any type, since a mask or their own values have decided it. */
  private static Set<String> meant(PlannedTable table, SyncState state) {
    return Stream.of(
            table.chosen().masks().keySet().stream(),
            table.columns().adapted().keySet().stream(),
            state.memory().tables().stream()
                .flatMap(own -> own.hidden().stream())
                .map(Memory.Column::name))
        .flatMap(names -> names)
        .filter(table.chosen().columns()::containsKey)
        .map(table.columns()::name)
        .collect(toSet());
  }

  /** Whether that is how a format keeps the type. */
  private static boolean stores(DataType held, DataType type) {
    return held.catalogString().equals(type.catalogString())
        || held.catalogString()
            .equals(type.catalogString().replaceAll("\\b(tiny|small)int\\b", "int"));
  }

  /** Whether each value of the narrow type is one of the wide. */
  static boolean holds(DataType wide, DataType narrow) {
    int integer = INTEGERS.indexOf(narrow);
    if (wide.catalogString().equals(narrow.catalogString())) {
      return true;
    } else if (wide instanceof ArrayType outer && narrow instanceof ArrayType inner) {
      return holds(outer.elementType(), inner.elementType());
    } else if (wide instanceof DecimalType outer && narrow instanceof DecimalType inner) {
      // Spark has no more than 38 digits, so a numeric with no precision is as wide as any.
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
