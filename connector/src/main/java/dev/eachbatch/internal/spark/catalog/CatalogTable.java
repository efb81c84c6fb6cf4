package dev.eachbatch.internal.spark.catalog;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.catalog.Listing;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.read.spark.pushdown.Bounds;
import dev.eachbatch.internal.read.spark.pushdown.Filters;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.read.spark.scan.ChangeColumns;
import dev.eachbatch.internal.spark.compat.Callers;
import dev.eachbatch.internal.spark.compat.Cancellation;
import dev.eachbatch.internal.spark.compat.Clauses;
import dev.eachbatch.internal.spark.compat.DefaultCells;
import dev.eachbatch.internal.spark.table.EachBatchTable;
import dev.eachbatch.internal.write.dml.RangeDelete;
import dev.eachbatch.internal.write.spark.ChangeWrite;
import java.util.EnumSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.ColumnDefaultValue;
import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.connector.catalog.SupportsDeleteV2;
import org.apache.spark.sql.connector.catalog.SupportsMetadataColumns;
import org.apache.spark.sql.connector.catalog.SupportsRowLevelOperations;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.RowLevelOperationBuilder;
import org.apache.spark.sql.connector.write.RowLevelOperationInfo;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.DataTypes;

/** A table of the catalog, whose rows SQL can update, merge and delete too. */
final class CatalogTable extends EachBatchTable
    implements SupportsDeleteV2, SupportsRowLevelOperations, SupportsMetadataColumns {
  private final SparkSession spark;
  private final CatalogConnection database;
  private final boolean written;

  /** The table is {@code written} if Spark has loaded it as the target of a statement. */
  CatalogTable(
      SparkSession spark,
      CatalogConnection database,
      ResolvedTable target,
      Listing.ListedTable listed,
      boolean written) {
    super(spark, target, Optional.of(listed));
    this.spark = spark;
    this.database = database;
    this.written = written;
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    Optional<Clauses> merge = Clauses.ofAppend(spark);
    if (merge.isPresent()) {
      return change(info, merge);
    } else if (options(info.options()).get(Option.TRUNCATE)) {
      database.requireDdl();
    }
    return super.newWriteBuilder(info);
  }

  /** Gives each column of a statement's target the default {@link DefaultCells#MARKER}. */
  @Override
  public Column[] columns() {
    ColumnDefaultValue marker =
        new ColumnDefaultValue(DefaultCells.MARKER, Expressions.literal(null));
    Column[] columns = super.columns().clone();
    for (int i = 0; written && i < columns.length; i++) {
      Column own = columns[i];
      columns[i] =
          Column.create(
              own.name(),
              own.dataType(),
              own.nullable(),
              own.comment(),
              marker,
              own.metadataInJSON());
    }
    return columns;
  }

  /**
   * Spark leaves an UPDATE or a MERGE unresolved if its table accepts any schema, so it is not told
   * then.
   */
  @Override
  public Set<TableCapability> capabilities() {
    Set<TableCapability> all = EnumSet.copyOf(super.capabilities());
    if (Callers.resolvesAssignments()) {
      all.remove(TableCapability.ACCEPT_ANY_SCHEMA);
    }
    return all;
  }

  @Override
  public MetadataColumn[] metadataColumns() {
    return new MetadataColumn[] {
      new RowChange.Hidden(ChangeColumns.VERSION, DataTypes.StringType, false),
      new RowChange.Hidden(ChangeColumns.OLD, loaded().schema(), true)
    };
  }

  @Override
  public RowLevelOperationBuilder newRowLevelOperationBuilder(RowLevelOperationInfo info) {
    return () -> new RowChange(spark, this, info.command());
  }

  ChangeWrite change(LogicalWriteInfo info, Optional<Clauses> clauses) {
    return new ChangeWrite(spark, options(info.options()), loaded().schema(), clauses);
  }

  @Override
  public boolean canDeleteWhere(Predicate[] predicates) {
    // Spark has no other way to run a DELETE that has no WHERE.
    boolean all =
        Stream.of(predicates).allMatch(predicate -> predicate.name().equals("ALWAYS_TRUE"));
    return all
        ? RangeDelete.servesAtOnce(described())
        : RangeDelete.serves(described()) && condition(loaded(), predicates).isPresent();
  }

  @Override
  public void deleteWhere(Predicate[] predicates) {
    Relation now = reloaded();
    String condition =
        condition(now, predicates)
            .orElseThrow(
                () ->
                    Errors.changed(
                        "A column of %s was dropped or has changed its type. Run the DELETE again.",
                        name()));
    try (Cancellation cancelled =
            Cancellation.ofGroup(spark.sparkContext(), "delete from " + name());
        Session session =
            Sessions.of(now.target().options(), spark.sparkContext().applicationId())
                .writable()
                .open("delete", cancelled)) {
      RangeDelete.run(
          session, now.target(), condition, new Bounds(now).common(List.of(predicates)));
    }
  }

  @Override
  public boolean truncateTable() {
    new Ddl(database)
        .run(
            "truncate " + described().table().name(),
            List.of("TRUNCATE " + described().table().name()));
    return true;
  }

  private static Optional<String> condition(Relation relation, Predicate[] predicates) {
    List<Optional<String>> parts =
        Stream.of(predicates)
            .filter(predicate -> !predicate.name().equals("ALWAYS_TRUE"))
            .map(new Filters(relation)::sql)
            .toList();
    List<String> known = parts.stream().flatMap(Optional::stream).toList();
    return known.size() < parts.size() ? Optional.empty() : Optional.of(Conditions.all(known));
  }
}
