package dev.eachbatch.internal.backfill;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.jspecify.annotations.Nullable;

/**
 * The leading columns of the key, which keep their values when an update moves a row to another
 * partition: id, in the key (id, created_at). A backfill ends its ranges between two such ids, so
 * no move takes a row out of its range.
 *
 * @param length how many columns of the key are stable
 * @param idHash the SQL of {@link Checklist.Item#id}
 * @param rowHash the SQL of {@link Checklist.Item#row}
 * @param mayLock whether the role may lock rows, which takes the UPDATE privilege
 * @param hasXmin whether the role may read system columns
 */
record StableKey(
    Key key, int length, String idHash, String rowHash, boolean mayLock, boolean hasXmin)
    implements Serializable {
  /**
   * Empty if no update can move a row without changing its stable columns. A key that begins with
   * the partition columns has no stable columns, and a {@link Census} notices its moves.
   *
   * @param identity the columns of a unique index; none if the table has none
   */
  static Optional<StableKey> of(
      Table table, Key key, List<KeyColumn> identity, BooleanSupplier mayLock) {
    Set<String> moving = movingColumns(table);
    Predicate<KeyColumn> stays = column -> column.inputs().noneMatch(moving::contains);
    List<KeyColumn> columns = key.columns();
    int length = 1 + (int) columns.stream().skip(1).takeWhile(stays).count();
    List<KeyColumn> stable = columns.subList(0, length);
    boolean identifies = stable.stream().anyMatch(stays) || columns.stream().noneMatch(stays);
    boolean moves = !stable.stream().map(KeyColumn::name).toList().containsAll(moving);
    // The gap after an id is written with a NULL in the next column, which no row may have or
    // follow.
    boolean hasGaps =
        length == columns.size()
            || (!columns.get(length).nullsFirst()
                && columns.subList(0, length + 1).stream().noneMatch(KeyColumn::nullable));
    if (!identifies || !moves || !hasGaps) {
      return Optional.empty();
    }
    List<String> id =
        Stream.concat(stable.stream(), ListUtils.union(columns, identity).stream().filter(stays))
            .map(KeyColumn::sql)
            .distinct()
            .toList();
    List<String> row = ListUtils.union(id, moving.stream().map(Quote::name).toList());
    return Optional.of(
        new StableKey(key, length, hash(id), hash(row), mayLock.getAsBoolean(), table.hasCtid()));
  }

  /**
   * The columns that the table is partitioned by, alone or in an expression, in the order of their
   * names.
   */
  static Set<String> movingColumns(Table table) {
    return table.columns().stream()
        .map(Column::name)
        .filter(
            name ->
                table.partitionColumns().stream()
                    .anyMatch(by -> by.equals(name) || SqlText.names(by).contains(name)))
        .collect(Collectors.toCollection(TreeSet::new));
  }

  /** Whether the key has further columns, so that a boundary could lie among the rows of one id. */
  boolean isPrefix() {
    return length < key.columns().size();
  }

  /** Whether the stable columns are all that identifies a row, but for the partition columns. */
  boolean isWholeId() {
    return idHash.equals(
        hash(key.columns().subList(0, length).stream().map(KeyColumn::sql).toList()));
  }

  /** The gap after all the rows that have this key's id. */
  RangeEnd.Boundary gapAfter(RangeEnd.Boundary row) {
    List<@Nullable String> values = new ArrayList<>(row.values().subList(0, length));
    values.addAll(Collections.nCopies(key.columns().size() - length, null));
    return new RangeEnd.Boundary(values, false);
  }

  boolean isGap(RangeEnd end) {
    return isPrefix()
        && end instanceof RangeEnd.Boundary boundary
        && boundary.values().get(length) == null;
  }

  /** Returns a row if two keys have the same id. Only PostgreSQL can tell, as with 1.0 and 1.00. */
  String sameId(RangeEnd.Boundary one, RangeEnd.Boundary other) {
    return "SELECT"
        + Conditions.where(
            KeySql.terms(
                IntStream.range(0, length)
                    .mapToObj(
                        i ->
                            KeyPredicate.of(
                                key.columns().get(i),
                                Op.SAME,
                                requireNonNull(one.values().get(i)),
                                requireNonNull(other.values().get(i))))
                    .toList()));
  }

  /** A condition that a row has one of these hashes. */
  String among(Collection<Long> rows) {
    return among(rowHash, rows);
  }

  static String among(String rowHash, Collection<Long> rows) {
    return "%s = ANY (%s::int8[])"
        .formatted(
            rowHash,
            Quote.text(rows.stream().map(String::valueOf).collect(joining(",", "{", "}"))));
  }

  /** JSON writes dates the same under any DateStyle, which a user's settings may change. */
  static String hash(List<String> columns) {
    return "hashtextextended(to_json(ROW(%s))::text COLLATE \"C\", 0)"
        .formatted(String.join(", ", columns));
  }
}
