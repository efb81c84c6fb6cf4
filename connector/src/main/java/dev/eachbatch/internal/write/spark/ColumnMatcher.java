package dev.eachbatch.internal.write.spark;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.plan.resolve.ColumnResolver;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.spark.compat.Commands;
import dev.eachbatch.internal.spark.compat.DefaultCells;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Matches a DataFrame's columns with a table's. Spark would overwrite the others with NULL. */
record ColumnMatcher(ResolvedTable target, StructType schema) {
  private static final int NAME_BYTES = 63;

  /** One column of the DataFrame, and where it goes. */
  record MatchedColumn(int ordinal, StructField field, Column column) {}

  /** As the command says: INSERT INTO with no list of columns, and insertInto, go by position. */
  List<MatchedColumn> pairs(Commands.Append append) {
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
  List<MatchedColumn> pairs(boolean lenient) {
    List<String> given = List.of(schema.fieldNames());
    boolean positional =
        lenient
            && given.size() == names().size()
            && IntStream.range(0, given.size())
                .allMatch(i -> inPlace(i) || AnyCase.matches(names(), given.get(i)).isEmpty());
    return pairs(positional ? names() : given);
  }

  /** An insert need not send a column that is always DEFAULT, but it must send one at least. */
  static List<MatchedColumn> needed(List<MatchedColumn> pairs, DefaultCells defaults) {
    List<MatchedColumn> given =
        pairs.stream()
            .filter(pair -> !defaults.rows().stream().allMatch(row -> row.contains(pair.ordinal())))
            .toList();
    return given.isEmpty() ? pairs : given;
  }

  /** The columns at these ordinals of the DataFrame. */
  static Set<Column> at(List<MatchedColumn> pairs, Set<Integer> ordinals) {
    return pairs.stream()
        .filter(pair -> ordinals.contains(pair.ordinal()))
        .map(MatchedColumn::column)
        .collect(toSet());
  }

  List<MatchedColumn> pairs(List<String> names) {
    if (names.isEmpty()) {
      throw Errors.configuration(
          "The DataFrame has no column to write to %s.", target.table().name());
    }
    List<Column> columns =
        new ColumnResolver(target)
            .columns("The DataFrame's column", names.stream().map(this::asStored).toList());
    return IntStream.range(0, names.size())
        .mapToObj(i -> new MatchedColumn(i, schema.fields()[i], columns.get(i)))
        .toList();
  }

  /** PostgreSQL has cut a long name short, when it created the column. */
  private String asStored(String name) {
    CharBuffer rest = CharBuffer.wrap(name);
    UTF_8.newEncoder().encode(rest, ByteBuffer.allocate(NAME_BYTES), true);
    return names().contains(name) ? name : name.substring(0, rest.position());
  }

  private boolean inPlace(int i) {
    return i < target.columns().size()
        && target.columns().get(i).name().equalsIgnoreCase(schema.fields()[i].name());
  }

  private List<String> names() {
    return target.columns().stream().map(Column::name).toList();
  }
}
