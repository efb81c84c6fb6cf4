package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.TransactionSql;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/**
 * Builds the statement that inserts, updates, upserts or deletes the rows of a DataFrame.
 *
 * @param defaults the columns that get their default, whatever is sent for them
 * @param onConflict whether an insert passes over conflicts, or an upsert updates the rows that are
 *     inserted meanwhile
 * @param updateWhere a condition on {@code old} and {@code new}, without which a row is left alone
 */
record WriteSql(
    MatchSql match, Set<Column> defaults, boolean onConflict, Optional<String> updateWhere) {

  /** Returns the same statements for the rows of a staging table. */
  WriteSql staged(Scope touched, String rows) {
    return new WriteSql(match.staged(touched, rows), defaults, onConflict, updateWhere);
  }

  /** Whether an update has a column to set. */
  boolean assigns() {
    return assignable().findAny().isPresent();
  }

  String statement(Operation operation) {
    return switch (operation) {
      case INSERT -> insertIf("true");
      case UPDATE ->
          "WITH incoming AS (%s) %s".formatted(rows(), update(changed(WriteSql::incoming)));
      case UPSERT -> upsert(onConflict ? conflict() : "", changed(WriteSql::incoming));
      case DELETE ->
          "DELETE FROM %s AS target USING (%s) incoming WHERE %s"
              .formatted(table(), rows(), match.found());
    };
  }

  /**
   * Returns one statement that deletes all of {@code oldRows} and inserts the new rows. A foreign
   * key is checked when a statement ends, so it holds if the row that it refers to comes back.
   */
  String insertInPlaceOf(String oldRows) {
    return "WITH gone AS (DELETE FROM %s RETURNING 1) %s"
        .formatted(oldRows, insertIf("(SELECT count(*) FROM gone) >= 0"));
  }

  /**
   * Returns an upsert that expects no other transaction to insert or delete its rows. It fails on
   * the unique index if one has inserted a row, and has {@code skipped} a row if one has deleted
   * it.
   */
  String optimisticUpsert() {
    return upsert("", "true");
  }

  /** Returns a statement that locks the rows that {@link #statement} would update or delete. */
  String lock() {
    return TransactionSql.silently(
        "SELECT FROM (%s) incoming JOIN %s AS target ON %s%s FOR NO KEY UPDATE OF target"
            .formatted(
                rows(),
                table(),
                match.found(),
                assigns() ? " AND " + changed(WriteSql::incoming) : ""));
  }

  private String insertIf(String condition) {
    return "INSERT INTO %s%s FROM (%s) incoming WHERE %s%s"
        .formatted(
            table(), inserted(), rows(), condition, onConflict ? " ON CONFLICT DO NOTHING" : "");
  }

  private String update(String condition) {
    return "UPDATE %s AS target SET %s FROM incoming WHERE %s AND %s"
        .formatted(table(), assignments(WriteSql::incoming), match.found(), condition);
  }

  /**
   * Updates the rows that exist, and inserts the others. For rows that exist, ON CONFLICT alone
   * would check the NOT NULL of columns that are not written, draw from sequences, and lock
   * unchanged rows. So the {@code conflict} clause only meets the rows that are inserted meanwhile.
   *
   * <p>It selects how many rows it has changed, and whether it has {@code skipped} one that it
   * meant to update.
   *
   * @param recheck what must hold of a row when it is updated, which may be after a wait for it
   */
  private String upsert(String conflict, String recheck) {
    String insert =
        "INSERT INTO %s AS target%s FROM incoming WHERE %s%s"
            .formatted(
                table(),
                inserted(),
                assigns() ? "eachbatch_differs IS NULL" : match.absent(),
                conflict);
    if (!assigns()) {
      return "WITH incoming AS (%s) %s".formatted(rows(), insert);
    }
    // One lookup of each key tells whether its row is absent (NULL), differs, or is as it should
    // be.
    String compared =
        "SELECT incoming.*, CASE WHEN num_nulls(%s) = 0 THEN (%s) IS TRUE END AS eachbatch_differs FROM (%s) incoming LEFT JOIN %s AS target ON %s"
            .formatted(
                columns().get(0).stored(),
                changed(WriteSql::incoming),
                rows(),
                table(),
                match.found());
    return "WITH incoming AS (%s), updated AS (%s AND eachbatch_differs RETURNING 1), inserted AS (%s RETURNING 1) SELECT count(*) + (SELECT count(*) FROM inserted), count(*) < (SELECT count(*) FROM incoming WHERE eachbatch_differs) AS skipped FROM updated"
        .formatted(compared, update(recheck), insert);
  }

  private String conflict() {
    IntFunction<String> excluded = i -> "excluded." + columns().get(i).quoted();
    return " ON CONFLICT (%s)%s DO %s"
        .formatted(
            columns().stream()
                .limit(match.key().size())
                .map(WrittenColumn::quoted)
                .collect(joining(", ")),
            Conditions.where(match.rules().indexWhere().stream().toList()),
            assigns()
                ? "UPDATE SET " + assignments(excluded) + " WHERE " + changed(excluded)
                : "NOTHING");
  }

  private String assignments(IntFunction<String> incoming) {
    return assignable()
        .mapToObj(
            i ->
                isDefault(i)
                    ? columns().get(i).quoted() + " = DEFAULT"
                    : columns().get(i).assignment(incoming.apply(i)))
        .collect(joining(", "));
  }

  /** Returns the condition that an update would change a row, and that updateWhere allows it. */
  private String changed(IntFunction<String> incoming) {
    String differs =
        Conditions.any(
            assignable()
                .mapToObj(i -> isDefault(i) ? "true" : columns().get(i).differs(incoming.apply(i)))
                .toList());
    String newRow =
        IntStream.range(0, columns().size())
            .mapToObj(i -> incoming.apply(i) + " AS " + columns().get(i).quoted())
            .collect(joining(", "));
    return updateWhere
        .map(
            allowed ->
                "%s AND EXISTS (SELECT FROM (SELECT target.*) old, (SELECT %s) new WHERE %s)"
                    .formatted(differs, newRow, allowed))
        .orElse(differs);
  }

  private IntStream assignable() {
    return IntStream.range(match.key().size(), columns().size())
        .filter(i -> columns().get(i).generated() == WrittenColumn.Generated.NO);
  }

  private String inserted() {
    return match.incoming().inserting(column -> !defaults.contains(column));
  }

  private boolean isDefault(int i) {
    return defaults.contains(columns().get(i).column());
  }

  private String table() {
    return match.scope().table();
  }

  private String rows() {
    return match.rows(columns().size());
  }

  private List<WrittenColumn> columns() {
    return match.incoming().columns();
  }

  private static String incoming(int i) {
    return "incoming." + IncomingSql.name(i);
  }
}
