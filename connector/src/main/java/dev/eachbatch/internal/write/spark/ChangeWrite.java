package dev.eachbatch.internal.write.spark;

import static java.util.stream.Collectors.toMap;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.sql.RowVersion;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.spark.compat.Clauses;
import dev.eachbatch.internal.spark.compat.Lineage;
import dev.eachbatch.internal.write.WriteMode;
import dev.eachbatch.internal.write.WriteTarget;
import dev.eachbatch.internal.write.WriteTarget.WritePlan;
import dev.eachbatch.internal.write.dml.ChangeKind;
import dev.eachbatch.internal.write.dml.StagedChanges;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.write.DeltaBatchWrite;
import org.apache.spark.sql.connector.write.DeltaWrite;
import org.apache.spark.sql.connector.write.DeltaWriteBuilder;
import org.apache.spark.sql.connector.write.DeltaWriterFactory;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.types.StructType;

/**
 * The write of an UPDATE, a MERGE, or a DELETE that PostgreSQL cannot run by itself. It is atomic.
 *
 * @param schema the table's columns, as Spark knows them
 * @param clauses the statement's clauses; empty under EXPLAIN
 */
public record ChangeWrite(
    SparkSession spark, Options options, StructType schema, Optional<Clauses> clauses)
    implements DeltaWrite, DeltaWriteBuilder {
  /**
   * A catalog may have these options for its inserts. Here the statement says all that they would.
   */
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
      return plan(
          session,
          WriteTarget.load(
              session,
              new WriteMode.Append(),
              UUID.randomUUID().toString(),
              spark.sparkContext().defaultParallelism()),
          known);
    }
  }

  private DeltaBatchWrite plan(Session session, WriteTarget target, Clauses known) {
    List<ChangeKind> kinds = new ChangeKinds(target.facts(), schema.size()).of(known);
    List<MatchedColumn> sent = new ArrayList<>();
    for (int i = 0; i < schema.size(); i++) {
      Optional<Column> column = target.table().column(schema.fields()[i].name());
      if (column.isPresent()
          && kinds.stream().anyMatch(kind -> kind.given().contains(column.get()))) {
        sent.add(new MatchedColumn(i, schema.fields()[i], column.get()));
      }
    }
    Map<Integer, Column> assigned =
        sent.stream().collect(toMap(MatchedColumn::ordinal, MatchedColumn::column));
    sent.add(
        new MatchedColumn(
            schema.size(), Field.ofAscii(RowVersion.COLUMN.name()).struct(), RowVersion.COLUMN));
    ColumnEncodings encodings = new ColumnEncodings(target, sent, 0, Lineage.of(spark, this));
    encodings.guardScans(assigned);
    RowEncoder encoder = encodings.encoder();
    List<ChangeWriter.KindInputs> inputs =
        kinds.stream()
            .map(
                kind ->
                    new ChangeWriter.KindInputs(
                        kind.operation(),
                        encoder.named(kind.given().stream().map(Column::name).collect(toSet()))))
            .toList();

    final class DeltaDriver extends DriverWrite implements DeltaBatchWrite {
      DeltaDriver(WritePlan plan) {
        super(spark.sparkContext(), target.queryId(), plan, encoder, Map.of());
      }

      @Override
      public DeltaWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
        return new ChangeWriter.Factory(
            begin(info), inputs, encoder.named(known.compared()), schema.size());
      }
    }
    return new DeltaDriver(StagedChanges.plan(session, target, encodings.layout(), kinds));
  }
}
