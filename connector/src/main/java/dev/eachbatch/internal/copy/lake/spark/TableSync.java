package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.changes.XminTrust.Trusted;
import dev.eachbatch.internal.copy.changes.XminTrust.Untrusted;
import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.TableResult;
import dev.eachbatch.internal.copy.job.TableResult.State;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.SliceFrames;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Makes one lake table equal its source: creates it, merges into it, reloads it, or leaves it. */
final class TableSync {
  /** From this share of changed rows, a merge no longer spares the server enough to be worth it. */
  private static final double RELOAD_SHARE = 0.2;

  /** With fewer changed rows than this, a merge is quick whatever their share. */
  private static final long FEW_ROWS = 10_000;

  /** A load writes one file for about this many bytes on the server's disk. */
  private static final long FILE_BYTES = 1 << 30;

  private final SyncedTable table;
  private final PlannedTable source;
  private final LakeTable copy;
  private final StructType columns;
  private final List<String> added;
  private final SliceFrames frames;
  private final StateWriter state;
  private final boolean remembersOthers;

  /** See {@link StateWriter#isStale} for the last argument. */
  TableSync(SyncedTable table, SliceFrames frames, StateWriter state, boolean remembersOthers) {
    this.table = table;
    this.source = table.source();
    this.copy = table.copy();
    this.columns = table.columns();
    this.added = table.columnChanges().added();
    this.frames = frames;
    this.state = state;
    this.remembersOthers = remembersOthers;
  }

  /** The changes are present if the table's xmin is trusted. */
  TableResult run(Optional<Changes> changes) {
    if (table.state().isEmpty()) {
      return create();
    } else if (table.trust() instanceof Untrusted untrusted) {
      return reload(untrusted.reason(), untrusted.mayBeSame());
    }
    return update(table.state().get(), changes.orElseThrow());
  }

  private TableResult update(SyncState earlier, Changes changes) {
    long held = copy.count();
    boolean touchedByOthers = earlier.settled() && copy.commits().anySince(earlier.commit());
    if (earlier.settled() && held != earlier.rows()) {
      return reload("something else has changed the copy", false);
    } else if (touchedByOthers && !copy.commits().harmlessSince(earlier.commit())) {
      return reload("something else has changed the copy, or rolled it back", true);
    } else if (changes.count() == 0 && changes.rows() == held) {
      if (added.isEmpty()) {
        return unchanged(held, touchedByOthers || state.isStale(remembersOthers));
      }
      beginMerge();
      return merged(held, Merge.Counts.NOTHING);
    }
    // While a transaction is open, rows that are newer than it look changed in the next run too.
    boolean mayBeSame =
        changes.rows() == held && earlier.moment().horizon() < earlier.moment().next();
    Optional<MergeKey> key = MergeKey.of(source);
    Optional<String> obstacle = whyNoMerge(key.isPresent(), changes, held);
    return obstacle.isPresent()
        ? reload(obstacle.get(), mayBeSame)
        : merge(key.orElseThrow(), changes, held);
  }

  private Optional<String> whyNoMerge(boolean hasKey, Changes changes, long held) {
    Optional<String> reserved = copy.reservedName(columns);
    long touched = changes.count() + Math.max(0, held - changes.rows());
    if (reserved.isPresent()) {
      return Optional.of(
          "it has changed, and the format cannot merge a column named " + reserved.get());
    } else if (source.described().primaryKey().isEmpty()) {
      return Optional.of("it has changed, and has no primary key");
    } else if (!hasKey) {
      return Optional.of("it has changed, and its primary key is masked or left out");
    } else if (changes.count() == changes.rows()) {
      return Optional.of(migration().orElse("none of its earlier rows is left as it was"));
    } else if (touched > Math.max(FEW_ROWS, RELOAD_SHARE * changes.rows())) {
      return Optional.of(migration().orElse("so much has changed that a merge would be slower"));
    }
    return Optional.empty();
  }

  private TableResult create() {
    state.create(columns);
    try {
      readAll(this::overwrite);
    } catch (Exception e) {
      // A reader must not take the empty table for the copy of an empty source.
      try {
        copy.drop();
      } catch (Exception also) {
        e.addSuppressed(also);
      }
      throw e;
    }
    long rows = copy.count();
    state.finish(rows);
    String name = source.chosen().relation().name().toLowerCase(Locale.ROOT);
    String renamed =
        copy.name().toLowerCase(Locale.ROOT).endsWith(name) ? "" : "Its copy is " + copy + ". ";
    return result(State.WRITTEN, rows, rows, 0, (renamed + doubt()).strip());
  }

