package dev.eachbatch.internal.copy.job.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toCollection;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.ExactFields;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.Mappings;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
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
 * The name and the Spark type that each column of a table has in its copy. They are those of a
 * plain read, unless that would lose a value or give two columns the same name.
 */
public final class CopiedColumns {
  private final ResolvedTable table;
  private final Map<String, String> earlier;
  private final Set<String> reserved;
  private final Map<String, String> names = new LinkedHashMap<>();
  private final Map<String, String> adapted = new TreeMap<>();
  private final Map<String, DataType> custom;
  private final List<MappedColumn> mapped = new ArrayList<>();
  private final List<MappedColumn> fallible = new ArrayList<>();

  /**
   * Chooses the names and the types.
   *
   * @param types by column, the types that earlier runs took because the usual one lost values
   * @param earlier the type of each column that the copy has, by its name in the copy
   * @param reserved the names that the copy's format keeps for its own columns
   */
  CopiedColumns(
      ResolvedTable table,
      Map<String, String> types,
      Map<String, String> earlier,
      Set<String> reserved) {
    this.reserved = reserved;
    this.table = table;
    this.earlier = earlier;
    chooseNames();
    Mappings mappings = Relation.mappings(table);
    custom = Relation.custom(table);
    for (Column column : table.columns()) {
      add(column, mappings, Optional.ofNullable(types.get(column.name())).map(DataType::fromDDL));
    }
  }

  /** Returns each PostgreSQL column, paired with a Spark field that has its name in the copy. */
  public List<MappedColumn> mapped() {
    return mapped;
  }

  Select select() {
    return Select.of(mapped.stream().map(MappedColumn::select).toList());
  }

  /** Returns the name that a source column has in the copy. */
  public String name(String column) {
    return requireNonNull(names.get(column));
  }

  /** Returns the unusual types, which a copy stores so that it never returns to narrower ones. */
  public Map<String, String> adapted() {
    return adapted;
  }

  /** Describes each column that has another name or type than a plain read would give it. */
  List<String> remarks() {
    List<String> remarks = new ArrayList<>();
    for (Column column : table.columns()) {
      String name = column.name();
      String subject = "Column \"" + name + "\" is ";
      if (!name(name).equals(name)) {
        String why =
            reserved.contains(name.toLowerCase(Locale.ROOT))
                ? "the format reserves that name"
                : "Spark ignores letter case";
        remarks.add(subject + "copied as \"" + name(name) + "\", since " + why + ".");
      }
      if (adapted.containsKey(name)) {
        String why = ", since its usual type cannot hold all its values.";
        remarks.add(subject + "copied as " + adapted.get(name) + why);
      }
      if (custom.get(name) instanceof DecimalType decimal
          && column.type().is("numeric")
          && (column.typmod() < 0 || Column.scale(column.typmod()) > decimal.scale())) {
        remarks.add(subject + "rounded to " + decimal.simpleString() + ", as customSchema asks.");
      }
    }
    return remarks;
  }

  /** Describes each column whose type in the copy this run changes. */
  List<String> changes() {
    List<String> changes = new ArrayList<>();
    for (MappedColumn column : mapped) {
      String name = name(column.name());
      String now = column.mapping().sparkType().catalogString();
      String before = earlier.getOrDefault(name, now);
      if (!before.equals(now)) {
        changes.add(
            "Column \"%s\" of %s changes from %s to %s."
                .formatted(name, table.table().name(), before, now));
      }
    }
    return changes;
  }

  /** Returns the columns that may have a value that their Spark type cannot hold. */
  List<Column> fallible() {
    return fallible.stream().map(MappedColumn::column).toList();
  }

  /** Returns types that hold values of these {@link MeasureSql measures}, unless the present do. */
  Optional<CopiedColumns> holding(int[] measures) {
    Map<String, String> types = new TreeMap<>(adapted);
    Mappings mappings = Relation.mappings(table);
    for (int at = 0; at < measures.length; at += MeasureSql.EACH) {
      MappedColumn measured = fallible.get(at / MeasureSql.EACH);
      Column column = measured.column();
      Digits digits = new Digits(measures[at], measures[at + 1]);
      DataType inner = measured.mapping().sparkType();
      while (inner instanceof ArrayType array) {
        inner = array.elementType();
      }
      if (measures[at + 2] > 0 || !digits.fit()) {
        types.put(column.name(), MeasureSql.isText(column) ? "binary" : "string");
      } else if (inner instanceof DecimalType decimal
          && mappings.needsDigits(column)
          && digits.scaleNear(decimal.scale()) != decimal.scale()) {
        int scale = digits.scaleNear(decimal.scale());
        Field field = mappings.field(column, new Digits(Digits.MOST - scale, scale));
        types.put(column.name(), field.mapping().sparkType().catalogString());
      }
    }
    return types.equals(adapted)
        ? Optional.empty()
        : Optional.of(new CopiedColumns(table, types, earlier, reserved));
  }

  private void add(Column column, Mappings mappings, Optional<DataType> taken) {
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
    DataType asked = custom.get(column.name());
    if (asked != null) {
      mapped.add(new MappedColumn(column, mappings.custom(named, asked)));
      return;
    }
    boolean text = MeasureSql.isText(column);
    Field usual = mappings.field(named, Digits.NONE);
    Field field = usual;
    if (taken.isPresent()) {
      boolean asBytes = text && taken.get().equals(DataTypes.BinaryType);
      field = asBytes ? mappings.custom(named, taken.get()) : mappings.chosen(named, taken.get());
    }
    DataType type = field.mapping().sparkType();
    if (!type.equals(usual.mapping().sparkType())) {
      adapted.put(column.name(), type.catalogString());
    }
    MappedColumn exact = new MappedColumn(column, ExactFields.of(field));
    mapped.add(exact);
    boolean holdsAll =
        type.equals(DataTypes.BinaryType) || (type.equals(DataTypes.StringType) && !text);
    if (!holdsAll && MeasureSql.applies(column, table.server().encoding().equals("SQL_ASCII"))) {
      fallible.add(exact);
    }
  }

  /** Numbers the columns whose names differ only in case. A column in the copy keeps its name. */
  private void chooseNames() {
    Set<String> taken = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);
    taken.addAll(reserved);
    List<String> alike = new ArrayList<>();
    List<String> all =
        table.columns().stream().map(Column::name).collect(toCollection(ArrayList::new));
    all.sort(Comparator.comparing(name -> !earlier.containsKey(name)));
    for (String name : all) {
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
