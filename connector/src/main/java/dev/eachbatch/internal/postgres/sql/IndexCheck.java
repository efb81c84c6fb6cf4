package dev.eachbatch.internal.postgres.sql;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.io.Serializable;
import java.util.List;

/**
 * Fails a batch whose index has been dropped, since PostgreSQL would then scan the whole table for
 * each batch. Any equivalent index passes, so an index may be rebuilt or replaced during a job.
 *
 * @param table the name of a plain table, which is checked by name; else ""
 * @param leaves the oids to check for any other kind of table
 * @param anywhere whether indexWhere lets a partial index serve, or the later columns of an index
 */
public record IndexCheck(String table, List<Long> leaves, boolean anywhere)
    implements Serializable {
  public static IndexCheck of(Table table, Options options) {
    return new IndexCheck(
            table.kind() == Table.Kind.PLAIN ? table.name() : "",
            List.of(),
            options.has(Option.INDEX_WHERE))
        .on(table.leaves());
  }

  /** Returns a check of only these leaves. An empty leaf needs no index. */
  public IndexCheck on(List<Leaf> some) {
    return new IndexCheck(
        table, some.stream().filter(leaf -> leaf.pages() > 0).map(Leaf::oid).toList(), anywhere);
  }

  public List<String> statements(Key key) {
    return statements(key.indexColumns().toList());
  }

  /**
   * Returns the check's statement. Under a snapshot pg_index shows the past, so
   * pg_relation_filenode tells whether an index still exists.
   */
  public List<String> statements(List<KeyColumn> columns) {
    if (columns.isEmpty() || (table.isEmpty() && leaves.isEmpty())) {
      return List.of();
    }
    String names =
        Quote.array(
            columns.stream().map(column -> column.expression() ? "" : column.name()).toList(),
            "name");
    String message =
        "the index on (%s) has been dropped, so each batch would scan the table. Create it again, or load the table again"
            .formatted(columns.stream().map(KeyColumn::name).collect(joining(", ")));
    return List.of(
        """
        SELECT %1$s FROM unnest(%2$s) t (oid) WHERE pg_relation_filenode(t.oid) IS NOT NULL AND NOT EXISTS (
          SELECT FROM pg_index i, LATERAL (SELECT ARRAY(
            SELECT coalesce((SELECT attname FROM pg_attribute WHERE attrelid = t.oid AND attnum = n), '')
            FROM unnest(i.indkey[0:i.indnkeyatts - 1]) n) AS names) k
          WHERE i.indrelid = t.oid AND i.indisvalid AND pg_relation_filenode(i.indexrelid) IS NOT NULL AND %3$s)"""
            .formatted(
                RaiseSql.error(Kind.CHANGED, Quote.text(message)),
                table.isEmpty()
                    ? Quote.array(leaves, "oid")
                    : "ARRAY[" + Quote.text(table) + "::regclass::oid]",
                anywhere
                    ? "(names @> %1$s OR i.indisunique AND names <@ %1$s)".formatted(names)
                    : "i.indpred IS NULL AND (names[1:%2$d] @> %1$s OR i.indisunique AND names <@ %1$s)"
                        .formatted(names, columns.size())));
  }
}
