package dev.eachbatch.internal.copy.parquet;

import com.fasterxml.jackson.annotation.JsonSetter;
import com.fasterxml.jackson.annotation.Nulls;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.changes.TableFingerprint;
import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.selection.ChoiceMemory;
import dev.eachbatch.internal.copy.selection.ChoiceMemory.RememberedTable;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * What an export's folder holds. The JSON names are a stored format.
 *
 * @param complete false until the first export ends, and during the switch from one to the next
 * @param stamps by table, a digest of what its entry was planned from. It only saves time.
 * @param obsolete during a switch, the files of the earlier export that are to go, as folder/name
 */
public record Manifest(
    int version,
    boolean complete,
    DatabaseId source,
    Moment moment,
    Choices choices,
    Map<String, String> options,
    ChoiceMemory memory,
    List<TableEntry> tables,
    @JsonSetter(nulls = Nulls.AS_EMPTY) Map<String, String> stamps,
    List<String> obsolete) {
  static final int VERSION = 2;

  /**
   * One exported table.
   *
   * @param adapted the type of each column whose usual one could not hold its values
   * @param key its primary key, if all of that was exported
   */
  public record TableEntry(
      String name,
      String folder,
      List<ColumnEntry> columns,
      Map<String, String> adapted,
      List<String> key,
      String strategy,
      long rows,
      TableFingerprint fingerprint,
      List<Part> parts) {
    /** Returns the Spark type of each column, in their order. */
    public Map<String, String> types() {
      Map<String, String> types = new LinkedHashMap<>();
      columns.forEach(column -> types.put(column.name, column.sparkType));
      return types;
    }

    public List<String> files() {
      return parts.stream().filter(Part::hasFile).map(Part::file).toList();
    }

    public Amount size() {
      return Amount.sum(parts, Part::size);
    }

    /** Returns the path of one of the table's files, relative to the export's folder. */
    public String path(String file) {
      return folder + "/" + file;
    }
  }

  /** A column, with its type as PostgreSQL declares it and as Spark reads it from the files. */
  public record ColumnEntry(String name, String type, String sparkType) {}

  /** Returns the manifest of these tables, which is yet to be switched to. */
  public static Manifest of(
      DatabaseState database,
      StoredChoices stored,
      List<TableEntry> tables,
      Map<String, String> stamps) {
    return new Manifest(
        VERSION,
        false,
        database.source(),
        database.moment(),
        stored.choices(),
        stored.options(),
        stored.memory(),
        tables,
        stamps,
        List.of());
  }

  /** Reads the JSON of any version up to this one, unless it is damaged. */
  static Optional<Manifest> parse(String text) {
    Optional<String> json =
        Json.version(text) == 1
            ? Json.read(text, ObjectNode.class).map(Manifest::upgraded)
            : Optional.of(text);
    return json.flatMap(current -> Json.readWhole(current, Manifest.class))
        .filter(Manifest::wellFormed);
  }

  public StoredChoices stored() {
    return new StoredChoices(choices, options, memory);
  }

  /** Returns this manifest as it is stored while it takes the place of an earlier one. */
  Manifest replacing(Manifest earlier) {
    Set<String> gone = earlier.files();
    gone.removeAll(files());
    return new Manifest(
        version,
        false,
        source,
        moment,
        choices,
        options,
        memory,
        tables,
        stamps,
        List.copyOf(gone));
  }

  Manifest completed() {
    return new Manifest(
        version, true, source, moment, choices, options, memory, tables, stamps, List.of());
  }

  /** Returns the path of every file, as folder/name. */
  Set<String> files() {
    Set<String> files = new TreeSet<>();
    tables.forEach(table -> table.files().forEach(file -> files.add(table.path(file))));
    return files;
  }

  /** An export deletes the files that a manifest names, so each must be a part in its folder. */
  private boolean wellFormed() {
    Predicate<String> own = Pattern.compile(FolderNames.FORM + "/" + Part.FILE).asMatchPredicate();
    return version == VERSION
        && moment.wellFormed()
        && Stream.concat(files().stream(), obsolete.stream()).allMatch(own);
  }

  private static String upgraded(ObjectNode json) {
    List<RememberedTable> remembered = new ArrayList<>();
    for (JsonNode table : json.path("tables")) {
      if (table instanceof ObjectNode entry) {
        List<String> columns = entry.path("columns").findValuesAsText("name");
        remembered.add(RememberedTable.byName(entry.path("name").asText(), columns));
        entry.putPOJO("fingerprint", TableFingerprint.UNKNOWN).putObject("adapted");
      }
    }
    StoredChoices.upgrade(json, remembered);
    return Json.write(json.put("version", VERSION));
  }
}
