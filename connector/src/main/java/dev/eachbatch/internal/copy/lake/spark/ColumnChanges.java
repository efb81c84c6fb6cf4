package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.toMap;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.copy.changes.TableFingerprint.ColumnDigest;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.model.Column;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.apache.commons.collections4.MapUtils;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * How a table's columns differ from those of its copy.
 *
 * @param oldNames for each column that the copy has, its name there
 * @param added the columns that the copy lacks
 * @param retyped the columns that the copy has with another type
 * @param migrations each change for which all rows must be written again, in words
 * @param foreign the copy's columns that no sync has made, and that the table lacks
 */
record ColumnChanges(
    Map<String, String> oldNames,
    List<String> added,
    Set<String> retyped,
    List<String> migrations,
    List<String> foreign) {
  /** Describes a new copy, which is created with the table's columns. */
  static ColumnChanges none(PlannedTable table) {
    Map<String, String> same =
        Stream.of(table.read().schema().fieldNames()).collect(toMap(name -> name, name -> name));
    return new ColumnChanges(same, List.of(), Set.of(), List.of(), List.of());
  }

  /**
   * Returns each column's number in PostgreSQL, by its name in the copy. A rename keeps the number.
   */
  static Map<String, Integer> numbers(PlannedTable table) {
    Map<String, Integer> numbers = new TreeMap<>();
    Set<String> copied = table.chosen().columns().keySet();
    for (Column column : table.described().columns()) {
      column
          .origin()
          .filter(origin -> copied.contains(column.name()))
          .ifPresent(origin -> numbers.put(table.columns().name(column.name()), origin.number()));
    }
    return numbers;
  }

  static ColumnChanges of(PlannedTable table, StructType copy, SyncState state) {
    Map<String, String> oldNames = match(table, copy, state);
    Map<String, String> typesRead = typesRead(state);
    List<String> added = new ArrayList<>();
    Set<String> retyped = new HashSet<>();
    List<String> migrations = new ArrayList<>();
    for (StructField field : table.read().schema().fields()) {
      String name = field.name();
      String old = oldNames.get(name);
      if (old == null) {
        added.add(name);
        continue;
      } else if (!old.equals(name)) {
        migrations.add("column \"%s\" was renamed to \"%s\"".formatted(old, name));
      }
      String held = copy.apply(old).dataType().catalogString();
      String now = field.dataType().catalogString();
      // Iceberg has no small integers.
      if (!table.unchecked().contains(name)
          && !held.equals(now)
          && !held.equals(now.replaceAll("\\b(tiny|small)int\\b", "int"))) {
        retyped.add(name);
        migrations.add("column \"%s\" has changed from %s to %s".formatted(name, held, now));
      } else if (!typesRead.containsKey(old)) {
        migrations.add("no finished sync has filled column \"%s\"".formatted(name));
      } else if (!table.unchecked().contains(name) && !typesRead.get(old).equals(now)) {
        retyped.add(name);
      }
    }
    Set<String> continuing = Set.copyOf(oldNames.values());
    List<String> foreign = new ArrayList<>();
    for (String name : copy.fieldNames()) {
      if (continuing.contains(name)) {
        continue;
      }
      if (typesRead.containsKey(name)) {
        boolean masked = added.contains(name) && table.chosen().masks().containsKey(name);
        String fate =
            table.chosen().dropped().contains(name)
                ? "is now left out"
                : masked ? "is now masked" : "was dropped";
        migrations.add("column \"%s\" %s".formatted(name, fate));
      } else {
        foreign.add(name);
      }
    }
    return new ColumnChanges(oldNames, added, retyped, migrations, foreign);
  }

  /** Returns the type that each column of a copy was read as. A format may store a wider one. */
  static Map<String, String> typesRead(SyncState state) {
    Map<String, String> parsed = new HashMap<>();
    return state.fingerprint().columns().stream()
        .collect(
            toMap(
                ColumnDigest::name,
                column ->
                    parsed.computeIfAbsent(
                        column.type(), type -> DataType.fromDDL(type).catalogString())));
  }

  boolean sameSchema() {
    return added.isEmpty() && migrations.isEmpty() && foreign.isEmpty();
  }

  /** Whether the copy has this column of the table, with the same type. */
  boolean keepsType(String name) {
    return oldNames.containsKey(name) && !retyped.contains(name);
  }

  /** Gives these columns the names that they have in the copy. */
  StructType inCopy(StructType columns) {
    return new StructType(
        Stream.of(columns.fields())
            .map(
                field ->
                    DataTypes.createStructField(oldNames.get(field.name()), field.dataType(), true))
            .toArray(StructField[]::new));
  }

  /** Matches columns by their numbers if the table is still the same one, and the rest by name. */
  private static Map<String, String> match(PlannedTable table, StructType copy, SyncState state) {
    Set<String> free = new HashSet<>(List.of(copy.fieldNames()));
    // A column that gets a mask is a new column, or the change feed would show its earlier values.
    Set<String> masked =
        table.chosen().newlyHidden(state.stored()).stream()
            .filter(table.chosen().masks()::containsKey)
            .map(table.columns()::name)
            .collect(toSet());
    Map<String, String> oldNames = new HashMap<>();
    if (state.fingerprint().oid() == table.described().oid()) {
      Map<Integer, String> byNumber = MapUtils.invertMap(state.numbers());
      numbers(table)
          .forEach(
              (name, number) ->
                  Optional.ofNullable(byNumber.get(number))
                      .filter(old -> !masked.contains(name) && free.remove(old))
                      .ifPresent(old -> oldNames.put(name, old)));
    }
    for (String name : table.read().schema().fieldNames()) {
      if (!oldNames.containsKey(name) && !masked.contains(name) && free.remove(name)) {
        oldNames.put(name, name);
      }
    }
    return oldNames;
  }
}
