package dev.eachbatch.internal.copy.parquet;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.job.RunLock;
import dev.eachbatch.internal.copy.parquet.Manifest.TableEntry;
import dev.eachbatch.internal.model.DatabaseId;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ConcurrentSkipListMap;
import org.apache.commons.collections4.ListUtils;
import org.apache.commons.collections4.SetUtils;
import org.apache.hadoop.fs.FileStatus;

/**
 * An export's folder. New parts are {@linkplain StagedParts staged} where no reader sees them. To
 * switch to them, the manifest first says what is to be, then the files move, and then the manifest
 * is marked complete. So the next run can finish a switch that a crash has cut short.
 */
public record ExportFolder(Folder folder) implements Serializable {
  private static final String WORK = RunLock.WORK;

  private static final String MANIFEST = "_manifest.json";

  /** A new manifest is written here, and prevails once whole, as a rename may not be atomic. */
  private static final String NEXT = WORK + "/manifest.json";

  /**
   * No file system swaps several files in one step. While a table's files change, its folder has
   * this invalid Parquet file, so that a reader fails and does not miss rows or see them twice.
   */
  private static final String SWITCHING = "0-refresh-not-finished--run-the-export-again.parquet";

  private static final String DAMAGE = WORK + "/damaged.json";

  /** Returns whether an export has ever written to the folder. */
  public boolean begun() {
    return folder.exists(MANIFEST) || folder.exists(WORK);
  }

  /** Reads the manifest, if there is one. Refuses a folder that holds anything else. */
  public Optional<Manifest> manifest(DatabaseId source) {
    folder.requireFolder();
    Optional<Manifest> found = readNext().or(() -> folder.read(MANIFEST)).map(this::parse);
    if (found.isEmpty()) {
      List<String> names = folder.names("");
      if (names.contains(MANIFEST)) {
        throw Errors.changed(
            "Another export has just begun to write to %s. Run it again when that has ended.",
            folder);
      }
      for (String name : names) {
        Errors.refuse(
            !name.matches("\\..*|lost\\+found|" + WORK),
            "%s is not an export's folder: it has %s, and no %s. Give an empty folder.",
            folder,
            name,
            MANIFEST);
      }
    } else if (!found.get().source().sameAs(source)) {
      DatabaseId other = found.get().source();
      throw Errors.configuration(
          "%s is the export of another database: %s, of the cluster %s, where this is %s, of %s. Give another folder, or delete this one.",
          folder, other.database(), other.system(), source.database(), source.system());
    }
    return found;
  }

  /** Refuses a file that has the name of one of these table folders. */
  public void requireRoom(Set<String> folders) {
    for (FileStatus each : folder.list("")) {
      Errors.refuse(
          each.isFile() && folders.contains(each.getPath().getName()),
          "%s is a file, where a table's folder must be. Move it away.",
          each.getPath());
    }
  }

  /**
   * Claims a new folder, or finishes an interrupted switch as far as its parts are still there, and
   * returns the resulting manifest.
   */
  public Manifest open(Manifest empty, RunLock lock) {
    Manifest manifest = manifest(empty.source()).orElse(empty);
    if (manifest.complete() && !folder.exists(NEXT)) {
      return manifest;
    } else if (manifest.complete()
        || !manifest.tables().isEmpty()
        || !manifest.obsolete().isEmpty()) {
      // Readers must learn of the switch before any file moves.
      settle(lock);
      Set<String> tables =
          manifest.complete()
              ? Set.of()
              : manifest.tables().stream().map(TableEntry::folder).collect(toSet());
      StagedParts staged = StagedParts.read(folder);
      Set<String> present = ConcurrentHashMap.newKeySet();
      Folder.forEach(
          tables, table -> folder.names(table).forEach(file -> present.add(table + "/" + file)));
      Set<String> arriving = manifest.files();
      arriving.removeIf(
          path ->
              (manifest.complete() || present.contains(path))
                  && !staged.files().contains(StagedParts.name(path)));
      return finish(manifest, staged, arriving, tables, lock);
    }
    write(empty, lock);
    return empty;
  }

  /** Returns the parts of the manifest, and those that failed runs have left receipts for. */
  public EarlierParts earlierParts(Manifest manifest) {
    return new EarlierParts(manifest, StagedParts.read(folder), damaged());
  }

  /** Returns the names of the files that a verification has found damaged. */
  public Set<String> damaged() {
    String[] damaged =
        folder.read(DAMAGE).flatMap(text -> Json.read(text, String[].class)).orElse(new String[0]);
    return Set.copyOf(List.of(damaged));
  }

