package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.toMap;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.changes.TableFingerprint.ColumnDigest;
import dev.eachbatch.internal.copy.changes.XminTrust;
import dev.eachbatch.internal.copy.changes.XminTrust.Trusted;
import dev.eachbatch.internal.copy.changes.XminTrust.Untrusted;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.TableCopy;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Moment;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;

/** A source table and its lake table, and how far the latter's state can be trusted. */
final class SyncedTable implements TableCopy {
  private final LakeTable copy;
  private final Optional<SyncState> state;
  private PlannedTable source;
  private ColumnChanges columnChanges = ColumnChanges.NONE;
  private XminTrust trust = new Untrusted("it is new", false);

  /** Refuses a lake table that is not the copy of this source. */
  SyncedTable(PlannedTable planned, LakeTable copy, DatabaseId database) {
    this.copy = copy;
    state = copy.state();
    source = planned;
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
      source = planned.continuing(earlier.adapted(), typesRead(earlier));
      columnChanges = ColumnChanges.of(source, copy.schema(), earlier);
      trust = judge(earlier);
    }
  }

  @Override
  public PlannedTable source() {
    return source;
  }

  @Override
  public List<Moment> moments() {
    return state.map(SyncState::moments).orElse(List.of());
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

  /** Goes on with the types that the table's values have turned out to need. */
  void retype(PlannedTable retyped) {
    source = retyped;
    columnChanges =
        state
            .map(earlier -> ColumnChanges.of(source, copy.schema(), earlier))
            .orElse(columnChanges);
    trust = new Untrusted("a column's type could not hold all its values", false);
  }

  /** Adds to the common rule what only a lake table's schema and state can show. */
  private XminTrust judge(SyncState earlier) {
    Optional<String> reload =
        columnChanges.retyped().entrySet().stream()
            .findFirst()
            .map(each -> "column \"" + each.getKey() + "\" " + each.getValue());
    if (reload.isPresent()) {
      return new Untrusted(reload.get(), false);
    } else if (!earlier.distrust().isEmpty() && source.definition().doubt().isEmpty()) {
      return new Untrusted(earlier.distrust(), false);
    }
    XminTrust common = source.trust(earlier.fingerprint(), earlier.moments());
    if (common instanceof Untrusted untrusted && earlier.memory().ofVersionOne()) {
      // Version 1 digested masks and time zones in another way, so a mismatch proves no change.
      return new Untrusted(untrusted.reason(), true);
    } else if (common instanceof Trusted && !columnChanges.unknown().isEmpty()) {
      return new Untrusted(
          "no finished sync has filled column \"" + columnChanges.unknown().get(0) + "\"", false);
    }
    return common;
  }

  /** Returns the type that each column of the copy was read as. A format may store a wider one. */
  private Map<String, String> typesRead(SyncState earlier) {
    Set<String> held = Set.of(copy.schema().fieldNames());
    return earlier.fingerprint().columns().stream()
        .filter(column -> held.contains(column.name()))
        .collect(
            toMap(ColumnDigest::name, column -> DataType.fromDDL(column.type()).catalogString()));
  }
}
