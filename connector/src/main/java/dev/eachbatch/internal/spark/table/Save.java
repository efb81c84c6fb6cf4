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
import dev.eachbatch.internal.write.NewTable;
import dev.eachbatch.internal.write.TargetSql;
import dev.eachbatch.internal.write.spark.PartialOverwrites;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * {@code write.save()} in each of its modes. Spark gives a V2 source only two of them, and no way
 * to create a table. So this takes the call as a V1 source, and sends the rows by V2.
 */
public final class Save {
  private final Dataset<Row> rows;
  private final Map<String, String> given;
  private final SparkSession spark;
  private final Options options;

  /** A table that cannot be written to, which makes Spark go the V1 way. */
  public static Table detour() {
    return new Table() {
      @Override
      public String name() {
        return "eachbatch";
      }

      @Override
      @SuppressWarnings("deprecation") // Spark 3.5 requires it.
      public StructType schema() {
        return new StructType();
      }

      @Override
      public Set<TableCapability> capabilities() {
        return Set.of();
      }
    };
  }

  public Save(Dataset<Row> rows, Map<String, String> given) {
    this.rows = rows;
    this.given = given;
    this.spark = rows.sparkSession();
    this.options = SessionDefaults.options(spark, given);
  }

  public void run(SaveMode mode) {
    boolean overwrites = mode == SaveMode.Overwrite;
    Errors.refuse(
        options.has(Option.QUERY) || !Catalog.isName(options.get(Option.DBTABLE)),
        "A write needs a plain table name in dbtable, and cannot use query.");
    String name = options.get(Option.DBTABLE);
    TextRow found = find(name);
    if (found.find("oid").isPresent()) {
      Errors.refuse(
          mode == SaveMode.ErrorIfExists,
          "Table %s exists. Set the save mode to append, overwrite or ignore.",
          name);
      if (overwrites && options.get(Option.OVERWRITE_SCHEMA)) {
        overwriteSchema();
      } else if (mode != SaveMode.Ignore) {
        send(Map.of(), overwrites ? SaveMode.Overwrite : SaveMode.Append);
      }
    } else if (options.get(Option.OPERATION).needsRow()) {
      // It fails, and suggests a name.
      send(Map.of(), SaveMode.Append);
    } else {
      Errors.refuse(
          found.flag("standby"),
          "Cannot write to %s, which is a standby. Give the primary's URL.",
          options.endpoint());
      List<String> path = SqlText.path(name);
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
        create(schema, path.get(path.size() - 1), overwrites);
      } catch (EachBatchException e) {
        if (e.kind() != EachBatchException.Kind.CHANGED
            || overwrites
            || find(name).find("oid").isEmpty()) {
          throw e;
        }
        // Another writer has created it first, and nothing of this one was written.
        run(mode);
      }
    }
  }

  private TextRow find(String name) {
    try (Session session = Sessions.of(options).open("catalog").firstContact()) {
      return session.rows(TargetSql.find(name)).get(0);
    }
  }

  /** It is kept if it is read with just the DataFrame's columns. */
  private void overwriteSchema() {
    Relation table = Relation.of(ResolvedTable.load(options));
    if (table.mappedColumns().size() == rows.schema().size()
        && table.mappedColumns().stream()
            .allMatch(
                column ->
                    Stream.of(rows.schema().fields())
                        .anyMatch(field -> isReadAs(table, column, field)))) {
      send(Map.of(), SaveMode.Overwrite);
    } else {
      PartialOverwrites.refuse(options, true, table.target().table().kind() == Kind.PARTITIONED);
      List<String> path = SqlText.path(table.target().table().name());
      create(path.get(0), path.get(1), true);
    }
  }

  /**
   * A local time may be read as either timestamp, and a wide numeric as any decimal of 38 digits.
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

  private void create(String schema, String name, boolean overwrites) {
    Sessions sessions = Sessions.of(options, spark.sparkContext().applicationId()).writable();
    try (NewTable table =
        new NewTable(sessions, schema, name, NewColumns.of(rows.schema(), options))) {
      // An overwrite is staged here too, so that a task can be tried again.
      send(
          Map.of(
              "dbtable", table.staged(), "atomic", "" + (overwrites || options.get(Option.ATOMIC))),
          SaveMode.Append);
      try (Cancellation cancelled = Cancellation.of(spark.sparkContext(), "publish of " + table)) {
        table.publish(cancelled, overwrites);
      }
    }
  }

  private void send(Map<String, String> others, SaveMode mode) {
    Map<String, String> all = new HashMap<>(given);
    all.keySet().removeIf(name -> others.containsKey(name.strip().toLowerCase(Locale.ROOT)));
    // As with JDBC, one writer takes the partitions in their order.
    boolean inOrder = options.writers() == 1 && options.get(Option.OPERATION) == Operation.INSERT;
    (inOrder ? rows.coalesce(1) : rows)
        .write()
        .format("eachbatch")
        .options(all)
        .options(others)
        .mode(mode)
        .save();
  }
}