  /** Tells the next export to rewrite these files, even if their checksums are right. */
  public void recordDamage(Set<String> files) {
    folder.write(DAMAGE, Json.write(new TreeSet<>(files)));
  }

  /** Switches to a new manifest: moves its staged parts in, and deletes the parts that it lacks. */
  public void replace(Manifest earlier, Manifest next, RunLock lock) {
    StagedParts staged = StagedParts.read(folder);
    Set<String> added = next.files();
    added.removeAll(earlier.files());
    if (!added.stream().map(StagedParts::name).allMatch(staged::has)) {
      throw lost();
    }
    Manifest switching = next.replacing(earlier);
    if (!added.isEmpty() || !switching.obsolete().isEmpty()) {
      write(switching, lock);
    }
    if (!finish(switching, staged, added, Set.of(), lock).complete()) {
      throw lost();
    }
    staged.clear(added.stream().map(StagedParts::name).collect(toSet()));
    folder.delete(DAMAGE);
  }

  private EachBatchException lost() {
    return Errors.changed(
        "A part that a task has just written is gone from %s. Run the export again.", folder);
  }

  /** Describes, by table, the Parquet files that a reader would take but no export has written. */
  public Map<String, String> strayFiles(Manifest manifest) {
    Map<String, String> found = new ConcurrentSkipListMap<>();
    Folder.forEach(
        manifest.tables(),
        table -> {
          List<String> others = new ArrayList<>(folder.names(table.folder()));
          others.removeAll(Set.copyOf(table.files()));
          others.removeIf(name -> !name.matches("[^_.].*\\.parquet"));
          if (!others.isEmpty()) {
            found.put(
                table.name(),
                "has %s, which the export did not write and will not delete. A reader would take its rows too, so move it away."
                    .formatted(String.join(" and ", others)));
          }
        });
    return found;
  }

  /**
   * Moves the files of a switch. If a part is lost, its table stays unreadable and the manifest
   * incomplete, until a run has written that part again.
   *
   * @param marked the tables in which an interrupted switch may have left its mark
   */
  private Manifest finish(
      Manifest manifest,
      StagedParts staged,
      Set<String> arriving,
      Set<String> marked,
      RunLock lock) {
    Set<String> changing = parents(ListUtils.union(List.copyOf(arriving), manifest.obsolete()));
    String warning = "An export is replacing this table's files.\n";
    Folder.forEach(changing, table -> folder.write(table + "/" + SWITCHING, warning));
    Folder.forEach(manifest.obsolete(), folder::delete);
    Queue<String> lost = new ConcurrentLinkedQueue<>();
    Folder.forEach(
        arriving,
        path -> {
          if (!staged.publish(path)) {
            lost.add(path);
          }
        });
    Folder.forEach(
        SetUtils.difference(SetUtils.union(changing, marked), parents(List.copyOf(lost))),
        table -> folder.delete(table + "/" + SWITCHING));
    Folder.forEach(
        SetUtils.difference(parents(manifest.obsolete()), parents(List.copyOf(manifest.files()))),
        folder::deleteIfEmpty);
    if (!lost.isEmpty()) {
      return manifest;
    }
    write(manifest.completed(), lock);
    return manifest.completed();
  }

  private void write(Manifest manifest, RunLock lock) {
    settle(lock);
    if (folder.isObjectStore()) {
      folder.write(MANIFEST, Json.pretty(manifest));
    } else {
      folder.write(NEXT, Json.pretty(manifest));
      folder.move(NEXT, MANIFEST);
    }
  }

  /** Installs a new manifest that a crash has left in the work folder. */
  private void settle(RunLock lock) {
    lock.require();
    if (readNext().isPresent()) {
      folder.move(NEXT, MANIFEST);
    }
  }

  /** Returns the new manifest, unless there is none or a crash has left only its beginning. */
  private Optional<String> readNext() {
    return folder.read(NEXT).filter(text -> Json.version(text) > 0);
  }

  private Manifest parse(String text) {
    int version = Json.version(text);
    Errors.refuse(
        version > Manifest.VERSION,
        "The manifest of %s has format version %d, and this eachbatch reads up to %d. Use a later release.",
        folder,
        version,
        Manifest.VERSION);
    Optional<Manifest> manifest = Manifest.parse(text);
    if (manifest.isEmpty()) {
      throw Errors.data(
          "%s of %s is damaged, or is not eachbatch's. Restore it, or export to an empty folder.",
          MANIFEST, folder);
    }
    return manifest.get();
  }

  private static Set<String> parents(List<String> paths) {
    return paths.stream().map(path -> path.substring(0, path.indexOf('/'))).collect(toSet());
  }
}
