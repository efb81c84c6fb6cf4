package dev.eachbatch.internal.copy.job.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.types.ExactFields;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.Mappings;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;

/**
 * The name and the type that each column of a table has in its copy. They are those of a read,
 * unless that would lose a value or make two names alike.
 */
public final class CopiedColumns {
  private final ResolvedTable target;
  private final Map<String, String> earlier;
  private final Map<String, String> names = new LinkedHashMap<>();
  private final Map<String, String> adapted = new TreeMap<>();
  private final List<MappedColumn> attributes = new ArrayList<>();
  private final List<MappedColumn> fallible = new ArrayList<>();

  /**
   * Settles them.
   *
   * @param types by column, those that were taken because the usual one could not hold its values
   * @param earlier the type of each column that the copy has, by its name there
   */
  CopiedColumns(ResolvedTable target, Map<String, String> types, Map<String, String> earlier) {
    this.target = target;
    this.earlier = earlier;
    chooseNames();
    Mappings mappings = Relation.mappings(target);
    Map<String, DataType> custom = Relation.custom(target);
    boolean anyBytes = target.server().encoding().equals("SQL_ASCII");
    for (Column column : target.columns()) {
      Column named =
          new Column(
              name(column.name()),
              column.sql(),
              column.type(),
              column.oid(),
              column.typmod(),
              column.dimensions(),
              column.nullable(),
              column.origin());
      if (custom.containsKey(column.name())) {
        attributes.add(new MappedColumn(column, mappings.custom(named, custom.get(column.name()))));
        continue;
      }
      Field usual = mappings.field(named, Digits.NONE);
      Field field =
          Optional.ofNullable(types.get(column.name()))
              .map(DataType::fromDDL)
              .map(
                  type ->
                      type.equals(DataTypes.BinaryType)
                              && column.type().is("text", "varchar", "bpchar")
                          ? mappings.custom(named, type)
                          : mappings.chosen(named, type))
              .orElse(usual);
      DataType type = field.mapping().sparkType();
      if (!type.equals(usual.mapping().sparkType())) {
        adapted.put(column.name(), type.catalogString());
      }
      MappedColumn attribute = new MappedColumn(column, ExactFields.of(field));
      attributes.add(attribute);
      boolean safe =
          type.equals(DataTypes.BinaryType)
              || (type.equals(DataTypes.StringType)
                  && !column.type().is("text", "varchar", "bpchar"));
      if (!safe && MeasureSql.applies(column, anyBytes)) {
        fallible.add(attribute);
      }
    }
  }

  /** Each has the column of the database, and a field with its name in the copy. */
  List<MappedColumn> attributes() {
    return attributes;
  }

  /** The name that a column has in the copy. */
  public String name(String column) {
    return requireNonNull(names.get(column));
  }

  /** The types that a copy must remember, so as never to go back to narrower ones. */
  public Map<String, String> adapted() {
    return adapted;
  }

  /** A sentence on each column that has another name or type than a read would give it. */
  public List<String> remarks() {
    List<String> remarks = new ArrayList<>();
    for (MappedColumn column : attributes) {
      if (!name(column.name()).equals(column.name())) {
        remarks.add(
            "Column \"%s\" is copied as \"%s\", since Spark ignores letter case."
                .formatted(column.name(), name(column.name())));
      }
      if (adapted.containsKey(column.name())) {
        remarks.add(
            "Column \"%s\" is copied as %s, since its usual type cannot hold all its values."
                .formatted(column.name(), adapted.get(column.name())));
      }
    }
    Relation.custom(target)
        .forEach(
            (name, type) ->
                target.columns().stream()
                    .filter(
                        column ->
                            column.name().equals(name)
                                && column.type().is("numeric")
                                && type instanceof DecimalType decimal
                                && (column.typmod() < 0
                                    || Column.scale(column.typmod()) > decimal.scale()))
                    .forEach(
                        column ->
                            remarks.add(
                                "Column \"%s\" is rounded to %s, as customSchema asks."
                                    .formatted(name, type.simpleString()))));
    return remarks;
  }

  /** A sentence on each column that the copy has with another type. */
  public List<String> changes() {
    return attributes.stream()
        .map(column -> column.field().struct())
        .filter(
            field ->
                !earlier
                    .getOrDefault(field.name(), field.dataType().catalogString())
                    .equals(field.dataType().catalogString()))
        .map(
            field ->
                "Column \"%s\" of %s changes from %s to %s."
                    .formatted(
                        field.name(),
                        target.table().name(),
                        earlier.get(field.name()),
                        field.dataType().catalogString()))
        .toList();
  }

  /** The columns that may have a value that their type cannot hold. */
  List<Column> fallible() {
    return fallible.stream().map(MappedColumn::column).toList();
  }

  /** Columns that hold values with these {@link MeasureSql measures}; or empty, if these do. */
  Optional<CopiedColumns> holding(List<Integer> measures) {
    Map<String, String> types = new TreeMap<>(adapted);
    Mappings mappings = Relation.mappings(target);
    for (int i = 0; i < measures.size() / MeasureSql.EACH; i++) {
      Column column = fallible.get(i).column();
      Digits digits =
          new Digits(measures.get(MeasureSql.EACH * i), measures.get(MeasureSql.EACH * i + 1));
      DataType inner = fallible.get(i).mapping().sparkType();
      while (inner instanceof ArrayType array) {
        inner = array.elementType();
      }
      if (measures.get(MeasureSql.EACH * i + 2) > 0 || !digits.fit()) {
        types.put(
            column.name(), column.type().is("text", "varchar", "bpchar") ? "binary" : "string");
      } else if (inner instanceof DecimalType decimal
          && mappings.needsDigits(column)
          && digits.scaleNear(decimal.scale()) != decimal.scale()) {
        int scale = digits.scaleNear(decimal.scale());
        types.put(
            column.name(),
            mappings
                .field(column, new Digits(Digits.MOST - scale, scale))
                .mapping()
                .sparkType()
                .catalogString());
      }
    }
    return types.equals(adapted)
        ? Optional.empty()
        : Optional.of(new CopiedColumns(target, types, earlier));
  }

  /**
   * Of two columns that differ only in letter case, one that the copy has keeps its name; or else
   * the first.
   */
  private void chooseNames() {
    Set<String> taken = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);
    List<String> alike = new ArrayList<>();
    for (String name :
        target.columns().stream()
            .map(Column::name)
            .sorted(Comparator.comparing(each -> !earlier.containsKey(each)))
            .toList()) {
      if (taken.add(name)) {
        names.put(name, name);
      } else {
        alike.add(name);
      }
    }
    for (String name : alike) {
      int number = 2;
      while (!taken.add(name + "_" + number)) {
        number++;
      }
      names.put(name, name + "_" + number);
    }
  }
}
