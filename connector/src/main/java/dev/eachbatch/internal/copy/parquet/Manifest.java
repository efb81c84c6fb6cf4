package dev.eachbatch.internal.copy.parquet;

import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.copy.selection.Memory;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Stream;

/**
 * What an export's folder holds. The JSON names are a released format.
 *
 * @param complete false until the first export ends, and during the switch from one to the next
 * @param choices with a digest for each mask
 * @param options those that decide rows and values
 * @param obsolete during a switch, the files of the earlier export that are to go, as folder/name
 */
public record Manifest(
    int version,
    boolean complete,
    DatabaseId source,
    Moment moment,
    Choices choices,
    Map<String, String> options,
    Memory memory,
    List<Table> tables,
    List<String> obsolete) {
  static final int VERSION = 2;

  /**
   * A table, and its primary key if that was exported.
   *
   * @param adapted the type of each column whose usual one could not hold its values
   */
  public record Table(
      String name,
      String folder,
      List<Column> columns,
      Map<String, String> adapted,
      List<String> key,
      String strategy,
      long rows,
      List<Part> parts) {
    /** Spark's type of each column, in their order. */
    public Map<String, String> types() {
      Map<String, String> types = new LinkedHashMap<>();
      columns.forEach(column -> types.put(column.name, column.sparkType));
      return types;
    }
  }

  /** Its type as the table declares it, and as Spark reads the files. */
  public record Column(String name, String type, String sparkType) {}

  /** An export of these tables that is yet to be switched to. */
  public static Manifest of(DatabaseState origin, StoredChoices stored, List<Table> tables) {
    return new Manifest(
        VERSION,
        false,
        origin.source(),
        origin.moment(),
        stored.choices(),
        stored.options(),
        stored.memory(),
        tables,
        List.of());
  }

  /** Reads the JSON of any version up to this one. It is empty if that is damaged. */
  static Optional<Manifest> parse(String text) {
    if (Json.version(text) != 1) {
      return Json.readWhole(text, Manifest.class).filter(manifest -> manifest.version == VERSION);
    }
    return Json.read(text, ObjectNode.class)
        .flatMap(
            tree -> {
              tree.path("tables")
                  .forEach(
                      table -> {
                        if (table instanceof ObjectNode entry) {
                          entry.putObject("adapted");
                        }
                      });
              return Json.readWhole(
                  Json.write(tree.putPOJO("memory", Memory.NONE)), Manifest.class);
            })
        .map(
            old ->
                new Manifest(
                    VERSION,
                    old.complete,
                    old.source,
                    old.moment,
                    old.choices.stored(),
                    old.options,
                    Memory.NONE.with(
                        old.tables.stream()
                            .map(
                                table ->
                                    Memory.Table.ofVersionOne(
                                        table.name, List.copyOf(table.types().keySet())))
                            .toList()),
                    old.tables,
                    old.obsolete));
  }

  public StoredChoices stored() {
    return new StoredChoices(choices, options, memory);
  }

  /** It, as it takes the place of an earlier one. */
  Manifest replacing(Manifest earlier) {
    Set<String> gone = earlier.files();
    gone.removeAll(files());
    return new Manifest(
        version, false, source, moment, choices, options, memory, tables, List.copyOf(gone));
  }

  Manifest completed() {
    return new Manifest(version, true, source, moment, choices, options, memory, tables, List.of());
  }

  /** As folder/name. */
  Set<String> files() {
    Set<String> files = new TreeSet<>();
    tables.forEach(
        table ->
            table.parts().stream()
                .filter(part -> !part.file().isEmpty())
                .forEach(part -> files.add(table.folder() + "/" + part.file())));
    return files;
  }

  /**
   * Whether each file that it names is one that an export could have written, inside the folder.
   */
  boolean wellFormed() {
    return Stream.concat(files().stream(), obsolete.stream())
        .allMatch(path -> path.matches(FolderNames.FORM + "/" + Part.FILE));
  }
}
