package dev.eachbatch.internal.write.spark;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.plan.resolve.ColumnResolver;
import dev.eachbatch.internal.spark.compat.Commands;
import dev.eachbatch.internal.spark.compat.DefaultCells;
import dev.eachbatch.internal.spark.compat.SqlSettings;
import dev.eachbatch.internal.write.WriteMode;
import dev.eachbatch.internal.write.WriteTarget;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.util.List;
import java.util.Optional;
import java.util.function.BiPredicate;
import java.util.stream.IntStream;
import org.apache.spark.sql.types.StructType;

/**
 * Matches a DataFrame's columns with a table's. Left to itself, Spark would write NULL to the
 * others.
 */
record ColumnMatcher(WriteTarget target, StructType schema) {
  private static final int NAME_BYTES = 63;

  /**
   * Returns the columns that the write is given. An insert leaves out those that PostgreSQL
   * computes, and those that are DEFAULT in every row.
   *
   * @param byPosition whether columns may go by position if there is no command to say so
   */
  List<MatchedColumn> given(
      Optional<Commands.RunningInsert> command, boolean byPosition, DefaultCells defaults) {
    List<MatchedColumn> all =
        match(command.map(this::names).orElseGet(() -> guessNames(byPosition)));
    if (target.operation() != Operation.INSERT) {
      return all;
    }
    List<MatchedColumn> stored =
        all.stream().filter(each -> !target.facts().isComputed(each.column())).toList();
    Errors.refuse(
        stored.isEmpty(), "The DataFrame has only generated columns of %s.", target.name());
    List<MatchedColumn> needed =
        stored.stream()
            .filter(each -> !defaults.rows().stream().allMatch(row -> row.contains(each.ordinal())))
            .toList();
    // The arrays of a batch tell how many rows it has, so at least one column must be sent.
    return needed.isEmpty() ? stored : needed;
  }

  /** Returns the names by which Spark can find exactly one column of the DataFrame. */
  List<String> uniqueNames() {
    BiPredicate<String, String> same =
        Boolean.parseBoolean(SqlSettings.get("spark.sql.caseSensitive").strip())
            ? String::equals
            : String::equalsIgnoreCase;
    return fields().stream()
        .filter(name -> fields().stream().filter(other -> same.test(name, other)).count() == 1)
        .toList();
  }

  /** INSERT INTO with no list of columns goes by position, and so does insertInto. */
  private List<String> names(Commands.RunningInsert command) {
    if (command.byName()) {
      return fields();
    }
    List<String> all = command.shown().size() == schema.size() ? command.shown() : columns();
    if (all.size() == schema.size()) {
      return all;
    }
    Errors.refuse(
        !IntStream.range(0, schema.size()).allMatch(this::isInPlace),
        "INSERT INTO gives %d columns, and %s has %d. List the columns after the table's name.",
        schema.size(),
        target.name(),
        all.size());
    return fields();
  }

  /** Columns go by position only if they are all there, and no name says otherwise. */
  private List<String> guessNames(boolean byPosition) {
    boolean positional =
        byPosition
            && schema.size() == columns().size()
            && IntStream.range(0, schema.size())
                .allMatch(
                    i -> isInPlace(i) || AnyCase.matches(columns(), fields().get(i)).isEmpty());
    return positional ? columns() : fields();
  }

  private List<MatchedColumn> match(List<String> names) {
    try {
      Errors.refuse(names.isEmpty(), "The DataFrame has no column to write to %s.", target.name());
      List<Column> columns =
          new ColumnResolver(target.resolved())
              .columns("The DataFrame's column", names.stream().map(this::asStored).toList());
      return IntStream.range(0, names.size())
          .mapToObj(i -> new MatchedColumn(i, schema.fields()[i], columns.get(i)))
          .toList();
    } catch (EachBatchException e) {
      throw target.mode() instanceof WriteMode.Overwrite && !Commands.fromSql()
          ? Errors.reworded(e, e.getMessage() + " To replace the table, set overwriteSchema=true.")
          : e;
    }
  }

  /** PostgreSQL cuts a long name short when it creates a column. */
  private String asStored(String name) {
    CharBuffer rest = CharBuffer.wrap(name);
    UTF_8.newEncoder().encode(rest, ByteBuffer.allocate(NAME_BYTES), true);
    return columns().contains(name) ? name : name.substring(0, rest.position());
  }

  private boolean isInPlace(int i) {
    return i < columns().size() && columns().get(i).equalsIgnoreCase(fields().get(i));
  }

  private List<String> fields() {
    return List.of(schema.fieldNames());
  }

  private List<String> columns() {
    return target.resolved().columns().stream().map(Column::name).toList();
  }
}
