package dev.eachbatch.internal.copy.lake;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.annotation.JsonSetter;
import com.fasterxml.jackson.annotation.Nulls;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.changes.TableFingerprint;
import dev.eachbatch.internal.copy.selection.ChoiceMemory;
import dev.eachbatch.internal.copy.selection.ChoiceMemory.RememberedTable;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Moment;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * What a synced table remembers, committed together with its rows. The JSON names are a stored
 * format.
 *
 * @param table the qualified name of its source
 * @param moment the last moment at which it had its source's rows
 * @param rows how many rows those were
 * @param commit the version of the table that had them, or {@link #UNKNOWN_COMMIT}
 * @param hash the sum of their hashes, for a table that each run reads whole; else 0
 * @param memory what the choices resolved to, with only this table's entry
 * @param generation counts the runs that replaceChoices has let through in the namespace
 * @param adapted the type of each column whose usual one could not hold its values
 * @param numbers each column's number in PostgreSQL, by which a rename is recognized
 * @param key the columns of the primary key
 * @param countedDeletes the statistics' count of deletes, by which the next run guesses whether it
 *     will need the keys
 * @param distrust why the next run must load all rows, or empty
 */
public record SyncState(
    int version,
    DatabaseId source,
    String table,
    Moment moment,
    long rows,
    long commit,
    long hash,
    Choices choices,
    Map<String, String> options,
    ChoiceMemory memory,
    long generation,
    Map<String, String> adapted,
    @JsonProperty("stamp") TableFingerprint fingerprint,
    Map<String, Integer> numbers,
    List<String> key,
    @JsonSetter(nulls = Nulls.AS_EMPTY) long countedDeletes,
    String distrust) {
  public static final int VERSION = 2;

  /** Version 1 did not note its commit. */
  public static final long UNKNOWN_COMMIT = 0;

  /** Reads the JSON of the named copy's state, in any version up to this one. */
  static SyncState parse(String json, String copy) {
    int version = Json.version(json);
    Errors.refuse(
        version > VERSION,
        "%s was synced by a later eachbatch: its state has version %d. Upgrade this one.",
        copy,
        version);
    String current =
        version == 1 ? Json.read(json, ObjectNode.class).map(SyncState::upgraded).orElse("") : json;
    Optional<SyncState> state =
        Json.readWhole(current, SyncState.class)
            .filter(read -> read.version == VERSION && read.moment.wellFormed());
    Errors.refuse(
        state.isEmpty(),
        "The property %s of %s is damaged. Drop that table, and sync again.",
        StateProperties.HEADER,
        copy);
    return state.orElseThrow();
  }

  public StoredChoices stored() {
    return new StoredChoices(choices, options, memory);
  }

  public SyncState withRows(long count, long inVersion, long sum) {
    return with(count, inVersion, sum, distrust);
  }

  public SyncState distrusted(String why) {
    return with(rows, commit, 0, why);
  }

  private SyncState with(long count, long inVersion, long sum, String why) {
    return new SyncState(
        version,
        source,
        table,
        moment,
        count,
        inVersion,
        sum,
        choices,
        options,
        memory,
        generation,
        adapted,
        fingerprint,
        numbers,
        key,
        countedDeletes,
        why);
  }

  /** Version 1 committed its state apart from its rows, and named a {@code runner} in between. */
  private static String upgraded(ObjectNode json) {
    List<String> columns = json.at("/stamp/columns").findValuesAsText("name");
    StoredChoices.upgrade(
        json, List.of(RememberedTable.byName(json.path("table").asText(), columns)));
    if (!json.path("runner").asText().isEmpty()) {
      json.put("distrust", "the last sync was cut short");
    }
    json.put("version", VERSION).put("generation", 0).put("commit", UNKNOWN_COMMIT).put("hash", 0);
    List.of("adapted", "numbers").forEach(json::putObject);
    json.putArray("key");
    return Json.write(json);
  }
}
