package dev.eachbatch.internal.copy.parquet.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.DatabaseJob;
import dev.eachbatch.internal.copy.job.spark.Outcome;
import dev.eachbatch.internal.copy.job.spark.Outcome.Amount;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.parquet.ExportFolder;
import dev.eachbatch.internal.copy.parquet.Manifest;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.copy.parquet.spark.PartCheck.Verdict;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;

/** Checks an export's files against its manifest, and their rows against the database. */
public final class Verifier {
  private static final int MOST_PARTS_NAMED = 3;

  static final String ROUNDED =
      "the database has a value that the file's type cannot hold, and an earlier eachbatch may have rounded it";

  private Verifier() {}

  /** Whether the path leads to an export, whole or not. */
  public static boolean isExport(SparkSession spark, String path) {
    return Exporter.folder(spark, path).begun();
  }

  public static Outcome verify(
      SparkSession spark, Options options, Choices given, String path, Outcome.Listener listener) {
    ExportFolder dir = Exporter.folder(spark, path);
    SharedFolder shared = new SharedFolder(dir.folder(), "");
    try (DatabaseJob job = new DatabaseJob(spark, options, "verify")) {
      DatabaseState origin = job.origin();
      Manifest manifest =
          dir.manifest(origin.source())
              .orElseThrow(() -> Errors.configuration("There is no export in %s.", dir.folder()));
      if (!manifest.complete()) {
        return new Outcome(
            false,
            List.of(),
            List.of("The export in %s is not complete. Run export again.".formatted(dir.folder())));
      }
      StoredChoices stored = manifest.stored();
      StoredChoices.requireMasks(given, List.of(stored), dir.folder().toString());
      if (!stored.agreeWith(job.session(), given)) {
        throw StoredChoices.disagreement(dir.folder().toString());
      }
      Map<String, String> unreadable = new ConcurrentHashMap<>();
      List<PlannedTable> planned =
          job.plan(
              origin,
              stored.toVerify(job.session(), given),
              (table, error) -> {
                boolean exported =
                    manifest.tables().stream().anyMatch(each -> each.name().equals(table));
                if (error.kind() != Kind.CONFIGURATION
                    && (exported || error.kind() != Kind.PERMISSION)) {
                  throw error;
                }
                unreadable.put(table, "" + error.getMessage());
              });
      Map<String, ExportedTable> present = new TreeMap<>();
      ExportedTable.all(planned, Optional.of(manifest))
          .forEach(table -> present.put(table.name(), table));
      Long horizon =
          origin.moment().follows(manifest.moment()) ? manifest.moment().horizon() : null;
      List<PartCheck> checks =
          manifest.tables().stream()
              .sorted(Comparator.comparing(Manifest.Table::rows).reversed())
              .flatMap(
                  table ->
                      checks(
                          shared,
                          table,
                          comparable(table, present),
                          horizon,
                          manifest.memory().ofVersionOne())
                          .stream())
              .toList();
      Map<String, List<Checked>> found = new HashMap<>();
      job.run(planned, checks, Verdict.class, dir.folder().toString(), listener, some -> {})
          .forEach(
              (place, result) ->
                  found
                      .computeIfAbsent(checks.get(place).table(), unused -> new ArrayList<>())
                      .add(new Checked(checks.get(place), result)));
      Map<String, List<String>> strangers = dir.strangers(manifest);
      List<Outcome.Table> tables = new ArrayList<>();
      for (Manifest.Table table : manifest.tables()) {
        String other =
            comparable(table, present).isPresent()
                ? ""
                : present.containsKey(table.name())
                    ? "Its columns have changed."
                    : unreadable.getOrDefault(table.name(), "It is gone, or no longer chosen.");
        tables.add(
            judge(
                    table,
                    found.getOrDefault(table.name(), List.of()),
                    other,
                    strangers.getOrDefault(table.name(), List.of()))
                .saying(
                    comparable(table, present).map(now -> now.planned().uncheckedRemark()).stream()
                        .toList()));
        present.remove(table.name());
        unreadable.remove(table.name());
      }
      Stream.concat(present.keySet().stream(), unreadable.keySet().stream())
          .sorted()
          .forEach(
              name ->
                  tables.add(
                      new Outcome.Table(
                          name, "CHANGED", "", Amount.NONE, Amount.NONE, Outcome.NEW)));
      boolean ok = tables.stream().noneMatch(table -> table.state().equals("DAMAGED"));
      if (!ok && !dir.manifest(origin.source()).equals(Optional.of(manifest))) {
        throw Errors.changed("An export has changed %s meanwhile. Verify it again.", dir.folder());
      }
      return new Outcome(
          ok,
          tables,
          Stream.<List<String>>of(
                  PlannedTable.advice(planned),
                  PlannedTable.uncheckedNote(planned),
                  ok ? List.of() : List.of(recordDamage(dir, found.values())))
              .flatMap(List::stream)
              .toList());
    }
  }

  /** The end of a sentence about a table's folder. */
  static String strangers(List<String> files) {
    return "has %s, which the export did not write and will not delete. A reader would take its rows too, so move it away."
        .formatted(String.join(" and ", files));
  }

