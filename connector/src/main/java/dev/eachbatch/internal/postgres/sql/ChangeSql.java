package dev.eachbatch.internal.postgres.sql;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.options.SqlText;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/**
 * The statements that change one batch of a backfill.
 *
 * <p>A filter is in the same WHERE as the range, so PostgreSQL checks it again on a row that
 * another transaction has changed meanwhile. It is inside a CASE, so that it draws in no index of
 * its own.
 *
 * @param identity columns that are unique and NOT NULL; none, if the table has no such
 * @param locksFirst whether rows that are changed through a join must be locked by an earlier
 *     statement
 */
public record ChangeSql(Source source, Key key, List<KeyColumn> identity, boolean locksFirst)
    implements Serializable {
  /** Returns a transaction id before which each transaction has ended, and the server's life. */
  public static final String HORIZON =
      "SELECT pg_snapshot_xmin(pg_current_snapshot())::xid, " + TransactionSql.LIFE;

  private static final String PLACE = "concat(tableoid, ctid)";

  /**
   * Makes the statements for a key that a filter has narrowed, so that a range's open ends do not
   * reach beyond the filter.
   */
  public static ChangeSql narrowed(
      Source source, Key key, List<KeyColumn> identity, boolean locksFirst) {
    return new ChangeSql(source.answered(KeySql.terms(key.narrowing())), key, identity, locksFirst);
  }

  /**
   * A condition that a row was last written before a {@link #HORIZON}, so that any later read has
   * seen this version. It is false after a restart or a failover, which may bring an older version
   * back.
   */
  public static String olderThan(String transaction, String life) {
    return "age(xmin) > age(%s::xid) AND %s = %s"
        .formatted(Quote.text(transaction), TransactionSql.LIFE, Quote.text(life));
  }

  public ChangeSql in(Optional<Branch> branch) {
    return new ChangeSql(branch.map(source::in).orElse(source), key, identity, locksFirst);
  }

  /** Returns the statements for only the rows that also meet a condition. */
  public ChangeSql filtered(String condition) {
    return new ChangeSql(source.filtered(condition), key, identity, locksFirst);
  }

  /** Returns the statements for all the rows that the walk meets, whatever the filters say. */
  public ChangeSql unfiltered() {
    return new ChangeSql(source.walked(), key, identity, locksFirst);
  }

  /** Returns the statements for the rows that the walk meets and the filters drop. */
  public ChangeSql unwanted() {
    return unfiltered().filtered("NOT " + Conditions.opaque(source.filters()));
  }

  /** Returns an expression for the text of each key column, as a boundary has it. */
  public List<String> keyTexts() {
    return key.columns().stream()
        .map(
            column ->
                column.nullable()
                    ? "CASE WHEN %s THEN concat(%s) END"
                        .formatted(KeySql.nullTest(column, false), column.sql())
                    : "concat(" + column.sql() + ")")
        .toList();
  }

  /** Returns the condition that a change of the range would touch a row. */
  public String covers(Range.Keys range) {
    return Conditions.all(
        ListUtils.union(List.of(KeySql.range(key.columns(), range)), conditions()));
  }

  /** Selects the outputs of each row that a change of these ranges would touch. */
  public String select(List<Range.Keys> ranges, List<String> outputs, boolean lock) {
    WalkSql walk = new WalkSql(source, key);
    String list = String.join(", ", outputs);
    List<String> scans =
        ranges.stream()
            .flatMap(range -> Pieces.of(key.columns(), range).stream())
            .map(piece -> walk.ordered(list, piece, conditions()))
            .map(
                scan ->
                    lock
                        ? "SELECT * FROM (" + scan + " FOR NO KEY UPDATE) locked"
                        : "(" + scan + ")")
            .toList();
    return scans.isEmpty()
        ? walk.ordered(list, List.of(), List.of("false"))
        : String.join(" UNION ALL ", scans);
  }

  /**
   * Returns queries that lock the rows which a change of the range would touch, and select an
   * expression for each.
   */
  public List<String> lockRows(Range.Keys range, String output) {
    return Pieces.of(key.columns(), range).stream()
        .map(
            piece ->
                new WalkSql(source, key).ordered(output, piece, conditions())
                    + " FOR NO KEY UPDATE")
        .toList();
  }

  public List<String> update(Range.Keys range, String assignments) {
    String update = "UPDATE %s AS %s SET %s".formatted(source.table(), source.alias(), assignments);
    return pieces(range, "FROM").map(rest -> update + rest).toList();
  }

  /** Returns updates that fail if a trigger takes a row's key out of the range. */
  public List<String> updateWithin(Range.Keys range, String assignments) {
    String check = failingUnless(KeySql.range(key.columns(), range));
    return update(range, assignments).stream().map(sql -> sql + check).toList();
  }

  /**
   * Returns the end of an update that fails unless a condition shows that no trigger has changed
   * the key.
   */
  public String failingUnless(String keyStays) {
    String message =
        "a trigger changes the key (%s), so a row would move, and be changed again. Walk another unique key"
            .formatted(key);
    return " RETURNING CASE WHEN %s THEN NULL ELSE %s END"
        .formatted(keyStays, RaiseSql.error(Kind.CONFIGURATION, Quote.text(message)));
  }

  /**
   * Selects the leaf and the ctid of each row that {@link #delete} would delete from a range of
   * pages.
   */
  public String places(Range.Keys pages) {
    return "SELECT "
        + PLACE
        + source.from(ListUtils.union(List.of(KeySql.range(key.columns(), pages)), conditions()));
  }

  /** Deletes the rows that are still where {@link #places} found them, and still match. */
  public String deleteAt(Range.Keys pages, List<String> places) {
    return "DELETE"
        + source.from(
            ListUtils.union(
                List.of(
                    KeySql.range(key.columns(), pages),
                    PLACE + " = ANY (" + Quote.array(places, "text") + ")"),
                conditions()));
  }

  public List<String> delete(Range.Keys range) {
    return pieces(range, "USING").map(rest -> "DELETE" + source.from() + rest).toList();
  }

  /**
   * Returns the locking statements that must run before {@link #update} or {@link #delete}. They
   * return no row.
   */
  public List<String> beforeChange(Range.Keys range) {
    return locks(
        Pieces.of(key.columns(), range).stream().filter(piece -> !direct(piece)), "NO KEY UPDATE");
  }

  /**
   * Returns the locking statements that must run before a {@link #statement} that locks its rows.
   */
  public List<String> beforeStatement(Range.Keys range) {
    return locks(Pieces.of(key.columns(), range).stream(), "UPDATE");
  }

  /**
   * Defines the relation batch for a user's statement. The user's own WITH is joined to ours, since
   * one that changes data cannot be nested.
   */
  public String statement(Range.Keys range, String sql, boolean lockRows) {
    String rows =
        new BatchSql(source, key, Select.of(List.of("*"))).query(range, BatchSql.NO_LIMIT);
    if (lockRows) {
      WalkSql walk = new WalkSql(source, key);
      rows =
          Pieces.of(key.columns(), range).stream()
              .map(piece -> walk.ordered(String.join(", ", source.columns()), piece, conditions()))
              .map(scan -> "SELECT * FROM (" + scan + " FOR UPDATE) locked")
              .collect(joining(" UNION ALL "));
    }
    List<String> words = SqlText.tokens(sql);
    boolean with = words.get(0).equalsIgnoreCase("WITH");
    boolean recursive = with && words.size() > 1 && words.get(1).equalsIgnoreCase("RECURSIVE");
    // The count locks every row before the first is used: a lock taken later would pass over a row
    // that this very statement has changed.
    String batch =
        lockRows
            ? "eachbatch_locked AS MATERIALIZED (%s), batch AS MATERIALIZED (SELECT * FROM eachbatch_locked WHERE (SELECT count(*) FROM eachbatch_locked) >= 0)"
            : "batch AS MATERIALIZED (%s)";
    return "WITH %s%s%s\n%s"
        .formatted(
            recursive ? "RECURSIVE " : "",
            batch.formatted(rows),
            with ? "," : "",
            SqlText.after(sql, recursive ? 2 : with ? 1 : 0));
  }

  /**
   * Returns the end of an UPDATE or a DELETE for each piece of the range. Those have no ORDER BY to
   * hold a piece of several columns to the key's index, so there a subquery finds the keys.
   */
  private Stream<String> pieces(Range.Keys range, String joinWord) {
    return Pieces.of(key.columns(), range).stream().map(piece -> piece(piece, joinWord));
  }

  private String piece(List<KeyPredicate> piece, String joinWord) {
    if (direct(piece)) {
      return source.where(
          Stream.of(KeySql.terms(key.pinned()), KeySql.terms(piece), conditions())
              .flatMap(List::stream)
              .toList());
    }
    List<String> outputs = new ArrayList<>();
    List<String> found = new ArrayList<>();
    for (KeyColumn column : identity) {
      String name = "eachbatch_k" + outputs.size();
      outputs.add(column.sql() + " AS " + name);
      found.add(KeySql.compare(column, Op.EQ, name));
    }
    found.add(
        Conditions.opaque(
            Stream.of(KeySql.terms(piece), source.indexed(), source.filters())
                .flatMap(List::stream)
                .toList()));
    String keys =
        new WalkSql(source, key).ordered(String.join(", ", outputs), piece, source.indexed());
    return " %s (%s OFFSET 0) eachbatch_keys%s".formatted(joinWord, keys, source.where(found));
  }

  private boolean direct(List<KeyPredicate> piece) {
    return identity.isEmpty()
        || (key.pinned().isEmpty()
            && source.within().isEmpty()
            && piece.stream().allMatch(term -> term.column().equals(key.first())));
  }

  private List<String> locks(Stream<List<KeyPredicate>> pieces, String strength) {
    return pieces
        .filter(piece -> locksFirst)
        .map(piece -> new WalkSql(source, key).ordered("", piece, conditions()))
        .map(scan -> TransactionSql.silently(scan + " FOR " + strength))
        .toList();
  }

  private List<String> conditions() {
    return source.filters().isEmpty()
        ? source.indexed()
        : ListUtils.union(source.indexed(), List.of(Conditions.opaque(source.filters())));
  }
}