  /** Rows that may be the same are compared first, so that the copy need get no new files. */
  private TableResult reload(String why, boolean mayBeSame) {
    if (!mayBeSame || !table.columnChanges().sameSchema()) {
      return load(why, this::readAll);
    }
    try (CachedFrames cached = new CachedFrames()) {
      CachedFrames.Counted all =
          frames.read(source.name(), columns, source.slices(), cached::cache);
      return Hashes.same(all.rows(), copy.rows(columns), columns)
          ? unchanged(all.count(), true)
          : load(why, writer -> writer.accept(all.rows()));
    }
  }

  /** Replaces all rows. The reader gives them to the writer that it is passed. */
  private TableResult load(String why, Consumer<Consumer<Dataset<Row>>> reader) {
    DepartingRows departing = new DepartingRows(table);
    state.beginLoad();
    if (table.columnChanges().retyped().isEmpty()) {
      addColumns();
      reader.accept(this::overwrite);
    } else {
      reader.accept(rows -> copy.replace(rows, columns, state.loading()));
    }
    long rows = copy.count();
    state.finish(rows);
    return result(
        State.RELOADED,
        rows,
        rows,
        departing.count(rows),
        "It was loaded again, since " + why + ".");
  }

  private TableResult merge(MergeKey key, Changes changes, long held) {
    Optional<Merge.Counts> counts;
    try (CachedFrames cached = new CachedFrames()) {
      counts = new Merge(table, key, frames, cached).run(changes, held, this::beginMerge);
    }
    if (counts.isEmpty()) {
      return reload("its keys and those of the copy do not add up", false);
    } else if (counts.get().equals(Merge.Counts.NOTHING) && added.isEmpty()) {
      return unchanged(held, true);
    }
    return merged(changes.rows(), counts.get());
  }

  private void beginMerge() {
    state.beginMerge();
    addColumns();
  }

  private TableResult merged(long rows, Merge.Counts counts) {
    state.finish(rows);
    String detail = migration().map(what -> StringUtils.capitalize(what) + ".").orElse("");
    return result(State.MERGED, rows, counts.written(), counts.deleted(), detail);
  }

  private TableResult unchanged(long rows, boolean renewState) {
    if (renewState) {
      state.finish(rows);
    }
    return result(State.UNCHANGED, rows, 0, 0, doubt());
  }

  /** Describes the added columns and attached partitions, which make old rows count as changed. */
  private Optional<String> migration() {
    List<Leaf> attached =
        table.trust() instanceof Trusted trusted
            ? trusted.attached().stream().filter(leaf -> leaf.pages() > 0).toList()
            : List.of();
    List<String> clauses = new ArrayList<>();
    added.forEach(name -> clauses.add("column \"" + name + "\" was added"));
    if (!attached.isEmpty()) {
      String verb = attached.size() == 1 ? " was" : " and " + (attached.size() - 1) + " more were";
      clauses.add("partition " + attached.get(0).sql() + verb + " attached");
    }
    return clauses.stream().reduce((one, other) -> one + ", and " + other);
  }

  private String doubt() {
    return source
        .definition()
        .doubt()
        .map(why -> "Each run reads all of it, since " + why + ".")
        .orElse("");
  }

  /** Looks at the copy anew, since a merge that has given up may have added the columns. */
  private void addColumns() {
    Set<String> present = Set.of(copy.refresh().schema().fieldNames());
    StructField[] missing =
        Stream.of(columns.fields())
            .filter(field -> !present.contains(field.name()))
            .toArray(StructField[]::new);
    if (missing.length > 0) {
      copy.add(new StructType(missing));
    }
  }

  private void readAll(Consumer<Dataset<Row>> writer) {
    frames.read(
        source.name(),
        columns,
        source.slices(),
        rows -> {
          writer.accept(rows);
          return true;
        });
  }

  private void overwrite(Dataset<Row> rows) {
    Table described = source.described();
    long files = described.bytes() / FILE_BYTES;
    copy.overwrite(rows, columns, files == 0 ? 0 : Math.max(1, described.rows() / files));
  }

  private TableResult result(State what, long rows, long moved, long deleted, String detail) {
    return TableResult.of(source.name(), what, source.strategy(), Amount.ofRows(rows), detail)
        .moving(Amount.ofRows(moved), deleted);
  }
}
