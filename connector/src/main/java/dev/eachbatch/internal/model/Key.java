package dev.eachbatch.internal.model;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import java.io.Serializable;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.jspecify.annotations.Nullable;

/**
 * The ordered columns that are walked, and the part of their index that a read is narrowed to.
 *
 * @param unique whether no two rows share a value, NULLs included
 * @param pinned an equality for each index column that comes before the key
 * @param limits further bounds that the index answers
 */
public record Key(
    List<KeyColumn> columns, boolean unique, List<KeyPredicate> pinned, List<KeyPredicate> limits)
    implements Serializable {

  public Key(List<KeyColumn> columns, boolean unique) {
    this(List.copyOf(columns), unique, List.of(), List.of());
  }

  public KeyColumn first() {
    return columns.get(0);
  }

  public List<KeyPredicate> narrowing() {
    return ListUtils.union(pinned, limits);
  }

  /** Whether a row could have these values as its key. */
  public boolean admits(List<@Nullable String> values) {
    return values.size() == columns.size()
        && IntStream.range(0, values.size())
            .allMatch(i -> values.get(i) != null || columns.get(i).nullable());
  }

  /** Returns the table's columns that are in the key, or in its expressions. */
  public List<Column> columnsIn(Table table) {
    Set<String> names = indexColumns().flatMap(KeyColumn::inputs).collect(toSet());
    return table.columns().stream().filter(column -> names.contains(column.name())).toList();
  }

  /** Returns the pinned columns, and then the key's own. */
  public Stream<KeyColumn> indexColumns() {
    return Stream.concat(pinned.stream().map(KeyPredicate::column), columns.stream());
  }

  /** Returns a range with unknown bounds, for a statement that is only explained. */
  public Range.Keys unknownRange() {
    var at =
        new RangeEnd.Boundary(Collections.nCopies(columns.size(), KeyPredicate.UNKNOWN), false);
    return new Range.Keys(at, at.past());
  }

  public Key withoutNulls() {
    KeyPredicate notNull = KeyPredicate.of(first(), Op.NOT_NULL);
    return new Key(columns, unique, pinned, ListUtils.union(limits, List.of(notNull)));
  }

  /** Returns the key that reads the same index backward. */
  public Key reversed() {
    return new Key(
        columns.stream().map(KeyColumn::reversed).toList(),
        unique,
        pinned.stream()
            .map(t -> new KeyPredicate(t.column().reversed(), t.op(), t.values()))
            .toList(),
        limits);
  }

  @Override
  public String toString() {
    return columns.stream().map(KeyColumn::toString).collect(joining(", "));
  }
}
