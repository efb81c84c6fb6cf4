package dev.eachbatch.internal.spark.catalog;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.connection.PendingCommit;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.spark.table.NewColumns;
import dev.eachbatch.internal.spark.table.SessionDefaults;
import dev.eachbatch.internal.write.staging.DdlSql;
import dev.eachbatch.internal.write.staging.NewTable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.NamespaceChange;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.types.StructType;

/**
 * Runs the catalog's DDL. Each statement of Spark's is one transaction, which gives way when it
 * meets a lock.
 */
public record Ddl(CatalogConnection database) {
  /** Spark gives these properties to every table. */
  private static final Pattern FROM_SPARK =
      Pattern.compile("owner|provider|option\\..*|table_type");

  public Ddl {
    database.requireDdl();
  }

  /** Begins a table that appears, or takes the place of another, when it is committed. */
  public StagedTable stage(
      String schema,
      String name,
      StructType columns,
      Transform[] partitions,
      Map<String, String> properties,
      boolean replaces) {
    Errors.refuse(
        partitions.length > 0,
        "Catalog %s creates no partitioned or clustered table. Do that in PostgreSQL.",
        database.name());
    Errors.refuse(
        name.getBytes(UTF_8).length > 63,
        "The name \"%s\" is longer than PostgreSQL's 63 bytes.",
        name);
    Map<String, String> given = new HashMap<>();
    properties.forEach(
        (property, value) -> {
          boolean known = property.matches("(?i)primaryKey|comment");
          Errors.refuse(
              !known && !FROM_SPARK.matcher(property).matches(),
              "A table of PostgreSQL has no property \"%s\". There are primaryKey and comment.",
              property);
          if (known) {
            given.put(
                property.equalsIgnoreCase("comment") ? Option.TABLE_COMMENT.name() : property,
                value);
          }
        });
    SparkSession spark = SparkSession.active();
    Options options =
        SessionDefaults.options(spark, database.with(given)).with(Option.ATOMIC, "true");
    NewTable table =
        new NewTable(
            Sessions.of(options, spark.sparkContext().applicationId()).writable(),
            schema,
            name,
            NewColumns.of(columns, options),
            replaces);
    return new StagedCreation(spark, options, table, columns);
  }

  public void alter(String table, TableChange... changes) {
    run("alter " + table, Stream.of(changes).flatMap(change -> statements(table, change)).toList());
  }

  public void rename(String table, String schema, String name) {
    List<String> old = SqlText.path(table);
    List<String> statements = new ArrayList<>();
    if (!name.equals(old.get(1))) {
      statements.add(DdlSql.rename(table, name));
    }
    if (!schema.equals(old.get(0))) {
      statements.add(DdlSql.move(Quote.name(old.get(0)) + "." + Quote.name(name), schema));
    }
    run("rename " + table, statements);
  }

  public void drop(String table) {
    run("drop " + table, List.of("DROP TABLE " + table));
  }

  public void createSchema(String name, Map<String, String> properties) {
    Errors.refuse(
        !Set.of("comment", "owner").containsAll(properties.keySet()),
        "A schema of PostgreSQL has no property but its comment.");
    run(
        "create the schema " + name,
        List.of(
            "CREATE SCHEMA " + Quote.name(name),
            DdlSql.comment(
                "SCHEMA " + Quote.name(name), Optional.ofNullable(properties.get("comment")))));
  }

  public void alterSchema(String name, NamespaceChange... changes) {
    List<String> statements = new ArrayList<>();
    for (NamespaceChange change : changes) {
      if (!(change instanceof NamespaceChange.SetProperty set
          && set.property().equals("comment"))) {
        throw Errors.configuration("A schema of PostgreSQL has no property but its comment.");
      }
      statements.add(DdlSql.comment("SCHEMA " + Quote.name(name), Optional.of(set.value())));
    }
    run("alter the schema " + name, statements);
  }

  public void dropSchema(String name, boolean cascade) {
    run(
        "drop the schema " + name,
        List.of("DROP SCHEMA " + Quote.name(name) + (cascade ? " CASCADE" : "")));
  }

  /** Runs statements in one transaction. The subject completes "Cannot .." in an error. */
  void run(String subject, List<String> statements) {
    try (Session session = database.connect()) {
      PendingCommit.once(
          session,
          session.basic(),
          transaction -> transaction.first(statements),
          Optional::empty,
          "the statement to " + subject,
          failure -> failure.during("Cannot " + subject));
    }
  }

  private Stream<String> statements(String table, TableChange change) {
    if (change instanceof TableChange.SetProperty set && set.property().equals("comment")) {
      return Stream.of(DdlSql.comment("TABLE " + table, Optional.of(set.value())));
    } else if (change instanceof TableChange.ColumnChange own && own.fieldNames().length == 1) {
      String column = own.fieldNames()[0];
      String object = "COLUMN " + table + "." + Quote.name(column);
      if (change instanceof TableChange.AddColumn add
          && add.position() == null
          && add.defaultValue() == null) {
        DdlSql.NewColumn added =
            new DdlSql.NewColumn(
                column,
                NewColumns.type(column, add.dataType()),
                add.isNullable(),
                Optional.empty());
        return Stream.of(
            DdlSql.addColumn(table, added),
            DdlSql.comment(object, Optional.ofNullable(add.comment())));
      } else if (change instanceof TableChange.DeleteColumn) {
        return Stream.of(DdlSql.dropColumn(table, column));
      } else if (change instanceof TableChange.RenameColumn rename) {
        return Stream.of(DdlSql.renameColumn(table, column, rename.newName()));
      } else if (change instanceof TableChange.UpdateColumnComment comment) {
        return Stream.of(DdlSql.comment(object, Optional.of(comment.newComment())));
      }
    }
    throw Errors.configuration(
        "Catalog %s adds columns at the end and without a default, drops and renames them, and sets comments. Make other changes to %s in PostgreSQL.",
        database.name(), table);
  }
}
