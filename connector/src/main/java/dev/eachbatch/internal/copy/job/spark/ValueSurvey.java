package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.ProgressListener;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.types.Field;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Measures the values of one slice inside the server, to find Spark types that hold them all. */
public record ValueSurvey(TableSlice slice) implements SliceTask<int[]> {
  /** Returns a plan with other types for each table that has a value that its type cannot hold. */
  public static <T extends TableCopy> Map<T, PlannedTable> adapt(
      JobContext job, Collection<T> tables) {
    return adapt(job, tables, table -> table.source().slices());
  }

  /** Surveys only some slices of each table, all in one Spark job. */
  public static <T extends TableCopy> Map<T, PlannedTable> adapt(
      JobContext job, Collection<T> tables, Function<T, List<TableSlice>> slices) {
    Map<T, List<ValueSurvey>> surveys = new LinkedHashMap<>();
    tables.forEach(table -> surveys.put(table, of(table.source(), slices.apply(table))));
    Map<T, List<int[]>> measured =
        job.scheduler().runTasks(surveys, T::name, int[].class, ProgressListener.NONE, some -> {});
    Map<T, PlannedTable> adapted = new LinkedHashMap<>();
    measured.forEach(
        (table, own) -> {
          int[] greatest = own.stream().reduce(new int[0], ValueSurvey::greatest);
          table
              .source()
              .columns()
              .holding(greatest)
              .ifPresent(columns -> adapted.put(table, table.source().with(columns)));
        });
    return adapted;
  }

  /**
   * Returns whether a read has failed on a value that the server had sent, as an error without a
   * SQLSTATE shows. Only a survey can tell whether another type would hold that value.
   */
  public static boolean mayHelp(EachBatchException error) {
    return error.kind() == Kind.DATA && error.sqlState().isEmpty();
  }

  @Override
  public Amount size() {
    return slice.size();
  }

  @Override
  public int[] run(Worker worker) {
    List<int[]> batches = new ArrayList<>();
    worker.read(
        slice,
        batch -> {
          for (int row = 0; row < batch.numRows(); row++) {
            String[] numbers = batch.column(0).getUTF8String(row).toString().split(",", -1);
            batches.add(Stream.of(numbers).mapToInt(Integer::parseInt).toArray());
          }
        });
    return batches.stream().reduce(new int[0], ValueSurvey::greatest);
  }

  private static List<ValueSurvey> of(PlannedTable table, List<TableSlice> slices) {
    List<Column> columns = table.columns().fallible();
    boolean asNull = table.resolved().options().get(Option.ON_UNREPRESENTABLE).equals("null");
    List<ValueSurvey> surveys = new ArrayList<>();
    for (TableSlice slice : columns.isEmpty() ? List.<TableSlice>of() : slices) {
      BatchSql sql = MeasureSql.of(slice.table().spec().sql(), columns, asNull);
      surveys.add(
          new ValueSurvey(
              slice.asking(slice.table().asking(sql, List.of(Field.ofAscii("measures")), false))));
    }
    return surveys;
  }

  private static int[] greatest(int[] one, int[] other) {
    if (one.length == 0 || other.length == 0) {
      return one.length == 0 ? other : one;
    }
    return IntStream.range(0, one.length).map(i -> Math.max(one[i], other[i])).toArray();
  }
}
