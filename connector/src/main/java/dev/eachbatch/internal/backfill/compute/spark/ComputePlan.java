package dev.eachbatch.internal.backfill.compute.spark;

import dev.eachbatch.internal.backfill.BackfillSpec;
import dev.eachbatch.internal.backfill.Definition;
import dev.eachbatch.internal.backfill.Work;
import dev.eachbatch.internal.backfill.compute.ComputeSql;
import dev.eachbatch.internal.backfill.spark.WorkPlan;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.resolve.ColumnResolver;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Function;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** A computed backfill as the user has given it. Its three parts may come in any order. */
public record ComputePlan(
    List<String> select, List<String> into, Optional<Function<Dataset<Row>, Dataset<Row>>> function)
    implements WorkPlan {
  public static final ComputePlan EMPTY = new ComputePlan(List.of(), List.of(), Optional.empty());

  @Override
  public String kind() {
    return "compute";
  }

  @Override
  public Work work(Session session, ResolvedTable target) {
    Errors.refuse(
        into.isEmpty() || function.isEmpty(),
        "A computed backfill needs both into, the columns to set, and compute, the function that gives their values.");
    Table table = target.table();
    Errors.refuse(
        !table.stored() || target.key().filter(key -> table.isUnique(key.columns())).isEmpty(),
        "A computed backfill needs a table with a unique key, by which to find each result's row, and %s is not one. Add a primary key.",
        table.name());
    return ComputeSql.of(
        session, table, columns(target, "select", select), columns(target, "into", into));
  }

  @Override
  public <T> T run(Run run, Function<Consumer<BackfillSpec>, T> driver) {
    Definition definition = run.definition();
    ResolvedTable target = definition.target();
    ComputedColumns columns =
        ComputedColumns.of(
            run.session(),
            definition,
            columns(target, "select", select),
            columns(target, "into", into));
    return driver.apply(
        new ComputeJob(run.spark(), run.name(), columns, function.orElseThrow())::run);
  }

  private static List<Column> columns(ResolvedTable target, String part, List<String> names) {
    return new ColumnResolver(target).columns("The column of " + part, names);
  }
}