  private static Optional<ExportedTable> comparable(
      Manifest.Table table, Map<String, ExportedTable> present) {
    return Optional.ofNullable(present.get(table.name()))
        .filter(now -> compared(now.columns(), now).equals(compared(table.columns(), now)));
  }

  /** The type of a masked column is known only from its mask. */
  private static List<Manifest.Column> compared(List<Manifest.Column> columns, ExportedTable now) {
    Set<String> unchecked = now.planned().unchecked();
    return columns.stream()
        .map(
            column ->
                unchecked.contains(column.name())
                    ? new Manifest.Column(column.name(), "", "")
                    : column)
        .toList();
  }

  private static List<PartCheck> checks(
      SharedFolder dir,
      Manifest.Table table,
      Optional<ExportedTable> now,
      @Nullable Long horizon,
      boolean rounded) {
    Set<String> unchecked = now.map(planned -> planned.planned().unchecked()).orElse(Set.of());
    List<String> key = Collections.disjoint(table.key(), unchecked) ? table.key() : List.of();
    List<PlannedPart> parts =
        now.map(planned -> planned.partsLike(table.parts())).orElse(List.of());
    boolean whole = parts.size() == 1 && table.parts().size() == 1;
    Function<Part, List<Object>> place =
        part ->
            whole
                ? List.of()
                : List.of(
                    part.storage().isEmpty() ? UUID.randomUUID() : part.storage(), part.fromPage());
    Map<List<Object>, PlannedPart> unpaired = new LinkedHashMap<>();
    parts.forEach(planned -> unpaired.put(place.apply(planned.part()), planned));
    List<PartCheck> checks = new ArrayList<>();
    table
        .parts()
        .forEach(
            part ->
                checks.add(
                    new PartCheck(
                        dir,
                        table.name(),
                        table.folder(),
                        key,
                        unchecked,
                        rounded,
                        part,
                        unpaired.remove(place.apply(part)),
                        horizon)));
    unpaired
        .values()
        .forEach(
            planned ->
                checks.add(
                    new PartCheck(
                        dir,
                        table.name(),
                        table.folder(),
                        key,
                        unchecked,
                        rounded,
                        null,
                        planned,
                        horizon)));
    return checks;
  }

  /** Rows that have only moved from part to part leave the table equal. */
  private static Outcome.Table judge(
      Manifest.Table table, List<Checked> checked, String change, List<String> strangers) {
    List<Checked> damaged =
        checked.stream().filter(each -> !each.found.damage().isEmpty()).toList();
    String state = "EQUAL";
    String detail = "";
    if (!damaged.isEmpty() || !strangers.isEmpty()) {
      state = "DAMAGED";
      detail =
          (describe(table, damaged)
                  + (strangers.isEmpty() ? "" : " Its folder " + strangers(strangers)))
              .strip();
    } else if (checked.stream().anyMatch(each -> each.found.misfit())) {
      state = "CHANGED";
      detail = "It has a value that the copy's types cannot hold.";
    } else if (!change.isEmpty()
        || checked.stream().mapToLong(each -> each.found.balance()).sum() != 0) {
      state = "CHANGED";
      List<Checked> differing =
          checked.stream()
              .filter(
                  each ->
                      each.check.part() != null
                          && each.check.planned() != null
                          && each.found.balance() != 0)
              .toList();
      detail =
          !change.isEmpty()
              ? change
              : differing.isEmpty() ? "Its rows have changed." : describe(table, differing);
    }
    return new Outcome.Table(
        table.name(), state, table.strategy(), Amount.of(table.parts()), Amount.NONE, detail);
  }

  private static String describe(Manifest.Table table, List<Checked> some) {
    String more =
        some.size() > MOST_PARTS_NAMED
            ? " So with %d more parts.".formatted(some.size() - MOST_PARTS_NAMED)
            : "";
    return some.stream()
            .limit(MOST_PARTS_NAMED)
            .map(
                each -> {
                  Part part = requireNonNull(each.check.part());
                  List<String> keys = each.found.keys();
                  return "%s: %s%s."
                      .formatted(
                          part.file().isEmpty() ? "The empty part of " + part.range() : part.file(),
                          each.found.damage().isEmpty()
                              ? "its rows have changed"
                              : each.found.damage(),
                          keys.isEmpty()
                              ? ""
                              : "; see (%s) = (%s)"
                                  .formatted(
                                      String.join(", ", table.key()), String.join("), (", keys)));
                })
            .collect(joining(" "))
        + more;
  }

  /** An export finds a wrong checksum by itself, but not wrong rows. */
  private static String recordDamage(ExportFolder dir, Collection<List<Checked>> all) {
    Set<String> files =
        all.stream()
            .flatMap(List::stream)
            .filter(each -> !each.found.damage().isEmpty())
            .map(each -> requireNonNull(each.check.part()).file())
            .collect(toSet());
    try {
      dir.recordDamage(files);
      return "Run export again, which writes each damaged part anew.";
    } catch (EachBatchException e) {
      return "Delete the damaged files, and run export again. " + e.getMessage();
    }
  }

  private record Checked(PartCheck check, Verdict found) {}
}
