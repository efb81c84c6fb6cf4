package dev.eachbatch.internal.copy.parquet;

import dev.eachbatch.internal.copy.changes.TableFingerprint;
import dev.eachbatch.internal.copy.changes.XminTrust;
import dev.eachbatch.internal.copy.parquet.Manifest.TableEntry;
import dev.eachbatch.internal.model.Moment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.BiFunction;

/** The parts that an export may keep: the manifest's, and those that a failed run has staged. */
public final class EarlierParts {
  /**
   * A part, and how it can be proved unchanged.
   *
   * @param path the path of its file in the export's folder
   * @param upload present if the part is a pending upload, so that it has no file to read
   */
  public record EarlierPart(
      Part part, String path, Optional<PendingUpload> upload, XminTrust trust) {}

  /** The parts that one run has left of one table. */
  private record Version(Moment moment, TableEntry table, boolean staged) {}

  private final Map<String, List<Version>> byTable = new HashMap<>();
  private final StagedParts staged;
  private final Set<String> published;
  private final Set<String> damaged;

  /** The damaged files are given by their names. */
  EarlierParts(Manifest manifest, StagedParts staged, Set<String> damaged) {
    this.published = manifest.complete() ? manifest.files() : Set.of();
    this.staged = staged;
    this.damaged = damaged;
    add(manifest.moment(), manifest.tables(), false);
    staged.receipts().forEach(receipt -> add(receipt.moment(), receipt.tables(), true));
  }

  /** Drops every staged part except these files. */
  public void keepStaged(Set<String> files) {
    staged.keepOnly(files);
  }

  /** Returns whether a run has failed since the manifest was written. */
  public boolean anyStaged() {
    return byTable.values().stream().flatMap(List::stream).anyMatch(Version::staged);
  }

  /**
   * Returns, by its start, the latest part whose file would do for a table if its rows are the
   * same.
   *
   * @param columns the columns that this run will write
   * @param judge applies {@link XminTrust#of} to the table
   */
  public Map<Part.Start, EarlierPart> of(
      String table,
      String folder,
      List<Manifest.ColumnEntry> columns,
      BiFunction<TableFingerprint, List<Moment>, XminTrust> judge) {
    Map<Part.Start, EarlierPart> found = new HashMap<>();
    for (Version version : byTable.getOrDefault(table, List.of())) {
      TableEntry then = version.table;
      if (!then.folder().equals(folder) || !then.columns().equals(columns)) {
        continue;
      }
      XminTrust trust = judge.apply(then.fingerprint(), List.of(version.moment));
      if (trust instanceof XminTrust.Untrusted untrusted && !untrusted.mayBeSame()) {
        continue;
      }
      for (Part part : then.parts()) {
        boolean lost =
            version.staged
                && part.hasFile()
                && (!staged.has(part.file()) || published.contains(then.path(part.file())));
        if (!lost && !damaged.contains(part.file())) {
          String path = version.staged ? StagedParts.path(part.file()) : then.path(part.file());
          found.put(
              part.start(),
              new EarlierPart(
                  part,
                  path,
                  Optional.ofNullable(version.staged ? staged.uploads().get(part.file()) : null),
                  trust));
        }
      }
    }
    return found;
  }

  private void add(Moment moment, List<TableEntry> tables, boolean isStaged) {
    for (TableEntry table : tables) {
      byTable
          .computeIfAbsent(table.name(), name -> new ArrayList<>())
          .add(new Version(moment, table, isStaged));
    }
  }
}
