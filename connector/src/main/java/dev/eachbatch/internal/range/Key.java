package dev.eachbatch.internal.range;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.SqlText;
import java.io.Serializable;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The ordered columns that are walked, and the part of their index that a read is narrowed to.
 *
 * @param unique whether no two rows share a value, NULLs included
 * @param pinned a value for each index column that comes before the key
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
    return Stream.concat(pinned.stream(), limits.stream()).toList();
  }

  /** Whether these could be its values in some row. */
  public boolean admits(List<@Nullable String> values) {
    return values.size() == columns.size()
        && IntStream.range(0, values.size())
            .allMatch(i -> values.get(i) != null || columns.get(i).nullable());
  }

  /** The table's columns that it is made of, or that its expressions mention. */
  public List<Column> columnsIn(Table table) {
    Set<String> names = new HashSet<>();
    Stream.concat(pinned.stream().map(KeyPredicate::column), columns.stream())
        .forEach(c -> names.addAll(c.expression() ? SqlText.names(c.name()) : Set.of(c.name())));
    return table.columns().stream().filter(column -> names.contains(column.name())).toList();
  }

  public Key withoutNulls() {
    return new Key(
        columns,
        unique,
        pinned,
        Stream.concat(limits.stream(), Stream.of(KeyPredicate.of(first(), Op.NOT_NULL))).toList());
  }

  /** The same index, read backward. */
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
