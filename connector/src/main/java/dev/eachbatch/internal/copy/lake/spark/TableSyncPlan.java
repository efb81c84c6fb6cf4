package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.toMap;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.changes.TableFacts;
import dev.eachbatch.internal.copy.changes.TableStamp;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.lake.SyncSql;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.selection.ChosenTable;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.SinceSql;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;

/** A table and its copy, and what the copy's state is still worth. */
final class TableSyncPlan {
  final PlannedTable source;
  final LakeTable copy;
  final StructType columns;
  final Optional<MergeKey> key;

  /** Empty if there is no copy yet. */
  final Optional<SyncState> state;

  final TableFacts facts;
  final Optional<ColumnChanges> columnChanges;

  /** Why only all its rows would tell what the copy should hold, if so. */
  final Optional<String> distrust;

  /** The partitions that were attached since. */
  final List<Leaf> attached;

  /** The session is under the job's snapshot. Refuses a copy that is not this table's. */
  TableSyncPlan(
      Session session,
      DatabaseState origin,
      PlannedTable planned,
      LakeTable copy,
      Map<String, TextRow> catalog) {
    this.copy = copy;
    state = copy.state();
    this.source =
        state
            .map(earlier -> planned.continuing(earlier.adapted(), types(earlier, copy)))
            .orElse(planned);
    columns = source.read().schema();
    key = MergeKey.of(source);
    Errors.refuse(
        copy.exists() && state.isEmpty(),
        "%s was not made by sync, so it is left alone. Drop or rename it, exclude %s, or give another namespace.",
        copy,
        source.name());
    state.ifPresent(
        earlier ->
            Errors.refuse(
                !isOf(earlier, origin, planned),
                "%s is the copy of another source: %s in %s, of the cluster %s. Drop or rename it, or give another namespace.",
                copy,
                earlier.table(),
                earlier.source().database(),
                earlier.source().system()));
    facts = facts(source, catalog);
    columnChanges = state.map(earlier -> ColumnChanges.of(source, copy.schema(), earlier));
    distrust = state.flatMap(earlier -> distrust(earlier, origin.moment()));
    Set<Long> arrivals =
        !surveyed() || source.target().table().kind() != Table.Kind.PARTITIONED
            ? Set.of()
            : session
                .rows(SinceSql.arrivals(source.target().table().oid(), horizon(), false))
                .stream()
                .filter(row -> row.flag("attached"))
                .map(row -> row.number("oid"))
                .collect(toSet());
    attached =
        source.leaves().stream()
            .filter(leaf -> arrivals.contains(leaf.oid()) && leaf.pages() > 0)
            .toList();
  }

  /** The same pair, with the types that its values have turned out to need. */
  TableSyncPlan(TableSyncPlan same, PlannedTable retyped) {
    source = retyped;
    copy = same.copy;
    state = same.state;
    columns = source.read().schema();
    key = MergeKey.of(source);
    facts = facts(source, same.facts.catalog());
    columnChanges = state.map(earlier -> ColumnChanges.of(source, copy.schema(), earlier));
    distrust = state.map(earlier -> "a column's type could not hold all its values");
    attached = List.of();
  }

  /** The type that each column of the copy was read as. A format may store a wider one. */
  private static Map<String, String> types(SyncState state, LakeTable copy) {
    Set<String> held = Set.of(copy.schema().fieldNames());
    return state.stamp().columns().stream()
        .filter(column -> held.contains(column.name()))
        .collect(
            toMap(
                TableStamp.Column::name,
                column -> DataType.fromDDL(column.type()).catalogString()));
  }

  static boolean isOf(SyncState state, DatabaseState origin, PlannedTable table) {
    return state.source().sameAs(origin.source()) && state.table().equals(table.name());
  }

  /** Whether a survey tells which rows have changed. */
  boolean surveyed() {
    return state.isPresent() && distrust.isEmpty();
  }

  /** PostgreSQL's SQL for the rows of a share that the copy may lack. */
  String changed(TableSlice share) {
    return attached.contains(share.pages().orElseThrow().leaf())
        ? "true"
        : SyncSql.changed(
            horizon(),
            source.attributes().stream()
                .map(MappedColumn::name)
                .filter(name -> List.of(added().fieldNames()).contains(source.columns().name(name)))
                .toList());
  }

  /** Whether the copy's rows are in doubt only because the server has restarted. */
  boolean restarted() {
    return distrust.equals(Optional.of(Moment.ReloadReason.RESTART.toString()));
  }

  StructType added() {
    return columnChanges.map(ColumnChanges::added).orElseGet(StructType::new);
  }

  private long horizon() {
    return state.orElseThrow().moment().horizon();
  }

  private Optional<String> distrust(SyncState earlier, Moment now) {
    ColumnChanges changes = columnChanges.orElseThrow();
    return changes.retyped().entrySet().stream()
        .findFirst()
        .map(each -> "column \"" + each.getKey() + "\" " + each.getValue())
        .or(source::doubt)
        .or(() -> Optional.of(earlier.distrust()).filter(why -> !why.isEmpty()))
        .or(() -> earlier.breach(now).map(Moment.ReloadReason::toString))
        .or(() -> facts.change(earlier.stamp()))
        .or(
            () ->
                changes.unknown().stream()
                    .findFirst()
                    .map(name -> "no finished sync has filled column \"" + name + "\""));
  }

  private static TableFacts facts(PlannedTable table, Map<String, TextRow> catalog) {
    ChosenTable chosen = table.chosen();
    List<TableFacts.Read> columns = new ArrayList<>();
    for (MappedColumn column : table.attributes()) {
      Set<String> inputs =
          new HashSet<>(
              SqlText.names(
                  String.join(
                      "\n",
                      chosen.masks().containsKey(column.name())
                          ? table.expressions()
                          : table.filters())));
      inputs.add(column.name());
      if (!chosen.unchecked().contains(column.name())) {
        columns.add(
            new TableFacts.Read(
                table.columns().name(column.name()),
                column.mapping().sparkType().sql(),
                column.select(),
                inputs));
      }
    }
    Map<String, String> masked = new TreeMap<>(chosen.masks());
    masked.replaceAll((column, sql) -> "");
    boolean known = table.doubt().isEmpty();
    return new TableFacts(
        table.target().table().oid(),
        known
            ? table
                .stamps()
                .context(
                    table.target(),
                    table.filters(),
                    List.of(masked, new TreeSet<>(chosen.omitted())))
            : List.of(),
        known && !masked.isEmpty() && chosen.unchecked().isEmpty()
            ? table.stamps().context(table.target(), table.expressions(), List.of())
            : List.of(),
        columns,
        catalog);
  }
}
