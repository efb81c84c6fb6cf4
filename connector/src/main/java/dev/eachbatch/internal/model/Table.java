package dev.eachbatch.internal.model;

import static java.util.Objects.requireNonNull;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/**
 * What is read: a table, a view or a query.
 *
 * @param oid 0 for a query
 * @param name the name in messages: for a relation, its qualified name
 * @param sql a FROM item, without an alias
 * @param alias the quoted name under which a user's SQL sees the table
 * @param subtrees the separately lockable parts of a partitioned table
 * @param partitionColumns the columns and expressions that it is partitioned by, at any level
 * @param bytes the size on disk, with TOAST
 * @param hasCtid whether the user may read its system columns
 * @param inHeap whether every leaf uses PostgreSQL's heap access method
 */
public record Table(
    long oid,
    String name,
    String sql,
    String alias,
    Kind kind,
    List<Column> columns,
    List<Index> indexes,
    List<Leaf> leaves,
    List<Subtree> subtrees,
    Set<String> partitionColumns,
    Map<String, Spread> statistics,
    long bytes,
    boolean rowSecurity,
    boolean hasCtid,
    boolean inHeap) {

  /** The prefix of {@link #sql} when a table's inheritance children are left out. */
  public static final String ONLY = "ONLY ";

  private static final int PAGE_BYTES = 8192;
  private static final long BATCH_BYTES = 4 << 20;
  private static final long MOST_BATCH_ROWS = 100_000;
  private static final long UNKNOWN_WIDTH_BATCH_ROWS = 20_000;

  public enum Kind {
    PLAIN,
    PARTITIONED,
    INHERITED,
    /**
     * A TimescaleDB table. Its chunks are inheritance children, but its keys are unique across
     * them.
     */
    HYPERTABLE,
    /** A view, or anything else whose storage the catalog does not show. */
    VIEW,
    QUERY
  }

  /**
   * A column's statistics from ANALYZE.
   *
   * @param distinctShare distinct values for each row
   * @param correlation between the column's order and the order on disk, from -1 to 1
   */
  public record Spread(int width, double distinctShare, double correlation) {}

  /** Makes a view or a query, of whose storage nothing is known. */
  public static Table opaque(
      long oid, String name, String sql, String alias, List<Column> columns, boolean rowSecurity) {
    Kind kind = oid == 0 ? Kind.QUERY : Kind.VIEW;
    return new Table(
        oid,
        name,
        sql,
        alias,
        kind,
        columns,
        List.of(),
        List.of(),
        List.of(),
        Set.of(),
        Map.of(),
        0,
        rowSecurity,
        false,
        false);
  }

  public boolean stored() {
    return kind != Kind.VIEW && kind != Kind.QUERY;
  }

  public Optional<Column> column(String columnName) {
    return columns.stream().filter(column -> column.name().equals(columnName)).findFirst();
  }

  /**
   * Returns the primary key's column names; none if there is no key, or the user may not read all
   * of it.
   */
  public List<String> primaryKey() {
    return indexes.stream()
        .filter(Index::primary)
        .limit(1)
        .flatMap(index -> index.columns().stream())
        .map(KeyColumn::name)
        .toList();
  }

  /** Estimates the rows from the table's current size on disk. */
  public long rows() {
    return Leaf.rows(leaves);
  }

  public boolean hasHeirs() {
    return kind == Kind.INHERITED || kind == Kind.HYPERTABLE;
  }

  /**
   * Whether a statement on the whole table takes too many locks, and the table can be split to
   * avoid that.
   */
  public boolean crowded() {
    return Leaf.locks(leaves) > Branch.CROWDED
        && subtrees.stream()
                .flatMap(Subtree::split)
                .filter(part -> !part.leaves().isEmpty())
                .count()
            > 1;
  }

  /** Returns the table reduced to some of its leaves, with the indexes that those have. */
  public Table part(List<Leaf> some, List<Index> theirs) {
    return new Table(
        oid,
        name,
        sql,
        alias,
        kind,
        columns,
        theirs,
        some,
        List.of(),
        partitionColumns,
        statistics,
        bytes,
        rowSecurity,
        hasCtid,
        inHeap);
  }

  /** Returns how many rows make a batch of a few MiB. */
  public long batchRows() {
    if (rows() == 0) {
      return UNKNOWN_WIDTH_BATCH_ROWS;
    }
    return Math.max(1, Math.min(MOST_BATCH_ROWS, (long) ((double) BATCH_BYTES / bytes * rows())));
  }

  /**
   * Returns how many rows make a few MiB of only these columns. The batch scans at most four times
   * that much of the table.
   *
   * @param selective whether a filter is likely to keep only a few rows
   */
  public long batchRows(List<Column> used, boolean selective) {
    if (rows() == 0 || !used.stream().allMatch(column -> statistics.containsKey(column.name()))) {
      return batchRows();
    }
    double heap = (double) PAGE_BYTES * leaves.stream().mapToLong(Leaf::pages).sum() / rows();
    // Statistics do not say which columns the TOAST belongs to.
    double toast =
        used.stream().allMatch(Column::small) ? 0 : Math.max(0, (double) bytes / rows() - heap);
    int width =
        used.stream()
            .mapToInt(
                column -> Integer.BYTES + requireNonNull(statistics.get(column.name())).width())
            .sum();
    double sent = toast + (selective ? 0 : width);
    return Math.max(
        batchRows(), Math.min(MOST_BATCH_ROWS, (long) (BATCH_BYTES / Math.max(sent, heap / 4))));
  }

  /**
   * Whether no two rows agree in these columns. That needs a unique index on some of them that is
   * not partial and cannot hold a NULL. An expression is always taken to be nullable.
   */
  public boolean isUnique(List<KeyColumn> key) {
    return identity(key).isPresent();
  }

  /** Returns the columns of the index that makes {@link #isUnique} true. */
  public Optional<List<KeyColumn>> identity(List<KeyColumn> key) {
    return indexes.stream()
        .filter(index -> index.unique() && !index.partial())
        .map(Index::columns)
        .filter(unique -> unique.stream().allMatch(c -> !c.nullable() && has(key, c)))
        .findFirst();
  }

  /** Whether a column has at least ten distinct values, so that an equality on it is selective. */
  public boolean varied(String column) {
    Spread spread = statistics.get(column);
    return spread != null && spread.distinctShare() * rows() >= 10;
  }

  /** Whether reading in this column's order jumps about the disk. */
  public boolean scattered(KeyColumn column) {
    Spread spread = column.expression() ? null : statistics.get(column.name());
    return spread == null ? column.type().is("uuid") : Math.abs(spread.correlation()) < 0.5;
  }

  private static boolean has(List<KeyColumn> key, KeyColumn column) {
    return key.stream()
        .anyMatch(
            other ->
                other.sql().equals(column.sql())
                    && (other.ordering().equals(column.ordering()) || other.canonical()));
  }
}
