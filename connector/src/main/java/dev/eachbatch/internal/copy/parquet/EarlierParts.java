package dev.eachbatch.internal.copy.parquet;

import dev.eachbatch.internal.model.Moment;
import java.io.Serializable;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * The parts that an export may keep: those of the manifest, and those that a run has left staged.
 */
public final class EarlierParts {
  /**
   * One of them.
   *
   * @param path of its file, in the export's folder
   * @param horizon that of the moment at which it was last known to be right; or null, if the
   *     server has restarted since, so that only its rows can tell
   */
  public record Earlier(Part part, String path, @Nullable Long horizon) implements Serializable {}

  public static final EarlierParts NONE = new EarlierParts();

  private final Map<List<Object>, Earlier> byPlace = new HashMap<>();

  private EarlierParts() {}

  public EarlierParts(
      Moment now,
      Optional<Manifest> manifest,
      List<ExportFolder.Receipt> receipts,
      Set<String> damaged) {
    manifest.ifPresent(
        each ->
            each.tables()
                .forEach(
                    table ->
                        add(
                            table.parts(),
                            file -> table.folder() + "/" + file,
                            each.moment(),
                            now)));
    receipts.forEach(each -> add(each.parts(), ExportFolder::staged, each.moment(), now));
    byPlace.values().removeIf(earlier -> damaged.contains(earlier.part().file()));
  }

  /** The latest with that stamp that begins at that page. */
  public Optional<Earlier> at(String stamp, long page) {
    return Optional.ofNullable(byPlace.get(List.of(stamp, page)));
  }

  private void add(List<Part> parts, UnaryOperator<String> path, Moment then, Moment now) {
    Optional<Moment.ReloadReason> breach = now.breach(then);
    if (breach.isEmpty() || breach.get() == Moment.ReloadReason.RESTART) {
      parts.stream()
          .filter(part -> !part.stamp().isEmpty())
          .forEach(
              part ->
                  byPlace.put(
                      List.of(part.stamp(), part.fromPage()),
                      new Earlier(
                          part,
                          path.apply(part.file()),
                          breach.isEmpty() ? then.horizon() : null)));
    }
  }
}
