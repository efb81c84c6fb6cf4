package dev.eachbatch.internal.copy.parquet;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Moment;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.UUID;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.apache.hadoop.fs.FileStatus;

/**
 * An export's folder. New parts wait in a folder of their own, where no reader sees them. The
 * manifest then says what is to be, the files follow, and the manifest says that they have. So the
 * next run can finish a switch that was cut short.
 */
public record ExportFolder(Folder folder) implements Serializable {
  /** Spark and other readers pass over a name that begins with an underscore. */
  static final String WORK = "_eachbatch";

  private static final String MANIFEST = "_manifest.json";

  /** Not every file system renames over a file. While this one is whole, it is the manifest. */
  private static final String NEXT = WORK + "/manifest.json";

  /**
   * No file system swaps several files in one step. While a table's do change, its folder has this
   * one, which is no Parquet, so that a reader fails and does not take some rows twice or miss
   * some.
   */
  private static final String SWITCHING = "0-refresh-not-finished--run-the-export-again.parquet";

  private static final String DAMAGE = WORK + "/damaged.json";
  private static final Pattern RECEIPT = Pattern.compile("receipt-[\\p{XDigit}-]{36}\\.json");

  /**
   * Parts that wait for a switch. The JSON names are a released format, of the manifest's version.
   */
  public record Receipt(int version, Moment moment, List<Part> parts) {}

  private record Versioned(int version) {}

  public static String staged(String file) {
    return WORK + "/" + file;
  }

  /** Whether an export has ever written to it. */
  public boolean begun() {
    return folder.exists(MANIFEST) || folder.exists(WORK);
  }

  /** Empty if the folder is empty or absent. Refuses one that is not an export of this database. */
  public Optional<Manifest> manifest(DatabaseId source) {
    folder.requireFolder();
    Optional<Manifest> found =
        folder
            .read(NEXT)
            .filter(text -> Json.read(text, Versioned.class).isPresent())
            .or(() -> folder.read(MANIFEST))
            .map(this::parse);
    if (found.isEmpty()) {
      List<String> others =
          folder.names("").stream()
              .filter(name -> !name.matches("\\..*|lost\\+found|" + WORK))
              .toList();
      Errors.refuse(
          !others.isEmpty(),
          "%s is not an export's folder: it has %s, and no %s. Give an empty folder.",
          folder,
          others.isEmpty() ? "" : others.get(0),
          MANIFEST);
    }
    found
        .map(Manifest::source)
        .ifPresent(
            other ->
                Errors.refuse(
                    !other.sameAs(source),
                    "%s is the export of another database: %s, of the cluster %s, where this is %s, of %s. Give another folder, or delete this one.",
                    folder,
                    other.database(),
                    other.system(),
                    source.database(),
                    source.system()));
    return found;
  }

  /** Refuses a file that stands where one of these folders must. */
  public void requireRoom(Set<String> folders) {
    for (FileStatus each : folder.list("")) {
      Errors.refuse(
          each.isFile() && folders.contains(each.getPath().getName()),
          "%s is a file, where a table's folder must be. Move it away.",
          each.getPath());
    }
  }

  /**
   * Under the lock: makes a new folder its own, or finishes a switch. Returns the manifest that
   * then holds.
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
      Set<String> all = manifest.tables().stream().map(Manifest.Table::folder).collect(toSet());
      return finish(manifest, manifest.complete() ? Set.of() : all, lock);
    }
    write(empty, lock);
    return empty;
  }

  /** The parts that earlier runs have staged and that are still there, oldest first. */
  public List<Receipt> receipts() {
    Set<String> names = Set.copyOf(folder.names(WORK));
    List<Receipt> all = Collections.synchronizedList(new ArrayList<>());
    Folder.forEach(
        names.stream().filter(RECEIPT.asMatchPredicate()).toList(),
        name ->
            folder
                .read(staged(name))
                .flatMap(text -> Json.read(text, Receipt.class))
                .filter(receipt -> receipt.version() > 0 && receipt.version() <= Manifest.VERSION)
                .ifPresent(
                    receipt ->
                        all.add(
                            new Receipt(
                                receipt.version(),
                                receipt.moment(),
                                receipt.parts().stream()
                                    .filter(
                                        part ->
                                            part.file().isEmpty()
                                                || (Part.FILE.matcher(part.file()).matches()
                                                    && names.contains(part.file())))
                                    .toList()))));
    return all.stream()
        .sorted(Comparator.comparing(receipt -> receipt.moment().horizon()))
        .toList();
  }

