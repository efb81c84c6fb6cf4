package dev.eachbatch.internal.copy.lake;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.annotation.JsonProperty;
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
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.commons.codec.DecoderException;
import org.apache.commons.codec.EncoderException;
import org.apache.commons.codec.net.PercentCodec;

/**
 * What a synced table stores in a table property. The JSON names are a stored format.
 *
 * @param table the qualified name of its source
 * @param moment the last moment at which it had its source's rows
 * @param rows how many rows those were
 * @param commit its latest commit at that time, or 0 if that is not known
 * @param memory what the choices resolved to, with only this table's entry
 * @param generation counts the runs that replaceChoices has let through in the namespace
 * @param adapted the type of each column whose usual one could not hold its values
 * @param distrust why the next run must load all rows, or empty
 * @param runner the snapshot id of a run that is changing it or was cut short, or empty
 * @param reached that run's moment, or else the same as {@code moment}
 */
public record SyncState(
    int version,
    DatabaseId source,
    String table,
    Moment moment,
    long rows,
    long commit,
    Choices choices,
    Map<String, String> options,
    ChoiceMemory memory,
    long generation,
    Map<String, String> adapted,
    @JsonProperty("stamp") TableFingerprint fingerprint,
    String distrust,
    String runner,
    Moment reached) {
  public static final String PROPERTY = "eachbatch.sync";

  private static final int VERSION = 2;

  /** The property is percent-encoded, to have nothing that is special in a Spark SQL string. */
  private static final PercentCodec CODEC = new PercentCodec("'\\$".getBytes(UTF_8), false);

  /** Returns the state of a copy that equals a table with no rows. */
  public static SyncState of(
      DatabaseState database,
      String table,
      StoredChoices stored,
      long generation,
      Map<String, String> adapted,
      TableFingerprint fingerprint) {
    List<RememberedTable> own =
        stored.memory().tables().stream().filter(each -> each.name().equals(table)).toList();
    return new SyncState(
        VERSION,
        database.source(),
        table,
        database.moment(),
        0,
        0,
        stored.choices(),
        stored.options(),
        stored.memory().with(own),
        generation,
        adapted,
        fingerprint,
        "",
        "",
        database.moment());
  }

  /** Returns whether a property has the SQL of masks, as version 1 stored it. */
  public static boolean showsMasks(String text) {
    return Json.version(decoded(text)) == 1 && !parse(text, "").choices.mask().isEmpty();
  }

  /** Reads the property of the named copy, in any version up to this one. */
  public static SyncState parse(String text, String copy) {
    String json = decoded(text);
    int version = Json.version(json);
    Errors.refuse(
        version > VERSION,
        "%s was synced by a later eachbatch: its state has version %d. Upgrade this one.",
        copy,
        version);
    String current =
        version == 1 ? Json.read(json, ObjectNode.class).map(SyncState::upgraded).orElse("") : json;
    Optional<SyncState> state =
        Json.readWhole(current, SyncState.class).filter(SyncState::wellFormed);
    Errors.refuse(
        state.isEmpty(),
        "The property %s of %s is damaged. Drop that table, and sync again.",
        PROPERTY,
        copy);
    return state.orElseThrow();
  }

  public String text() {
    try {
      return new String(CODEC.encode(Json.write(this).getBytes(UTF_8)), UTF_8);
    } catch (EncoderException e) {
      throw new IllegalStateException(e);
    }
  }

  public StoredChoices stored() {
    return new StoredChoices(choices, options, memory);
  }

  /** Returns whether no run is at work on the copy, and none was cut short. */
  public boolean settled() {
    return runner.isEmpty();
  }

  /** Returns the moments whose rows the copy may have: its own, and that of an unfinished run. */
  public List<Moment> moments() {
    return List.of(moment, reached);
  }

  public SyncState withRows(long count, long latestCommit) {
    return with(count, latestCommit, distrust, runner, reached);
  }

  public SyncState distrusted(String why) {
    return with(rows, commit, why, runner, reached);
  }

  /** Returns this state as it is while a run writes the rows of a moment. */
  public SyncState beingWritten(String by, Moment at) {
    return with(rows, commit, distrust, by, at);
  }

  private boolean wellFormed() {
    return version == VERSION && moment.wellFormed() && reached.wellFormed();
  }

  private SyncState with(long count, long latestCommit, String why, String by, Moment at) {
    return new SyncState(
        version,
        source,
        table,
        moment,
        count,
        latestCommit,
        choices,
        options,
        memory,
        generation,
        adapted,
        fingerprint,
        why,
        by,
        at);
  }

  private static String upgraded(ObjectNode json) {
    List<String> columns = json.at("/stamp/columns").findValuesAsText("name");
    StoredChoices.upgrade(
        json, List.of(RememberedTable.byName(json.path("table").asText(), columns)));
    json.put("version", VERSION).put("generation", 0).put("commit", 0).putObject("adapted");
    return Json.write(json);
  }

  private static String decoded(String text) {
    try {
      return new String(CODEC.decode(text.getBytes(UTF_8)), UTF_8);
    } catch (DecoderException e) {
      return "";
    }
  }
}
