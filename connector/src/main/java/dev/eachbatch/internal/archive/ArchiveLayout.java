package dev.eachbatch.internal.archive;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Table;
import java.io.Serializable;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.UUID;
import org.apache.commons.collections4.ListUtils;

/**
 * What an archive's folder says of itself. Columns are only ever added. The JSON names are a stored
 * format.
 *
 * @param id identifies the folder in the ledger, wherever it is moved
 * @param oid the table's, by which it is known after a rename
 */
public record ArchiveLayout(
    int version, String id, DatabaseId source, String table, long oid, List<Stored> columns)
    implements Serializable {
  public static final int VERSION = 1;

  /** What a column of the files holds of the table's column. */
  public enum Form {
    /** Its values in their usual type, and NULL for those that {@link #MISFITS} has. */
    VALUE,
    /** PostgreSQL's text for all its values. */
    TEXT,
    /** PostgreSQL's text for the values that {@link #VALUE} cannot hold. */
    MISFITS
  }

  /** A column of the files, with its Spark type, and the table's column that it comes from. */
  public record Stored(String name, String type, String column, Form form)
      implements Serializable {}

  public static ArchiveLayout of(DatabaseId source, Table table) {
    return new ArchiveLayout(
        VERSION, UUID.randomUUID().toString(), source, table.name(), table.oid(), List.of());
  }

  /** Reads the text of a file, which {@code file} names in an error. */
  public static ArchiveLayout read(String text, String file) {
    Errors.refuse(
        Json.version(text) > VERSION,
        "%s has format version %d, and this eachbatch reads versions up to %d. Upgrade eachbatch.",
        file,
        Json.version(text),
        VERSION);
    return Json.readWhole(text, ArchiveLayout.class)
        .filter(layout -> layout.version == VERSION)
        .orElseThrow(
            () -> Errors.data("%s is damaged. Restore it, or archive into a new folder.", file));
  }

  public boolean isOf(DatabaseId database, Table other) {
    return source.sameAs(database) && (table.equals(other.name()) || oid == other.oid());
  }

  public boolean has(String column, Form form) {
    return columns.stream().anyMatch(stored -> stored.column.equals(column) && stored.form == form);
  }

  public boolean has(String column) {
    return has(column, Form.VALUE) || has(column, Form.TEXT);
  }

  /**
   * Adds a column unless it is there. Spark ignores letter case, so its name is numbered if another
   * differs only in that.
   */
  public ArchiveLayout with(String column, Form form, String type) {
    if (form == Form.MISFITS ? has(column, form) : has(column)) {
      return this;
    }
    Set<String> taken = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);
    columns.forEach(stored -> taken.add(stored.name));
    String wanted = form == Form.MISFITS ? column + "_text" : column;
    String name = wanted;
    for (int number = 2; taken.contains(name); number++) {
      name = wanted + "_" + number;
    }
    return new ArchiveLayout(
        version,
        id,
        source,
        table,
        oid,
        ListUtils.union(columns, List.of(new Stored(name, type, column, form))));
  }
}
