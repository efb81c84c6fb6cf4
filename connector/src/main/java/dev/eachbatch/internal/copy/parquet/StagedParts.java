package dev.eachbatch.internal.copy.parquet;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toSet;

import com.fasterxml.jackson.annotation.JsonSetter;
import com.fasterxml.jackson.annotation.Nulls;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.job.RunLock;
import dev.eachbatch.internal.copy.parquet.Manifest.TableEntry;
import dev.eachbatch.internal.model.Moment;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.regex.Pattern;
import org.apache.commons.collections4.SetUtils;

/**
 * The parts that have been written for an export, and that no reader sees yet. Each is a file in
 * the work folder or, on an object store, a pending upload that a receipt records.
 *
 * @param receipts oldest first
 * @param files the names of the parts that are files
 * @param uploads the other parts, by their names
 */
public record StagedParts(
    Folder folder, List<Receipt> receipts, Set<String> files, Map<String, PendingUpload> uploads) {
  private static final Pattern RECEIPT = Pattern.compile("receipt-[\\p{XDigit}-]{36}\\.json");

  /**
   * A record of staged parts, from which a run after a crash can take them over. The JSON names are
   * a stored format.
   */
  record Receipt(
      int version,
      Moment moment,
      List<TableEntry> tables,
      @JsonSetter(nulls = Nulls.AS_EMPTY) List<PendingUpload> uploads) {}

  /** Returns the path of a file in the work folder. */
  public static String path(String file) {
    return RunLock.WORK + "/" + file;
  }

  static String name(String path) {
    return path.substring(path.indexOf('/') + 1);
  }

  static StagedParts read(Folder folder) {
    List<String> names = folder.names(RunLock.WORK);
    Queue<Receipt> receipts = new ConcurrentLinkedQueue<>();
    Folder.forEach(
        names.stream().filter(RECEIPT.asMatchPredicate()).toList(),
        name ->
            folder
                .read(path(name))
                .flatMap(text -> Json.readWhole(text, Receipt.class))
                .filter(
                    receipt -> receipt.version == Manifest.VERSION && receipt.moment.wellFormed())
                .ifPresent(receipts::add));
    Map<String, PendingUpload> uploads = new HashMap<>();
    receipts.forEach(
        receipt -> receipt.uploads.forEach(upload -> uploads.put(name(upload.path()), upload)));
    return new StagedParts(
        folder,
        receipts.stream()
            .sorted(Comparator.comparing(receipt -> receipt.moment.horizon()))
            .toList(),
        names.stream().filter(Part.FILE.asMatchPredicate()).collect(toSet()),
        uploads);
  }

  /**
   * Writes a receipt for parts that have just been staged. The entries have those that a later run
   * may keep.
   */
  public static void record(
      Folder folder, Moment moment, List<TableEntry> tables, List<PendingUpload> uploads) {
    folder.write(
        path("receipt-" + UUID.randomUUID() + ".json"),
        Json.write(new Receipt(Manifest.VERSION, moment, tables, uploads)));
  }

  boolean has(String file) {
    return files.contains(file) || uploads.containsKey(file);
  }

  /** Drops every staged part except these files. */
  public void keepOnly(Set<String> kept) {
    Folder.forEach(SetUtils.difference(files, kept), name -> folder.delete(path(name)));
    Folder.forEach(
        SetUtils.difference(uploads.keySet(), kept),
        name -> requireNonNull(uploads.get(name)).abort(folder));
  }

  /** Makes a part appear at its path in the export, and returns false if the part is lost. */
  boolean publish(String path) {
    if (files.contains(name(path))) {
      folder.move(path(name(path)), path);
      return true;
    }
    return Optional.ofNullable(uploads.get(name(path)))
        .filter(upload -> upload.path().equals(path) && upload.complete(folder))
        .isPresent();
  }

  /** Drops all that is left once these files have been published. */
  void clear(Set<String> published) {
    keepOnly(published);
    if (folder.isObjectStore()) {
      PendingUpload.abortAll(folder);
    }
    Folder.forEach(
        folder.names(RunLock.WORK).stream().filter(RECEIPT.asMatchPredicate()).toList(),
        name -> folder.delete(path(name)));
  }
}
