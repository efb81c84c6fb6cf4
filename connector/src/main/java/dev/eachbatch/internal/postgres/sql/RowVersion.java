package dev.eachbatch.internal.postgres.sql;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.PgType;
import java.util.List;

/**
 * Names one version of one row, in a table that need not have a key: its leaf, that leaf's file,
 * its place there, and the transaction that wrote it. A rewrite, which moves rows, makes a new
 * file.
 */
public final class RowVersion {
  public static final String SELECT =
      "concat_ws(' ', tableoid, pg_relation_filenode(tableoid), ctid, xmin)";

  /** The system columns that {@link #SELECT} refers to. */
  public static final List<Column> COLUMNS =
      List.of(column("tableoid", "oid", 26), column("ctid", "tid", 27), column("xmin", "xid", 28));

  /** The column that carries a row's version in Spark and in a staging table. */
  public static final Column COLUMN = column("_eachbatch_row", "text", 25);

  private RowVersion() {}

  /** Returns ctid as a key column. */
  public static KeyColumn place() {
    KeyColumn ctid = COLUMNS.get(1).plain();
    return new KeyColumn(
        ctid.name(), ctid.sql(), false, ctid.type(), ctid.ordering(), false, false, false);
  }

  public static String leaf(String version) {
    return "split_part(%s, ' ', 1)::oid".formatted(version);
  }

  /**
   * A condition that the row of {@code target} is that version. A row that the statement has had to
   * wait for is a newer version.
   */
  public static String isTarget(String version) {
    return "target.tableoid = %2$s AND pg_relation_filenode(%2$s) = split_part(%1$s, ' ', 2)::oid AND target.ctid = split_part(%1$s, ' ', 3)::tid AND target.xmin = split_part(%1$s, ' ', 4)::xid"
        .formatted(version, leaf(version));
  }

  private static Column column(String name, String type, int oid) {
    return new Column(name, name, PgType.builtIn(type), oid, -1);
  }
}
