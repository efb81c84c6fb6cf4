package dev.eachbatch.internal.backfill.compute;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.backfill.Definition;
import dev.eachbatch.internal.backfill.Work;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.catalog.ColumnCheck;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.RaiseSql;
import java.io.Serializable;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/**
 * The statements of a computed backfill. A row's version is a hash of its {@code select} and {@code
 * into} columns. A batch locks its rows and reads their versions, and then sets those that are as
 * they were read. A batch in which no row has been written since needs no such lock.
 *
 * @param version the SQL of the version
 * @param triggered whether a trigger may assign more columns
 * @param ruled whether the table has a rule, which cannot run inside WITH
 * @param plain whether ctid and xmin identify a version of a row, as they do in a table of one file
 */
public record ComputeSql(
    @Override String sql,
    List<Target> into,
    String version,
    @Override List<String> checks,
    boolean triggered,
    boolean ruled,
    boolean plain)
    implements Work.InRounds {
  private static final String FILE = "pg_relation_filenode(tableoid)::int8";

  /**
   * A column that is set.
   *
   * @param keepsZeros whether it is a numeric with no scale, whose stored zeros Spark cannot see
   */
  public record Target(String name, PgType type, boolean keepsZeros) implements Serializable {}

  public static ComputeSql of(
      Session session, Table table, List<Column> select, List<Column> into) {
    List<Column> both = Stream.concat(select.stream(), into.stream()).distinct().toList();
    return new ComputeSql(
        "select (%s) into (%s)".formatted(names(select), names(into)),
        into.stream()
            .map(
                column ->
                    new Target(
                        column.name(),
                        column.type(),
                        column.type().is("numeric") && column.typmod() < 0))
            .toList(),
        "hashtextextended(ROW(%s)::text COLLATE pg_catalog.\"C\", 0)"
            .formatted(
                both.stream().map(column -> Quote.name(column.name())).collect(joining(", "))),
        List.of(
            ColumnCheck.statement(
                session,
                table,
                both,
                false,
                "a column of select or into was dropped, renamed or given another type. Run it again")),
        Definition.altersUpdates(session, table),
        session
            .rows("SELECT relhasrules FROM pg_class WHERE oid = '%d'".formatted(table.oid()))
            .stream()
            .anyMatch(row -> row.flag("relhasrules")),
        table.kind() == Table.Kind.PLAIN && table.hasCtid() && table.inHeap());
  }

  @Override
  public String kind() {
    return "compute";
  }

  /** The driver runs all the batches, so they are fewer. */
  @Override
  public Duration batchTime() {
    return Duration.ofMillis(150);
  }

  @Override
  public Set<String> assigned() {
    return into.stream().map(Target::name).collect(toSet());
  }

  @Override
  public List<String> statements(ChangeSql change, Range.Keys range) {
    return List.of(
        lock(change, List.of(range), "false"),
        update(change, into.stream().map(Target::type).toList(), findsByPlace(), "'{}'"));
  }

  /** Whether a locked row can be found by its ctid, which is quicker than by its key. */
  public boolean findsByPlace() {
    return plain && !triggered;
  }

  /** Whether {@link #updateUntouched} can be used. */
  public boolean setsUntouched() {
    return findsByPlace() && !ruled;
  }

  /** Returns the outputs that say where a row is: the table's file, and the ctid. */
  public List<String> place() {
    return plain ? List.of(FILE, "ctid") : List.of("0::int8", "''::bytea");
  }

  /**
   * Sets the rows of a range by the ctids that they were read with, and takes no lock first. It
   * sets none unless the range has just so many {@code rows} that match, and all are {@code
   * unchanged}: passing over one and locking it later could deadlock. It selects NULL if it has set
   * them all, and else the hexadecimal ctids of those that it has set, as {@code places}.
   */
  public String updateUntouched(
      ChangeSql change,
      Range.Keys range,
      List<PgType> sent,
      int rows,
      long file,
      String unchanged) {
    String matching =
        change.select(List.of(range), List.of(unchanged + " AS eachbatch_same"), false);
    // In a rewritten table or a new inheritance child, an old row may have the ctid of another.
    String untouched =
        "(SELECT count(*) = %d AND bool_and(eachbatch_same) FROM (%s) matching) AND %s"
            .formatted(
                rows,
                matching,
                Conditions.opaque(List.of(FILE + " = " + file, unchanged, change.covers(range))));
    return "WITH eachbatch_set AS (%s AND %s RETURNING eachbatch_place) SELECT CASE WHEN count(*) <> %d THEN array_to_string(ARRAY(SELECT encode(tidsend(eachbatch_place), 'hex') FROM eachbatch_set), ' ') END AS places FROM eachbatch_set"
        .formatted(
            update(change, sent, true, "?"), SqlText.withDoubleQuestionMarks(untouched), rows);
  }

  /**
   * Locks the rows that match, and returns the key's texts, the version and the ctid of each. The
   * version may be NULL for a row that is known to be {@code unchanged}.
   */
  public String lock(ChangeSql change, List<Range.Keys> ranges, String unchanged) {
    List<String> more =
        plain
            ? List.of("CASE WHEN %s THEN NULL ELSE %s END".formatted(unchanged, version), "ctid")
            : List.of(version);
    return change.select(ranges, ListUtils.union(change.keyTexts(), more), true);
  }

  /**
   * Sets rows that are locked. It takes an array for each column of the key, or one of ctids; and
   * then one for each column of {@code into}.
   *
   * @param sent the type that each column's values are sent as
   * @param array the SQL of each array
   */
  public String update(ChangeSql change, List<PgType> sent, boolean byPlace, String array) {
    List<KeyColumn> key = byPlace ? List.of() : change.key().columns();
    List<String> given = new ArrayList<>();
    List<String> found = new ArrayList<>(change.source().within());
    List<String> kept = new ArrayList<>();
    if (byPlace) {
      given.add("unnest(%s::tid[]) AS eachbatch_place".formatted(array));
      found.add("ctid = eachbatch_place");
    }
    for (int i = 0; i < key.size(); i++) {
      KeyColumn column = key.get(i);
      String name = "eachbatch_k" + i;
      given.add(Quote.unnest(array, column.type()) + " AS " + name);
      kept.add("%s IS NOT DISTINCT FROM %s".formatted(column.sql(), name));
      change.identity().stream()
          .filter(part -> part.sql().equals(column.sql()))
          .forEach(part -> found.add(KeySql.compare(part, Op.EQ, name)));
    }
    List<String> assignments = new ArrayList<>();
    for (int i = 0; i < into.size(); i++) {
      Target column = into.get(i);
      String name = "eachbatch_c" + i;
      given.add(
          "%s::%s AS %s".formatted(Quote.unnest(array, sent.get(i)), column.type.sql(), name));
      assignments.add(
          (column.keepsZeros ? "%1$s = CASE WHEN %1$s = %2$s THEN %1$s ELSE %2$s END" : "%s = %s")
              .formatted(Quote.name(column.name), name));
    }
    String update =
        "UPDATE %s AS %s SET %s FROM (SELECT %s OFFSET 0) eachbatch_rows%s"
            .formatted(
                change.source().table(),
                change.source().alias(),
                String.join(", ", assignments),
                String.join(", ", given),
                Conditions.where(found));
    return triggered ? update + change.failingUnless(Conditions.all(kept)) : update;
  }

  /**
   * Returns the statements that fail if the table has got an inheritance child, whose rows may have
   * the keys and the ctids of its own. No lock of a batch keeps one out.
   */
  public List<String> noChildCheck(ChangeSql change) {
    String table = change.source().table();
    return plain && !table.startsWith(Table.ONLY)
        ? List.of(
            RaiseSql.when(
                "EXISTS (SELECT FROM pg_inherits WHERE inhparent = %s::regclass)"
                    .formatted(Quote.text(table)),
                EachBatchException.Kind.CHANGED,
                "another table has come to inherit from it, so its key is no longer unique. Undo that with NO INHERIT"))
        : List.of();
  }

  private static String names(List<Column> columns) {
    return columns.stream().map(column -> IndexSql.column(column.name())).collect(joining(", "));
  }
}
