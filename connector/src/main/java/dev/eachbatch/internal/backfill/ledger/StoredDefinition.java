package dev.eachbatch.internal.backfill.ledger;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * What a backfill does, as the ledger keeps it. Spaces, comments and letter case make no difference
 * when two are compared.
 */
public record StoredDefinition(
    String table, String key, String work, String sql, String where, String indexWhere) {
  static StoredDefinition of(TextRow row) {
    List<String> values = LedgerSql.DEFINITION.stream().map(row::text).toList();
    return new StoredDefinition(
        values.get(0), values.get(1), values.get(2), values.get(3), values.get(4), values.get(5));
  }

  /** Returns a value for each column of {@link LedgerSql#DEFINITION}. */
  List<String> values() {
    return List.of(table, key, work, sql, where, indexWhere);
  }

  public boolean same(StoredDefinition other) {
    return words(values()).equals(words(other.values()));
  }

  public void requireSame(String name, StoredDefinition given) {
    Errors.refuse(
        !same(given),
        "Backfill \"%s\" already exists with another definition.\n  In the ledger: %s\n  Given now:     %s\namend() it to use this SQL on the rows that it has not reached, restart() it to go through all rows again, or use a new name.",
        name,
        this,
        given);
  }

  /**
   * Refuses an amendment that would change which ranges the backfill needs. Those were planned for
   * its table, its key, and the rows that indexWhere and the partitions' bounds leave.
   */
  public void requireAmendable(String name, StoredDefinition given, Table target) {
    Errors.refuse(
        (!work.equals(given.work)
                && Stream.of(work, given.work).anyMatch(kind -> kind.matches("compute|archive")))
            || (work.equals("archive") && !sql.equals(given.sql)),
        "Backfill \"%s\" cannot be amended so: a computed backfill stays one, and an archive keeps its folder.\n  In the ledger: %s\n  Given now:     %s",
        name,
        this,
        given);
    boolean pruned = !Collections.disjoint(SqlText.names(where), target.partitionColumns());
    Errors.refuse(
        !given.same(
            new StoredDefinition(
                table, key, given.work, given.sql, pruned ? where : given.where, indexWhere)),
        "Backfill \"%s\" cannot be amended so: its table, key and indexWhere must stay, and so must a where that chooses partitions.\n  In the ledger: %s\n  Given now:     %s",
        name,
        this,
        given);
  }

  private static List<List<String>> words(List<String> definition) {
    return definition.stream()
        .map(
            sql ->
                SqlText.tokens(sql).stream()
                    .map(token -> token.matches(SqlText.NAME) ? SqlText.fold(token) : token)
                    .toList())
        .toList();
  }

  @Override
  public String toString() {
    List<String> values = values();
    return IntStream.range(0, values.size())
        .filter(i -> !values.get(i).isEmpty())
        .mapToObj(i -> LedgerSql.DEFINITION.get(i) + ": " + values.get(i))
        .collect(joining("; "));
  }
}
