package dev.eachbatch.internal.write.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.sql.RowVersion;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.spark.compat.Clauses;
import dev.eachbatch.internal.spark.compat.Lineage;
import dev.eachbatch.internal.write.RowChangeSql;
import dev.eachbatch.internal.write.WritePlanner;
import dev.eachbatch.internal.write.spark.ColumnMatcher.MatchedColumn;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.function.Function;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.write.DeltaBatchWrite;
import org.apache.spark.sql.connector.write.DeltaWrite;
import org.apache.spark.sql.connector.write.DeltaWriteBuilder;
import org.apache.spark.sql.connector.write.DeltaWriterFactory;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * The write of an UPDATE, a MERGE, or a DELETE that PostgreSQL cannot run by itself. It is atomic.
 *
 * @param schema the table's, as Spark knows it
 * @param clauses none under EXPLAIN
 */
public record ChangeWrite(
    SparkSession spark, Options options, StructType schema, Optional<Clauses> clauses)
    implements DeltaWrite, DeltaWriteBuilder {
  /** The statement says all that these would, which a catalog may have for its inserts. */
  private static final List<Option<?>> OVERRULED =
      List.of(
          Option.OPERATION,
          Option.MATCH_KEY,
          Option.UPDATE_WHERE,
          Option.ON_CONFLICT,
          Option.ON_DUPLICATE_KEY);

  @Override
  public DeltaWrite build() {
    return this;
  }

  @Override
  public String description() {
    return "eachbatch change " + options.get(Option.DBTABLE);
  }

  @Override
  public String toString() {
    return description();
  }

  @Override
  public DeltaBatchWrite toBatch() {
    Clauses known =
        clauses.orElseThrow(
            () ->
                Errors.configuration(
                    "Cannot tell which columns this statement assigns, since it was planned before it ran. Run it with spark.sql()."));
    Options own = options;
    for (Option<?> option : OVERRULED) {
      own = own.without(option);
    }
    try (Session session = Sessions.of(own).open("catalog")) {
      return plan(session, WritePlanner.load(session), known);
    }
  }

  private DeltaBatchWrite plan(Session session, ResolvedTable target, Clauses known) {
    WritePlanner planner = new WritePlanner(session, target, UUID.randomUUID().toString());
    List<RowChangeSql.Shape> shapes =
        new ChangeShapes(target, planner.facts(), known, schema.size()).all();
    Optional<Lineage> lineage = Lineage.of(spark, this);
    ColumnEncodings sending = new ColumnEncodings(target, planner.facts(), lineage);
    Map<Integer, Column> assigned = new HashMap<>();
    for (int i = 0; i < schema.size(); i++) {
      StructField field = schema.fields()[i];
      Optional<Column> column = target.table().column(field.name());
      if (column.isPresent()
          && shapes.stream().anyMatch(shape -> shape.given().contains(column.get()))) {
        sending.add(new MatchedColumn(i, field, column.get()), false);
        assigned.put(i, column.get());
      }
    }
    sending.add(
        new MatchedColumn(
            schema.size(), Field.ofAscii(RowVersion.COLUMN.name()).struct(), RowVersion.COLUMN),
        false);
    sending.guardScans();
    lineage.ifPresent(found -> found.guardArithmetic(assigned));
    WritePlanner.Planned planned =
        planner.plan(
            new RowChangeSql(target.table().name(), sending.values(), shapes),
            sending.binary(),
            spark.sparkContext().defaultParallelism());
    RowEncoder encoder = sending.encoder(planned.spec().table());
    Function<Set<String>, List<RowEncoder.Input>> inputs =
        names -> encoder.inputs().stream().filter(input -> names.contains(input.name())).toList();
    List<ChangeWriter.Shape> sent =
        shapes.stream()
            .map(
                shape ->
                    new ChangeWriter.Shape(
                        shape.operation(),
                        inputs.apply(shape.given().stream().map(Column::name).collect(toSet()))))
            .toList();
    return new Driver(
        planned,
        encoder,
        writers ->
            new ChangeWriter.Factory(writers, sent, inputs.apply(known.compared()), schema.size()),
        spark.sparkContext());
  }

  private static final class Driver extends DriverWrite implements DeltaBatchWrite {
    private final Function<WriterFactory, DeltaWriterFactory> factory;

    Driver(
        WritePlanner.Planned planned,
        RowEncoder encoder,
        Function<WriterFactory, DeltaWriterFactory> factory,
        SparkContext context) {
      super(context, planned, "", () -> new WriterFactory.Rows(encoder, Map.of()));
      this.factory = factory;
    }

    @Override
    public DeltaWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
      return factory.apply(begin(info));
    }
  }
}
