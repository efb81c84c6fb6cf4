package dev.eachbatch.internal.spark.write;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.Column;
import dev.eachbatch.internal.postgres.Session;
import dev.eachbatch.internal.postgres.Target;
import dev.eachbatch.internal.postgres.WriteJob;
import dev.eachbatch.internal.spark.pushdown.Relation;
import dev.eachbatch.internal.sql.WriteSql;
import dev.eachbatch.internal.types.BinaryEncoders;
import dev.eachbatch.internal.types.TextEncoders;
import java.time.ZoneId;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.plans.logical.AppendData;
import org.apache.spark.sql.connector.distributions.Distribution;
import org.apache.spark.sql.connector.distributions.Distributions;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.SortDirection;
import org.apache.spark.sql.connector.expressions.SortOrder;
import org.apache.spark.sql.connector.write.BatchWrite;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.RequiresDistributionAndOrdering;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;
import org.apache.spark.sql.internal.connector.SupportsStreamingUpdateAsAppend;
import org.apache.spark.sql.types.StructType;

/**
 * A write. Spark deals the rows among the tasks by key and sorts them, which caps the connections,
 * keeps tasks from locking each other's rows, and brings the rows of one key together.
 */
public final class EachBatchWrite implements Write, RequiresDistributionAndOrdering {
  private final WriterFactory writers;
  private final List<String> key;
  private final List<String> spread;

  /** It comes from SQL whose plan was not found. That is as it should be only under EXPLAIN. */
  private final boolean explained;

  /** A stream in update mode gives the rows that changed, which is what an upsert wants. */
  public record Builder(SparkSession spark, Options options, StructType schema, boolean inCatalog)
      implements WriteBuilder, SupportsStreamingUpdateAsAppend {
    @Override
    public Write build() {
      try (Session session = new Session(options, "catalog")) {
        return new EachBatchWrite(this, session, Target.load(session));
      }
    }
  }

  private EachBatchWrite(Builder builder, Session session, Target target) {
    Columns columns = new Columns(target, builder.schema());
    SparkContext context = builder.spark().sparkContext();
    Optional<AppendData> append = Plans.append(context);
    this.explained = append.isEmpty() && Plans.fromSql();
    List<Columns.Pair> given =
        append.isPresent()
            ? columns.pairs(append.get())
            : columns.pairs(explained || builder.inCatalog());
    List<Column> matched = WriteJob.key(target, given.stream().map(Columns.Pair::column).toList());
    List<Columns.Pair> keys =
        matched.stream()
            .flatMap(column -> given.stream().filter(pair -> pair.column().equals(column)))
            .toList();
    List<Columns.Pair> pairs =
        target.options().get(Option.OPERATION).equals("delete")
            ? keys
            : Stream.concat(keys.stream(), given.stream()).distinct().toList();
    TextEncoders encoders = new TextEncoders(ZoneId.systemDefault());
    BinaryEncoders binary = new BinaryEncoders(encoders.zone());
    List<WriterFactory.Input> inputs =
        pairs.stream()
            .map(
                pair ->
                    new WriterFactory.Input(
                        pair.ordinal(),
                        pair.column().name(),
                        pair.field().dataType(),
                        columns.encoder(encoders, pair),
                        binary.of(pair.field().dataType(), pair.column().type()).orElse(null)))
            .toList();
    WriteJob job =
        WriteJob.check(
            session,
            target,
            pairs.stream()
                .map(
                    pair ->
                        new WriteSql.Value(
                            pair.column(),
                            encoders.asRead(pair.field().dataType(), pair.column()),
                            encoders.near(pair.field().dataType(), pair.column()),
                            TextEncoders.amount(pair.field().dataType(), pair.column().type())))
                .toList(),
            keys.size(),
            keys.stream().anyMatch(EachBatchWrite::loose),
            inputs.stream().allMatch(input -> input.binary() != null),
            context.defaultParallelism());
    this.writers = new WriterFactory(job, inputs, context.applicationId());
    this.key = keys.stream().map(pair -> pair.field().name()).toList();
    List<String> names = List.of(builder.schema().fieldNames());
    this.spread = key.isEmpty() ? names : key;
    if (spread.stream().anyMatch(name -> names.indexOf(name) != names.lastIndexOf(name))) {
      throw new EachBatchException(
          "The columns " + names + " do not have different names. Name each with AS.");
    }
  }

  /**
   * Whether different values in Spark may be one key in PostgreSQL, as two spellings of a uuid are.
   */
  private static boolean loose(Columns.Pair pair) {
    return !pair.column().type().is("int2", "int4", "int8", "date", "bool")
        || pair.field().dataType() instanceof org.apache.spark.sql.types.StringType;
  }

  @Override
  public String description() {
    return "eachbatch " + writers.job().operation() + " " + writers.job().table();
  }

  @Override
  public Distribution requiredDistribution() {
    return Distributions.clustered(
        spread.stream().map(Relation::reference).toArray(Expression[]::new));
  }

  @Override
  public int requiredNumPartitions() {
    return (int) writers.job().options().writers();
  }

  @Override
  public SortOrder[] requiredOrdering() {
    return key.stream()
        .map(name -> Expressions.sort(Relation.reference(name), SortDirection.ASCENDING))
        .toArray(SortOrder[]::new);
  }

  @Override
  public BatchWrite toBatch() {
    return new BatchWrite() {
      @Override
      public DataWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
        if (explained) {
          throw new EachBatchException(
              "Cannot tell how this INSERT INTO %s matches its columns, since it was planned before it ran. Run it with spark.sql()."
                  .formatted(writers.job().table()));
        }
        return writers;
      }

      @Override
      public void commit(WriterCommitMessage[] messages) {
        Writer.raise(messages);
      }

      @Override
      public void abort(WriterCommitMessage[] messages) {}
    };
  }

  @Override
  public StreamingWrite toStreaming() {
    if (writers.job().operation().equals("delete") && !writers.job().missingCheck().isEmpty()) {
      throw new EachBatchException(
          "A stream cannot delete with onMissingRow=fail: after a restart it repeats a micro-batch, whose rows are then gone.");
    }
    return new StreamingWrite() {
      @Override
      public StreamingDataWriterFactory createStreamingWriterFactory(PhysicalWriteInfo info) {
        return writers;
      }

      @Override
      public void commit(long epoch, WriterCommitMessage[] messages) {
        Writer.raise(messages);
      }

      @Override
      public void abort(long epoch, WriterCommitMessage[] messages) {}
    };
  }
}
