package dev.eachbatch.internal.archive;

import dev.eachbatch.internal.backfill.Work;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.catalog.ColumnCheck;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;
import java.util.Set;
import org.apache.commons.collections4.ListUtils;
import org.slf4j.LoggerFactory;

/**
 * The statements of an archive. A version of a row is its leaf, that leaf's file, its ctid and its
 * xmin. Each DELETE returns the versions that it has removed, so that they can be looked up in the
 * file before the commit.
 *
 * @param sql the folder, as the ledger keeps it
 */
public record ArchiveSql(@Override String sql, long table, @Override List<String> checks)
    implements Work.InRounds {
  /** What a round reads of each row besides its values: 8, 6 and 4 bytes. */
  public static final List<String> VERSION = List.of(storage("tableoid"), "ctid", "xmin");

  private static final String VERSION_TEXT = "concat(tableoid, ctid, xmin)";

  /** Refuses a table of which a delete would remove more than the archive stores. */
  public static ArchiveSql of(Session session, ResolvedTable target, String folder) {
    Table table = target.table();
    Options options = target.options();
    Errors.refuse(
        !options.has(Option.WHERE) && !options.has(Option.INDEX_WHERE),
        "An archive deletes the rows that it stores, so it needs a where. To move every row, give where true.");
    Errors.refuse(
        options.has(Option.CUSTOM_SCHEMA),
        "An archive keeps each value exactly, so it takes no customSchema. Remove that option.");
    Errors.refuse(
        !table.stored() || !table.hasCtid() || !table.inHeap(),
        "An archive needs an ordinary table, and SELECT on the whole of it. %s is not one, or this role lacks that grant.",
        table.name());
    Errors.refuse(
        target.key().isEmpty(),
        "An archive needs a key, and %s has no index to walk. Add a primary key; or give a column that never changes as key, and run: %s;",
        table.name(),
        IndexSql.create(table, List.of("<that column>")));
    ArchiveSql sql =
        new ArchiveSql(
            Quote.text(folder),
            table.oid(),
            List.of(
                ColumnCheck.statement(
                    session,
                    table,
                    table.columns(),
                    true,
                    "a column was added, dropped or altered since the run began. Run it again")));
    TextRow state = session.rows(sql.state()).get(0);
    Errors.refuse(
        state.find("refusal").isPresent(),
        "Cannot archive %s: %s.",
        table.name(),
        state.find("refusal").orElse(""));
    if (state.flag("triggered")) {
      LoggerFactory.getLogger(ArchiveSql.class)
          .warn(
              "{} has a trigger on DELETE, which fires for each row that is archived. What it does to other tables is not archived.",
              table.name());
    }
    return sql;
  }

  @Override
  public String kind() {
    return "archive";
  }

  @Override
  public boolean deletes() {
    return true;
  }

  @Override
  public Set<String> assigned() {
    return Set.of();
  }

  @Override
  public List<String> statements(ChangeSql change, Range.Keys range) {
    return ListUtils.union(
        List.of(change.select(List.of(range), change.source().columns(), false)),
        change.delete(range));
  }

  /** Returns the key's texts, the storage and the version's text of each row that matches. */
  public String list(ChangeSql change, List<Range.Keys> ranges) {
    return change.select(
        ranges,
        ListUtils.union(
            change.keyTexts(),
            List.of(
                storage("tableoid") + " AS eachbatch_storage",
                VERSION_TEXT + " AS eachbatch_version")),
        false);
  }

  /** Deletes rows that {@link #list} has returned, unless they have changed since. */
  public List<String> deleteListed(ChangeSql change, Range.Keys range, List<TextRow> rows) {
    List<String> versions = rows.stream().map(row -> row.text("eachbatch_version")).toList();
    return delete(
        change.filtered(VERSION_TEXT + " = ANY (" + Quote.array(versions, "text") + ")"), range);
  }

  /**
   * Returns why the table cannot be archived, if it cannot; and how many of its rows this backend
   * has inserted and deleted. A foreign key is found by its trigger, for which there is an index.
   */
  public String state() {
    return CatalogSql.tree("'" + table + "'::oid")
        + """
        SELECT sum(pg_stat_get_xact_tuples_inserted(oid)) AS inserted, sum(pg_stat_get_xact_tuples_deleted(oid)) AS deleted,
          bool_or((SELECT true FROM pg_trigger WHERE tgrelid = tree.oid AND tgtype & 8 = 8 AND NOT tgisinternal LIMIT 1)) AS triggered,
          coalesce(
            min((SELECT format('the foreign key %%I of %%s would delete or change rows that are not archived. Make it NO ACTION, and archive those rows first', conname, conrelid::regclass)
              FROM pg_trigger JOIN pg_constraint k ON k.oid = tgconstraint
              WHERE tgrelid = tree.oid AND tgtype & 8 = 8 AND contype = 'f' AND confrelid = tgrelid AND confdeltype IN ('c', 'n', 'd') LIMIT 1)),
            (SELECT format('the rule %%I changes what a DELETE does', rulename) FROM pg_rewrite WHERE ev_class = '%1$d' AND ev_type = '4' LIMIT 1),
            (SELECT 'it has inheritance children, which may have more columns. Archive each child'
              FROM pg_class WHERE oid = '%1$d' AND relkind = 'r' AND (SELECT true FROM pg_inherits WHERE inhparent = '%1$d' LIMIT 1))) AS refusal
        FROM tree"""
            .formatted(table);
  }

  /** Deletes a range. Each statement returns, for each leaf, the versions that it has deleted. */
  static List<String> delete(ChangeSql change, Range.Keys range) {
    return change.delete(range).stream()
        .map(
            delete ->
                """
                WITH eachbatch_gone AS (%s RETURNING tableoid AS leaf, ctid AS place, xmin AS born)
                SELECT %s AS storage, encode(string_agg(tidsend(place), ''), 'base64') AS places,
                  encode(string_agg(xidsend(born), ''), 'base64') AS transactions
                FROM eachbatch_gone GROUP BY leaf"""
                    .formatted(delete, storage("leaf")))
        .toList();
  }

  private static String storage(String leaf) {
    return "%1$s::int8 << 32 | pg_relation_filenode(%1$s)::int8".formatted(leaf);
  }
}
