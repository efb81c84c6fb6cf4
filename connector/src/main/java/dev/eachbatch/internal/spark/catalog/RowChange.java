package dev.eachbatch.internal.spark.catalog;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.read.spark.scan.ChangeColumns;
import dev.eachbatch.internal.spark.compat.Clauses;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.DeltaWriteBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.SupportsDelta;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import picocli.CommandLine.Command;

/**
 * An UPDATE, a MERGE or a DELETE, as Spark asks for it: a scan, and a write of what has changed.
 */
final class RowChange implements SupportsDelta {
  private final SparkSession spark;
  private final CatalogTable table;
  private final Command command;

  /** A metadata column that only an UPDATE, a MERGE or a DELETE can read. */
  record Hidden(String name, DataType dataType, boolean isNullable) implements MetadataColumn {
    @Override
    public String comment() {
      return "for UPDATE, MERGE and DELETE";
    }
  }

  RowChange(SparkSession spark, CatalogTable table, Command command) {
    this.spark = spark;
    this.table = table;
    this.command = command;
    Table target = table.described().table();
    Errors.refuse(
        !target.stored(),
        "%s is not a table of this database, so %s cannot find its rows. Name the table behind it, or INSERT INTO it with operation=update, upsert or delete.",
        target.name(),
        command);
  }

  @Override
  public Command command() {
    return command;
  }

  @Override
  public NamedReference[] rowId() {
    return new NamedReference[] {Relation.reference(ChangeColumns.VERSION)};
  }

  @Override
  public NamedReference[] requiredMetadataAttributes() {
    return command == Command.MERGE
        ? new NamedReference[] {Relation.reference(ChangeColumns.OLD)}
        : new NamedReference[0];
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    return table
        .newScanBuilder(options)
        .forChange(new ChangeColumns(table.loaded(), Clauses.of(spark, this)));
  }

  @Override
  public DeltaWriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return table.change(info, Clauses.of(spark, this));
  }
}
