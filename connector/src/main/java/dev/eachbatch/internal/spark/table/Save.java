package dev.eachbatch.internal.spark.table;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Table.Kind;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.catalog.Catalog;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.spark.compat.Cancellation;
import dev.eachbatch.internal.write.WriteMode;
import dev.eachbatch.internal.write.spark.PartialOverwrites;
import dev.eachbatch.internal.write.staging.DdlSql;
import dev.eachbatch.internal.write.staging.NewTable;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.sql.DataFrameWriter;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * Runs {@code write.save()} in each of its modes. Spark gives a V2 source only two of the modes,
 * and no way to create a table. So this takes the call as a V1 source, settles the target, and then
 * sends the rows by a V2 write of its own.
 */
public final class Save {
  /**
   * The table of the V2 write that this thread is starting. Spark's writer can pass on only
   * strings.
   */
  private static final ThreadLocal<Table> SETTLED = new ThreadLocal<>();

  private final Dataset<Row> rows;
  private final SparkSession spark;
  private final Options options;

  public Save(Dataset<Row> rows, Map<String, String> given) {
    this.rows = rows;
    this.spark = rows.sparkSession();
    this.options = SessionDefaults.options(spark, given);
  }

  /**
   * Returns the table for a save(). The user's own call gets one that cannot be written, so Spark
   * goes the V1 way.
   */
  public static Table table() {
    Table settled = SETTLED.get();
    SETTLED.remove();
    return settled != null
        ? settled
        : new Table() {
          @Override
          public String name() {
            return "eachbatch";
          }

          @Override
          @SuppressWarnings("deprecation") // Spark 3.5 requires this method.
          public StructType schema() {
            return new StructType();
          }

          @Override
          public Set<TableCapability> capabilities() {
            return Set.of();
          }
        };
  }

  public void run(SaveMode mode) {
    boolean overwrites = mode == SaveMode.Overwrite;
    Errors.refuse(
        options.has(Option.QUERY) || !Catalog.isName(options.get(Option.DBTABLE)),
        "A write needs a plain table name in dbtable, and cannot use query.");
    TextRow found = find();
    if (found.find("oid").isEmpty() && !options.get(Option.OPERATION).needsRow()) {
      createMissing(found, mode);
    } else if (found.find("oid").isEmpty()) {
      // The write fails, and its error suggests the table that may be meant.
      send(options, new WriteMode.Append());
    } else if (overwrites && options.get(Option.OVERWRITE_SCHEMA)) {
      overwriteSchema();
    } else if (mode != SaveMode.Ignore) {
      Errors.refuse(
          mode == SaveMode.ErrorIfExists,
          "Table %s exists. Set the save mode to %s.",
          options.get(Option.DBTABLE),
          options.get(Option.OPERATION) == Operation.INSERT
              ? "append, overwrite or ignore"
              : "append");
      send(options, overwrites ? new WriteMode.Overwrite() : new WriteMode.Append());
    }
  }

  private TextRow find() {
    try (Session session = Sessions.of(options).open("catalog").firstContact()) {
      return session.rows(DdlSql.find(options.get(Option.DBTABLE))).get(0);
    }
  }

  private void createMissing(TextRow found, SaveMode mode) {
    Errors.refuse(
        found.flag("standby"),
        "Cannot write to %s, which is a standby. Give the primary's URL.",
        options.endpoint());
    List<String> path = SqlText.path(options.get(Option.DBTABLE));
    String schema =
        path.size() > 1
            ? path.get(path.size() - 2)
            : found
                .find("schema")
                .orElseThrow(
                    () ->
                        Errors.configuration(
                            "No schema of the search path exists. Give one in dbtable."));
    try {
      create(schema, path.get(path.size() - 1), mode == SaveMode.Overwrite);
    } catch (EachBatchException e) {
      if (e.kind() != EachBatchException.Kind.CHANGED
          || mode == SaveMode.Overwrite
          || find().find("oid").isEmpty()) {
        throw e;
      }
      // Another writer has created the table first, and nothing of this write was published.
      run(mode);
    }
  }

  /** Replaces the table, unless a read of it gives just the DataFrame's columns. */
  private void overwriteSchema() {
    Relation table = Relation.of(ResolvedTable.load(options));
    if (table.mappedColumns().size() == rows.schema().size()
        && table.mappedColumns().stream()
            .allMatch(
                column ->
                    Stream.of(rows.schema().fields())
                        .anyMatch(field -> isReadAs(table, column, field)))) {
      send(options, new WriteMode.Overwrite());
    } else {
      PartialOverwrites.refuse(options, true, table.target().table().kind() == Kind.PARTITIONED);
      List<String> path = SqlText.path(table.target().table().name());
      create(path.get(0), path.get(1), true);
    }
  }

  /**
   * A local time may be read as either of Spark's timestamps, and a wide numeric as any decimal of
   * 38 digits.
   */
  private static boolean isReadAs(Relation table, MappedColumn column, StructField field) {
    String open =
        column.column().type().scalar().is("timestamp", "time")
            ? "_ntz"
            : Relation.mappings(table.target()).needsDigits(column.column())
                ? "(?<=\\(38,)\\d+"
                : "";
    return column.name().equals(field.name())
        && column
            .mapping()
            .sparkType()
            .catalogString()
            .replaceAll(open, "")
            .equals(field.dataType().catalogString().replaceAll(open, ""));
  }

  private void create(String schema, String name, boolean replaces) {
    Sessions sessions = Sessions.of(options, spark.sparkContext().applicationId()).writable();
    try (NewTable table =
        new NewTable(sessions, schema, name, NewColumns.of(rows.schema(), options), replaces)) {
      send(
          options.with(Option.ATOMIC, "" + options.get(Option.ATOMIC)),
          new WriteMode.Create(table));
      try (Cancellation cancelled = Cancellation.of(spark.sparkContext(), "publish of " + table)) {
        table.publish(cancelled);
      }
    }
  }

  private void send(Options settled, WriteMode mode) {
    // As with JDBC, a single writer takes the DataFrame's partitions in their order.
    boolean inOrder = options.writers() == 1 && options.get(Option.OPERATION) == Operation.INSERT;
    DataFrameWriter<Row> writer =
        (inOrder ? rows.coalesce(1) : rows).write().format("eachbatch").mode(SaveMode.Append);
    SETTLED.set(new WriteOnlyTable(spark, settled, new StructType(), mode));
    try {
      writer.save();
    } finally {
      SETTLED.remove();
    }
  }
}
