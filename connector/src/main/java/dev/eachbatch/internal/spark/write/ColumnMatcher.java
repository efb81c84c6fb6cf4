package dev.eachbatch.internal.spark.write;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.resolve.ColumnResolver;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.spark.compat.Commands;
import dev.eachbatch.internal.spark.compat.DefaultCells;
import dev.eachbatch.internal.types.TextEncoder;
import dev.eachbatch.internal.types.TextEncoders;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Matches a DataFrame's columns with a table's. Spark would overwrite the others with NULL. */
record ColumnMatcher(ResolvedTable target, StructType schema) {
  /** One column of the DataFrame, and where it goes. */
  record Pair(int ordinal, StructField field, Column column) {}

  /** As the command says: INSERT INTO with no list of columns, and insertInto, go by position. */
  List<Pair> pairs(Commands.Append append) {
    List<String> given = List.of(schema.fieldNames());
    if (append.byName()) {
      return pairs(given);
    }

    List<String> all = append.shown().size() == given.size() ? append.shown() : names();
    if (all.size() == given.size()) {
      return pairs(all);
    } else if (IntStream.range(0, given.size()).allMatch(this::inPlace)) {
      return pairs(given);
    }
    throw Errors.configuration(
        "INSERT INTO gives %d columns, and %s has %d. List the columns after the table's name.",
        given.size(), target.table().name(), all.size());
  }

  /**
   * With no command to ask, by name. If that cannot be, and it is {@code lenient}, by position;
   * unless a name says otherwise.
   */
  List<Pair> pairs(boolean lenient) {
    List<String> given = List.of(schema.fieldNames());
    boolean positional =
        lenient
            && given.size() == names().size()
            && IntStream.range(0, given.size())
                .allMatch(i -> inPlace(i) || AnyCase.matches(names(), given.get(i)).isEmpty());
    return pairs(positional ? names() : given);
  }

  /** An insert need not send a column that is always DEFAULT, but it must send one at least. */
  static List<Pair> needed(List<Pair> pairs, DefaultCells defaults) {
    List<Pair> given =
        pairs.stream()
            .filter(pair -> !defaults.rows().stream().allMatch(row -> row.contains(pair.ordinal())))
            .toList();
    return given.isEmpty() ? pairs : given;
  }

  /** The columns at these ordinals of the DataFrame. */
  static Set<Column> at(List<Pair> pairs, Set<Integer> ordinals) {
    return pairs.stream()
        .filter(pair -> ordinals.contains(pair.ordinal()))
        .map(Pair::column)
        .collect(toSet());
  }

  private List<Pair> pairs(List<String> names) {
    if (names.isEmpty()) {
      throw Errors.configuration(
          "The DataFrame has no column to write to %s.", target.table().name());
    }
    List<Column> columns = new ColumnResolver(target).columns("The DataFrame's column", names);
    return IntStream.range(0, names.size())
        .mapToObj(i -> new Pair(i, schema.fields()[i], columns.get(i)))
        .toList();
  }

  private boolean inPlace(int i) {
    return i < target.columns().size()
        && target.columns().get(i).name().equalsIgnoreCase(schema.fields()[i].name());
  }

  private List<String> names() {
    return target.columns().stream().map(Column::name).toList();
  }

  TextEncoder encoder(TextEncoders encoders, Pair pair) {
    DataType from = pair.field().dataType();
    PgType to = pair.column().type();
    Optional<TextEncoder> encoder = encoders.of(from, to);
    Errors.refuse(
        encoder.isEmpty(),
        "Column \"%s\" is %s in the DataFrame, which cannot be written to its type in %s, %s. Cast it; a STRING goes into any type, as PostgreSQL's text for the value.",
        pair.column().name(),
        from.simpleString(),
        target.table().name(),
        to.name());
    return encoder.get();
  }
}
