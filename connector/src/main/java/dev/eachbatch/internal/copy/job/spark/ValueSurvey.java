package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.postgres.types.Field;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Measures the values in one share of a table, inside the server, to find types that hold them. */
public record ValueSurvey(TableSlice share) implements SliceTask<ValueSurvey.Measured> {
  /**
   * What it found.
   *
   * @param error packed; or empty
   */
  record Measured(List<Integer> measures, List<String> error) {}

  /**
   * Surveys some shares of each table, in one Spark job.
   *
   * @param failed is told of a table that cannot be read
   * @return for each table with a value that its type cannot hold, the same table with types that
   *     do
   */
  public static Map<PlannedTable, PlannedTable> adapt(
      DatabaseJob job,
      Map<PlannedTable, List<TableSlice>> shares,
      String target,
      BiConsumer<String, EachBatchException> failed) {
    List<PlannedTable> owners = new ArrayList<>();
    List<ValueSurvey> surveys = new ArrayList<>();
    shares.forEach(
        (table, own) -> {
          List<Column> columns = table.columns().fallible();
          boolean asNull = table.target().options().get(Option.ON_UNREPRESENTABLE).equals("null");
          for (TableSlice share : columns.isEmpty() ? List.<TableSlice>of() : own) {
            TableRead read = share.table();
            owners.add(table);
            surveys.add(
                new ValueSurvey(
                    share.asking(
                        read.asking(
                            MeasureSql.of(read.spec().sql(), columns, asNull),
                            List.of(Field.ofAscii("measures")),
                            false))));
          }
        });
    if (surveys.isEmpty()) {
      return Map.of();
    }
    Map<PlannedTable, List<Integer>> measures = new LinkedHashMap<>();
    job.run(
            List.copyOf(shares.keySet()),
            surveys,
            Measured.class,
            target,
            (rows, share) -> {},
            some -> {})
        .forEach(
            (place, found) -> {
              if (found.error.isEmpty()) {
                measures.merge(owners.get(place), found.measures, ValueSurvey::greatest);
              } else {
                failed.accept(owners.get(place).name(), Errors.unpack(found.error));
              }
            });
    Map<PlannedTable, PlannedTable> adapted = new LinkedHashMap<>();
    measures.forEach(
        (table, own) ->
            table
                .columns()
                .holding(own)
                .ifPresent(columns -> adapted.put(table, table.with(columns))));
    return adapted;
  }

  /**
   * Whether a read has met a value that its type cannot hold. An error of the server has a
   * SQLSTATE.
   */
  public static boolean isMisfit(EachBatchException error) {
    return error.kind() == Kind.DATA
        && error.sqlState().isEmpty()
        && String.valueOf(error.getMessage()).contains("\" holds ");
  }

  @Override
  public long rows() {
    return share.rows();
  }

  @Override
  public long bytes() {
    return share.bytes();
  }

  @Override
  public Measured run(Worker worker) {
    List<List<Integer>> batches = new ArrayList<>();
    try {
      worker.read(
          share,
          batch ->
              IntStream.range(0, batch.numRows())
                  .forEach(
                      row ->
                          batches.add(
                              Stream.of(
                                      batch.column(0).getUTF8String(row).toString().split(",", -1))
                                  .map(Integer::valueOf)
                                  .toList())));
    } catch (EachBatchException e) {
      if (worker.killed() || e.kind() == Kind.UNAVAILABLE) {
        throw e;
      }
      return new Measured(List.of(), Errors.pack(e));
    }
    return new Measured(batches.stream().reduce(List.of(), ValueSurvey::greatest), List.of());
  }

  private static List<Integer> greatest(List<Integer> one, List<Integer> other) {
    return one.isEmpty()
        ? other
        : other.isEmpty()
            ? one
            : IntStream.range(0, one.size())
                .mapToObj(i -> Math.max(one.get(i), other.get(i)))
                .toList();
  }
}
