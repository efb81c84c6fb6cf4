package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.IndexCheck;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.RaiseSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/**
 * Routes the rows of an update or a delete whose key does not tell their partitions, by looking for
 * each key in every branch.
 *
 * <p>One snapshot covers all the branches, so a row that the application moves cannot slip between
 * two of them. A rollback to a savepoint releases each branch's locks before the next is searched.
 * The statement that then writes a branch counts the rows that each key finds there, and {@link
 * RowQueue} has a key searched again if one of its rows has left.
 *
 * @param query a template of {@link MatchSql#matches}
 * @param scopes one for each branch, and a last one without rows for the keys that no branch has
 * @param partitions a query for a digest that changes when a partition is attached, detached or
 *     rewritten. A snapshot that is older than such a change may see none of that partition's rows.
 * @param window the most rows that one search looks for
 */
record SearchRouting(
    String query,
    int keyColumns,
    List<Scope> scopes,
    String partitions,
    int window,
    int mostRows,
    long locks)
    implements Routing {
  /**
   * A search looks each key up in each leaf. This many lookups keep its snapshot to a few seconds.
   */
  private static final int MOST_LOOKUPS = 1_000_000;

  /**
   * An update that {@code movesRows} assigns a partition column, and may lock one more leaf for
   * each row.
   */
  static Routing of(
      Table table, Subtrees subtrees, IndexCheck index, MatchSql match, boolean movesRows) {
    List<Scope> scopes = new ArrayList<>();
    for (Branch branch : subtrees.branches()) {
      // The first statement takes the lock that keeps a partition attached, once that is checked.
      List<String> checks =
          new ArrayList<>(List.of("SELECT FROM ONLY %s WHERE false".formatted(branch.table())));
      checks.addAll(PartitionSql.attached(table.name(), Optional.of(branch)));
      checks.addAll(index.on(branch.leaves()).statements(match.key()));
      scopes.add(new Scope(branch.table(), Scope.condition(branch), checks));
    }
    scopes.add(Scope.of(table.name(), "false"));
    // pg_partition_tree would lock every partition, and would not keep to the snapshot.
    String partitions =
        """
        WITH RECURSIVE tree (oid, attached) AS (SELECT %s, ''::text UNION ALL
          SELECT inhrelid, i.xmin::text FROM pg_inherits i JOIN tree ON inhparent = tree.oid)
        SELECT encode(sha256(string_agg(concat_ws(' ', oid, attached,
          (SELECT relfilenode FROM pg_class c WHERE c.oid = tree.oid)), ',' ORDER BY oid)::bytea), 'hex') FROM tree"""
            .formatted(CatalogSql.oid(table.name()));
    int leafLocks = table.leaves().stream().mapToInt(Leaf::locks).max().orElse(1);
    return new SearchRouting(
        match.matches(),
        match.key().size(),
        scopes,
        partitions,
        Math.max(100, MOST_LOOKUPS / table.leaves().size()),
        movesRows ? Math.max(1, Branch.MOST_LOCKS / leafLocks) : Integer.MAX_VALUE,
        subtrees.mostLocks() + (movesRows ? Branch.MOST_LOCKS : 0));
  }

  @Override
  public List<Visit> route(Session session, Settings settings, List<PendingRow> offered) {
    List<PendingRow> rows = offered.subList(0, Math.min(window, offered.size()));
    List<String> keys = PendingRow.arrays(rows, keyColumns);
    List<Visit> visits = new ArrayList<>();
    int nowhere = scopes.size() - 1;
    String searched;
    try (Transaction transaction = new Transaction(session, settings)) {
      // A Transaction begins as READ COMMITTED, so this one begins again in the same round trip.
      transaction.first(List.of("ROLLBACK", "BEGIN ISOLATION LEVEL REPEATABLE READ"));
      transaction.switchSettings(settings, settings);
      transaction.first(List.of("SAVEPOINT unlocked"));
      for (int group = 0; group < nowhere; group++) {
        transaction.first(scopes.get(group).checks());
        for (TextRow found : transaction.bound(scopes.get(group).fill(query), keys)) {
          visits.add(
              new Visit(rows.get((int) found.number("position")), group, found.number("count")));
        }
        transaction.first(List.of("ROLLBACK TO SAVEPOINT unlocked"));
      }
      searched = transaction.rows(partitions).get(0).text(0);
      transaction.commit(List.of());
    }
    try (Transaction later = new Transaction(session, settings)) {
      later.commit(
          List.of(
              RaiseSql.when(
                  "(%s) <> %s".formatted(partitions, Quote.text(searched)),
                  Kind.UNAVAILABLE,
                  "a partition was attached, detached or rewritten while its rows were looked for")));
    }
    Set<PendingRow> found = visits.stream().map(Visit::row).collect(toSet());
    rows.stream()
        .filter(row -> !found.contains(row))
        .forEach(row -> visits.add(new Visit(row, nowhere, 0)));
    visits.sort(Comparator.comparingLong(visit -> visit.row().position));
    return visits;
  }

  @Override
  public Scope scope(List<Visit> batch) {
    return scopes.get(batch.get(0).group());
  }
}