  public void record(Moment moment, List<Part> parts) {
    folder.write(
        staged("receipt-" + UUID.randomUUID() + ".json"),
        Json.write(new Receipt(Manifest.VERSION, moment, parts)));
  }

  /** Deletes each staged part but these. */
  public void keepStaged(Set<String> files) {
    Folder.forEach(
        folder.names(WORK).stream()
            .filter(Part.FILE.asMatchPredicate())
            .filter(name -> !files.contains(name))
            .toList(),
        name -> folder.delete(staged(name)));
  }

  /** Tells the next export of files whose checksum is right and whose rows are not. */
  public void recordDamage(Set<String> files) {
    folder.write(DAMAGE, Json.write(new TreeSet<>(files)));
  }

  public Set<String> damage() {
    return folder
        .read(DAMAGE)
        .flatMap(text -> Json.read(text, String[].class))
        .map(files -> Set.copyOf(List.of(files)))
        .orElse(Set.of());
  }

  /** Makes the staged parts of the new manifest take the place of those that it lacks. */
  public void replace(Manifest earlier, Manifest next, RunLock lock) {
    Set<String> waiting = Set.copyOf(folder.names(WORK));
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
    Folder.forEach(
        folder.names(WORK).stream().filter(RECEIPT.asMatchPredicate()).toList(),
        name -> folder.delete(staged(name)));
    folder.delete(DAMAGE);
  }

  /**
   * By table: the Parquet files in its folder that the export did not write, and that a reader
   * would take.
   */
  public Map<String, List<String>> strangers(Manifest manifest) {
    Set<String> own = manifest.files();
    Map<String, List<String>> found = new ConcurrentSkipListMap<>();
    Folder.forEach(
        manifest.tables(),
        table -> {
          List<String> others =
              folder.names(table.folder()).stream()
                  .filter(
                      name ->
                          name.matches("[^_.].*\\.parquet")
                              && !own.contains(table.folder() + "/" + name))
                  .toList();
          if (!others.isEmpty()) {
            found.put(table.name(), others);
          }
        });
    return found;
  }

  /**
   * The second argument has the folders in which a switch that was cut short may have left its
   * mark.
   */
  private Manifest finish(Manifest manifest, Set<String> marked, RunLock lock) {
    Set<String> waiting = Set.copyOf(folder.names(WORK));
    List<String> arriving =
        manifest.files().stream().filter(path -> waiting.contains(name(path))).toList();
    Set<String> changing = parents(ListUtils.union(arriving, manifest.obsolete()));
    Folder.forEach(
        changing,
        table ->
            folder.write(table + "/" + SWITCHING, "An export is replacing this table's files.\n"));
    Folder.forEach(manifest.obsolete(), folder::delete);
    Folder.forEach(arriving, path -> folder.move(staged(name(path)), path));
    Folder.forEach(
        Stream.concat(changing.stream(), marked.stream()).distinct().toList(),
        table -> folder.delete(table + "/" + SWITCHING));
    Folder.forEach(parents(manifest.obsolete()), folder::deleteIfEmpty);
    write(manifest.completed(), lock);
    return manifest.completed();
  }

  private void write(Manifest manifest, RunLock lock) {
    settle(lock);
    folder.write(NEXT, Json.pretty(manifest));
    install();
  }

  /** Installs a manifest that a crash has left waiting. */
  private void settle(RunLock lock) {
    lock.require();
    if (folder.read(NEXT).flatMap(text -> Json.read(text, Versioned.class)).isPresent()) {
      install();
    }
  }

  private void install() {
    folder.move(NEXT, MANIFEST);
  }

  private Manifest parse(String text) {
    int version = Json.read(text, Versioned.class).map(Versioned::version).orElse(0);
    Errors.refuse(
        version > Manifest.VERSION,
        "The manifest of %s has format version %d, and this eachbatch reads up to %d. Use a later release.",
        folder,
        version,
        Manifest.VERSION);
    return Manifest.parse(text)
        .filter(Manifest::wellFormed)
        .orElseThrow(
            () ->
                Errors.data(
                    "%s of %s is damaged, or is not eachbatch's. Restore it, or export to an empty folder.",
                    MANIFEST, folder));
  }

  private static Set<String> parents(List<String> paths) {
    return paths.stream().map(path -> path.substring(0, path.indexOf('/'))).collect(toSet());
  }

  private static String name(String path) {
    return path.substring(path.indexOf('/') + 1);
  }
}
