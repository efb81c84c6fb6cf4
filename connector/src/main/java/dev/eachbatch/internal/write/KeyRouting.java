package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.PartitionBounds;
import dev.eachbatch.internal.model.Subtree;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Routes rows whose key has all the partition columns. A batch is confined by its own values, so
 * its statement finds all its rows however they were grouped: the groups steer only the locks.
 *
 * @param query takes the parameters of the partition columns, and returns each row's group
 * @param byRows whether a hash has several columns. PostgreSQL prunes such a hash only by
 *     equalities on all of them, and not by a list of values for each.
 */
record KeyRouting(
    Scope all, String query, List<PartitionColumn> columns, boolean byRows, long locks)
    implements Routing {
  /** PostgreSQL plans an OR of equalities for each partition, and tests it for each row. */
  private static final int MOST_ROWS_IN_AN_OR = 250;

  /**
   * A partition column in the key.
   *
   * @param standIns the values that may mean -infinity and infinity; see {@link Lookalikes}
   */
  record PartitionColumn(int position, KeyColumn column, List<String> standIns)
      implements Serializable {
    /** Returns the stored values that a row's key may mean. A NULL finds no row. */
    Stream<String> meanings(PendingRow row) {
      String value = row.key.get(position);
      return value != null && standIns.contains(value)
          ? Stream.of(value, Lookalikes.INFINITIES.get(standIns.indexOf(value)))
          : Stream.ofNullable(value);
    }

    KeyColumn stored() {
      return column.at("target." + column.sql());
    }
  }

  /** Empty unless the key has every partition column, and sends each as the column's own type. */
  static Optional<Routing> of(Table table, Scope all, MatchSql match) {
    List<PartitionColumn> columns = partitionColumns(table, match);
    if (columns.isEmpty()
        || columns.stream()
            .anyMatch(each -> match.incoming().columns().get(each.position).via().isPresent())) {
      return Optional.empty();
    }
    Subtrees subtrees =
        new Subtrees(table.subtrees().stream().flatMap(KeyRouting::byRemainder).toList());
    List<Branch> groups = subtrees.branches();
    boolean byRows = table.subtrees().stream().anyMatch(KeyRouting::hashesSeveralColumns);
    String query = groupQuery(table, groups, match);
    return groups.size() < 2
        ? Optional.empty()
        : Optional.of(new KeyRouting(all, query, columns, byRows, subtrees.mostLocks()));
  }

  /** Returns the partition columns in the key; none unless it has them all. */
  static List<PartitionColumn> partitionColumns(Table table, MatchSql match) {
    List<PartitionColumn> columns = new ArrayList<>();
    for (int i = 0; i < match.key().size(); i++) {
      Lookalikes lookalikes = match.incoming().columns().get(i).lookalikes();
      if (table.partitionColumns().contains(match.key().get(i).name())) {
        columns.add(new PartitionColumn(i, match.key().get(i), lookalikes.standIns()));
      }
    }
    return columns.size() == table.partitionColumns().size() ? columns : List.of();
  }

  /** Returns a query for the number of the branch that each incoming row belongs in. */
  static String groupQuery(Table table, List<Branch> groups, MatchSql match) {
    List<PartitionColumn> columns = partitionColumns(table, match);
    // The query on the table has no rows. It only gives the values the collations of its columns.
    return "SELECT CASE %s ELSE 0 END AS branch FROM (SELECT %s FROM ONLY %s WHERE false UNION ALL SELECT %s%s) incoming"
        .formatted(
            IntStream.range(0, groups.size())
                .mapToObj(i -> "WHEN %s THEN %d".formatted(Scope.condition(groups.get(i)), i))
                .collect(joining(" ")),
            columns.stream()
                .map(each -> each.column.sql() + " AS " + Quote.name(each.column.name()))
                .collect(joining(", ")),
            table.name(),
            columns.stream()
                .map(each -> match.incoming().value(each.position))
                .collect(joining(", ")),
            match.incoming().from());
  }

  @Override
  public List<Visit> route(Session session, Settings settings, List<PendingRow> rows) {
    List<String> arrays = PendingRow.arrays(rows, columns.get(columns.size() - 1).position + 1);
    try (Transaction transaction = new Transaction(session, settings)) {
      List<TextRow> groups =
          transaction.bound(
              query, columns.stream().map(each -> arrays.get(each.position)).toList());
      transaction.commit(List.of());
      return IntStream.range(0, rows.size())
          .mapToObj(i -> new Visit(rows.get(i), Integer.parseInt(groups.get(i).text(0)), 0))
          .toList();
    }
  }

  @Override
  public Scope scope(List<Visit> batch) {
    List<PendingRow> rows = batch.stream().map(Visit::row).toList();
    return all.where(
        byRows
            ? Conditions.any(rows.stream().map(this::equalities).distinct().toList())
            : Conditions.all(columns.stream().map(each -> listed(each, rows)).toList()));
  }

  @Override
  public int mostRows() {
    return byRows ? MOST_ROWS_IN_AN_OR : Integer.MAX_VALUE;
  }

  private String equalities(PendingRow row) {
    List<String> conditions = new ArrayList<>();
    for (PartitionColumn each : columns) {
      Stream<String> values =
          each.meanings(row).map(value -> Quote.text(value) + "::" + each.column.type().sql());
      conditions.add(
          Conditions.any(
              values.map(value -> KeySql.compare(each.stored(), Op.EQ, value)).toList()));
    }
    return Conditions.all(conditions);
  }

  /** The OR keeps PostgreSQL from searching an index for all the values, for each row. */
  private static String listed(PartitionColumn each, List<PendingRow> rows) {
    String values =
        Quote.array(
            rows.stream().flatMap(each::meanings).distinct().toList(), each.column.type().sql());
    return Conditions.any(
        List.of(
            KeySql.compare(each.stored(), Op.EQ, "ANY (" + values + ")"),
            KeySql.nullTest(each.stored(), true)));
  }

  /**
   * Splits a large hash into its partitions, by conditions that classify rows but prune nothing.
   */
  private static Stream<Subtree> byRemainder(Subtree subtree) {
    Subtree.Hash hash = subtree.hash().filter(found -> !found.by().isEmpty()).orElse(null);
    if (hash == null || Leaf.locks(subtree.leaves()) <= Branch.MOST_LOCKS) {
      return Stream.of(subtree);
    }
    String by = hash.by().stream().map(KeyColumn::sql).collect(joining(", "));
    Stream.Builder<Subtree> parts = Stream.builder();
    for (Subtree.Remainder part : hash.remainders()) {
      String takes =
          "%s AND satisfies_hash_partition('%d', %d, %d, %s)"
              .formatted(within(subtree), hash.oid(), part.modulus(), part.remainder(), by);
      if (part.named().isEmpty()) {
        parts.add(narrowed(subtree, takes, part.leaves()));
      }
      part.named().stream()
          .flatMap(KeyRouting::byRemainder)
          .forEach(
              inner ->
                  parts.add(narrowed(subtree, takes + " AND " + within(inner), inner.leaves())));
    }
    return parts.build();
  }

  private static Subtree narrowed(Subtree subtree, String condition, List<Leaf> leaves) {
    return new Subtree(
        subtree.table(),
        subtree.slot(),
        PartitionBounds.of(List.of(condition)),
        leaves,
        Optional.empty());
  }

  private static String within(Subtree subtree) {
    return PartitionSql.within(List.of(subtree.bounds()));
  }

  private static boolean hashesSeveralColumns(Subtree subtree) {
    return subtree.hash().filter(hash -> hash.by().size() > 1).isPresent()
        || subtree.hash().stream()
            .flatMap(hash -> hash.remainders().stream())
            .flatMap(part -> part.named().stream())
            .anyMatch(KeyRouting::hashesSeveralColumns);
  }
}
