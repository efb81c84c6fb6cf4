package dev.eachbatch.internal.copy.parquet;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.job.RunLock;
import dev.eachbatch.internal.copy.parquet.Manifest.TableEntry;
import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Moment;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import java.util.TreeSet;
import java.util.UUID;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.regex.Pattern;
import org.apache.commons.collections4.ListUtils;
import org.apache.commons.collections4.SetUtils;
import org.apache.hadoop.fs.FileStatus;

/**
 * An export's folder. New parts are staged in a subfolder, where no reader sees them. To switch to
 * them, the manifest first says what is to be, then the files move, and then the manifest is marked
 * complete. So the next run can finish a switch that a crash has cut short.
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
  private static final Pattern RECEIPT = Pattern.compile("receipt-[\\p{XDigit}-]{36}\\.json");

  /** A record of staged parts, from which a run after a crash can take them over. */
  record Receipt(int version, Moment moment, List<TableEntry> tables) {}

  public static String staged(String file) {
    return WORK + "/" + file;
  }

  /** Returns whether an export has ever written to the folder. */
  public boolean begun() {
    return folder.exists(MANIFEST) || folder.exists(WORK);
  }

  /** Reads the manifest, if there is one. Refuses a folder that holds anything else. */
  public Optional<Manifest> manifest(DatabaseId source) {
    folder.requireFolder();
    Optional<Manifest> found = readNext().or(() -> folder.read(MANIFEST)).map(this::parse);
    if (found.isEmpty()) {
      for (String name : folder.names("")) {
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

  /** Claims a new folder, or finishes an interrupted switch, and returns the resulting manifest. */
  public Manifest open(Manifest empty, RunLock lock) {
    Manifest manifest = manifest(empty.source()).orElse(empty);
    if (manifest.complete() && !folder.exists(NEXT)) {
      return manifest;
    } else if (manifest.complete()
        || !manifest.tables().isEmpty()
        || !manifest.obsolete().isEmpty()) {
      // Readers must learn of the switch before any file moves.
      settle(lock);
      Set<String> all = manifest.tables().stream().map(TableEntry::folder).collect(toSet());
      return finish(manifest, manifest.complete() ? Set.of() : all, lock);
    }
    write(empty, lock);
    return empty;
  }

  /** Returns the parts of the manifest, and those that failed runs have left receipts for. */
  public EarlierParts earlierParts(Manifest manifest) {
    Queue<Receipt> receipts = new ConcurrentLinkedQueue<>();
    Folder.forEach(waiting(RECEIPT), name -> readReceipt(name).ifPresent(receipts::add));
    List<Receipt> ordered = new ArrayList<>(receipts);
    ordered.sort(Comparator.comparing(receipt -> receipt.moment.horizon()));
    String[] damaged =
        folder.read(DAMAGE).flatMap(text -> Json.read(text, String[].class)).orElse(new String[0]);
    return new EarlierParts(manifest, ordered, waiting(Part.FILE), Set.copyOf(List.of(damaged)));
  }

  /** Writes a receipt for the parts of these entries, which have just been staged. */
  public void record(Moment moment, List<TableEntry> tables) {
    String name = "receipt-" + UUID.randomUUID() + ".json";
    folder.write(staged(name), Json.write(new Receipt(Manifest.VERSION, moment, tables)));
  }

  /** Deletes every staged part except these files. */
  public void keepStaged(Set<String> files) {
    Folder.forEach(
        SetUtils.difference(waiting(Part.FILE), files), name -> folder.delete(staged(name)));
  }

  /** Tells the next export to rewrite these files, even if their checksums are right. */
  public void recordDamage(Set<String> files) {
    folder.write(DAMAGE, Json.write(new TreeSet<>(files)));
  }

  /** Switches to a new manifest: moves its staged parts in, and deletes the parts that it lacks. */
  public void replace(Manifest earlier, Manifest next, RunLock lock) {
    Set<String> waiting = waiting(Part.FILE);
    Set<String> added = next.files();
    added.removeAll(earlier.files());
    for (String path : added) {
      if (!waiting.contains(name(path))) {
        throw Errors.changed(
            "%s is gone from %s, where a task has just written it. Run the export again.",
            name(path), folder.path(WORK));
      }
    }
    Manifest switching = next.replacing(earlier);
    if (!added.isEmpty() || !switching.obsolete().isEmpty()) {
      write(switching, lock);
    }
    finish(switching, Set.of(), lock);
    keepStaged(Set.of());
    Folder.forEach(waiting(RECEIPT), name -> folder.delete(staged(name)));
    folder.delete(DAMAGE);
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

  /** Moves the files of a switch. An interrupted one may have left its mark in {@code marked}. */
  private Manifest finish(Manifest manifest, Set<String> marked, RunLock lock) {
    Set<String> waiting = waiting(Part.FILE);
    List<String> arriving =
        manifest.files().stream().filter(path -> waiting.contains(name(path))).toList();
    Set<String> changing = parents(ListUtils.union(arriving, manifest.obsolete()));
    String warning = "An export is replacing this table's files.\n";
    Folder.forEach(changing, table -> folder.write(table + "/" + SWITCHING, warning));
    Folder.forEach(manifest.obsolete(), folder::delete);
    Folder.forEach(arriving, path -> folder.move(staged(name(path)), path));
    Folder.forEach(
        SetUtils.union(changing, marked), table -> folder.delete(table + "/" + SWITCHING));
    Folder.forEach(parents(manifest.obsolete()), folder::deleteIfEmpty);
    write(manifest.completed(), lock);
    return manifest.completed();
  }

  private void write(Manifest manifest, RunLock lock) {
    settle(lock);
    folder.write(NEXT, Json.pretty(manifest));
    folder.move(NEXT, MANIFEST);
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

  private Optional<Receipt> readReceipt(String name) {
    return folder
        .read(staged(name))
        .flatMap(text -> Json.readWhole(text, Receipt.class))
        .filter(receipt -> receipt.version == Manifest.VERSION && receipt.moment.wellFormed());
  }

  /** Returns the names in the work folder that match a pattern. */
  private Set<String> waiting(Pattern names) {
    return folder.names(WORK).stream().filter(names.asMatchPredicate()).collect(toSet());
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

  private static String name(String path) {
    return path.substring(path.indexOf('/') + 1);
  }
}
