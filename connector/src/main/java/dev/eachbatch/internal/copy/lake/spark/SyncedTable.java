package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.changes.XminTrust;
import dev.eachbatch.internal.copy.changes.XminTrust.Trusted;
import dev.eachbatch.internal.copy.changes.XminTrust.Untrusted;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.TableCopy;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Moment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.commons.collections4.MapUtils;
import org.apache.spark.sql.types.StructType;

/** A source table and its lake table, and how far the latter's state can be trusted. */
final class SyncedTable implements TableCopy {
  private final LakeTable copy;
  private final Optional<SyncState> state;
  private PlannedTable source;
  private final Optional<StructType> copyColumns;
  private ColumnChanges columnChanges;
  private XminTrust trust = new Untrusted("it is new", false);

  /** Refuses a lake table that is not the copy of this source. */
  SyncedTable(PlannedTable planned, LakeTable copy, DatabaseId database) {
    this.copy = copy;
    state = copy.state();
    copyColumns = state.map(unused -> copy.schema());
    source =
        planned.continuing(
            state.map(earlier -> adapted(planned, earlier)).orElse(Map.of()),
            state.map(this::typesRead).orElse(Map.of()),
            copy.reservedNames());
    columnChanges = compareColumns();
    Errors.refuse(
        copy.exists() && state.isEmpty(),
        "%s was not made by sync, so it is left alone. Drop or rename it, exclude %s, or give another namespace.",
        copy,
        planned.name());
    if (state.isPresent()) {
      SyncState earlier = state.get();
      Errors.refuse(
          !earlier.source().sameAs(database) || !earlier.table().equals(planned.name()),
          "%s is the copy of another source: %s in %s, of the cluster %s. Drop or rename it, or give another namespace.",
          copy,
          earlier.table(),
          earlier.source().database(),
          earlier.source().system());

      trust = judge(earlier);
    }
  }

  @Override
  public PlannedTable source() {
    return source;
  }

  @Override
  public List<Moment> moments() {
    return state.map(SyncState::moment).stream().toList();
  }

  @Override
  public String location() {
    return copy.toString();
  }

  @Override
  public String forecast() {
    if (state.isEmpty()) {
      return "It would be copied to " + copy + ".";
    }
    return trust instanceof Untrusted why
        ? "All of it would be read, since " + why.reason() + "."
        : "";
  }

  LakeTable copy() {
    return copy;
  }

  /** Returns the state that this run has found, unless there is no copy yet. */
  Optional<SyncState> state() {
    return state;
  }

  StructType columns() {
    return source.read().schema();
  }

  ColumnChanges columnChanges() {
    return columnChanges;
  }

  XminTrust trust() {
    return trust;
  }

  /**
   * Whether rows were probably deleted since the last sync. A condition may hide those rows, so
   * with one nothing is expected.
   */
  boolean expectsDeletes() {
    return source.chosen().conditions().isEmpty()
        && state.filter(earlier -> earlier.countedDeletes() < source.countedDeletes()).isPresent();
  }

  /** Goes on with the types that the table's values have turned out to need. */
  void retype(PlannedTable retyped) {
    source = retyped;
    columnChanges = compareColumns();
    trust = new Untrusted("a column's type could not hold all its values", false);
  }

  /** Whether the copy, as it was last loaded, still has the columns that this run first found. */
  boolean hasSameCopyColumns() {
    return copyColumns.map(copy.schema()::equals).orElse(true);
  }

  /** Describes the added columns and attached partitions, which make old rows count as changed. */
  Optional<String> migration() {
    List<Leaf> attached =
        trust instanceof Trusted trusted
            ? trusted.attached().stream().filter(leaf -> leaf.pages() > 0).toList()
            : List.of();
    List<String> clauses = new ArrayList<>();
    columnChanges.added().forEach(name -> clauses.add("column \"" + name + "\" was added"));
    if (!attached.isEmpty()) {
      String verb = attached.size() == 1 ? " was" : " and " + (attached.size() - 1) + " more were";
      clauses.add("partition " + attached.get(0).sql() + verb + " attached");
    }
    return clauses.stream().reduce((one, other) -> one + ", and " + other);
  }

  private ColumnChanges compareColumns() {
    return state
        .map(earlier -> ColumnChanges.of(source, copyColumns.orElseThrow(), earlier))
        .orElseGet(() -> ColumnChanges.none(source));
  }

  /** Adds to the common rule what only a lake table's schema and state can show. */
  private XminTrust judge(SyncState earlier) {
    if (!columnChanges.migrations().isEmpty()) {
      return new Untrusted(String.join(", and ", columnChanges.migrations()), false);
    } else if (!earlier.distrust().isEmpty() && source.definition().doubt().isEmpty()) {
      return new Untrusted(earlier.distrust(), false);
    }
    XminTrust common = source.trust(earlier.fingerprint(), moments());
    if (common instanceof Untrusted untrusted && earlier.memory().ofVersionOne()) {
      // Version 1 digested masks and time zones in another way, so a mismatch proves no change.
      return new Untrusted(untrusted.reason(), true);
    }
    return common;
  }

  /** Returns the unusual types that the copy has, by the names that their columns have now. */
  private static Map<String, String> adapted(PlannedTable table, SyncState earlier) {
    Map<Integer, String> oldNames =
        earlier.fingerprint().oid() == table.described().oid()
            ? MapUtils.invertMap(earlier.numbers())
            : Map.of();
    Map<String, String> types = new HashMap<>();
    for (Column column : table.described().columns()) {
      String old =
          column
              .origin()
              .map(origin -> oldNames.get(origin.number()))
              .filter(name -> !name.matches(".*_\\d+"))
              .orElse(column.name());
      Optional.ofNullable(earlier.adapted().get(old))
          .ifPresent(type -> types.put(column.name(), type));
    }
    return types;
  }

  /** Returns the types that were read of the columns that the copy still has. */
  private Map<String, String> typesRead(SyncState earlier) {
    Map<String, String> types = new HashMap<>(ColumnChanges.typesRead(earlier));
    types.keySet().retainAll(Set.of(copy.schema().fieldNames()));
    return types;
  }
}
