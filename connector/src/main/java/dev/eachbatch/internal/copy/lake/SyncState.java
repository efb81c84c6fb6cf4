package dev.eachbatch.internal.copy.lake;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.changes.TableStamp;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.copy.selection.Memory;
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
 * What a copy's table property holds. The JSON names are a released format.
 *
 * @param table its source, as in SQL
 * @param moment at which it last had its source's rows
 * @param rows how many those were
 * @param commit the copy's latest one at that time; or 0, if that is not known
 * @param choices with a digest for each mask
 * @param options those that decide rows and values
 * @param memory with only its own table
 * @param generation one more than any other state had, when replaceChoices last let a run through
 * @param adapted the type of each column whose usual one could not hold its values
 * @param distrust why the next run must load all rows; or empty
 * @param runner while a run changes it, or after one was cut short: that run's snapshot id. Else
 *     empty.
 * @param reached that run's moment; or else the same as {@code moment}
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
    Memory memory,
    long generation,
    Map<String, String> adapted,
    TableStamp stamp,
    String distrust,
    String runner,
    Moment reached) {
  public static final String PROPERTY = "eachbatch.sync";

  private static final int VERSION = 2;

  /** Leaves nothing that a string of Spark's SQL would treat specially. */
  private static final PercentCodec CODEC = new PercentCodec("'\\$".getBytes(UTF_8), false);

  /** Of a copy that equals a table with no rows. */
  public static SyncState of(
      DatabaseState origin,
      String table,
      StoredChoices stored,
      long generation,
      Map<String, String> adapted,
      TableStamp stamp) {
    Memory own =
        stored
            .memory()
            .with(
                stored.memory().tables().stream()
                    .filter(each -> each.name().equals(table))
                    .toList());
    return new SyncState(
        VERSION,
        origin.source(),
        table,
        origin.moment(),
        0,
        0,
        stored.choices(),
        stored.options(),
        own,
        generation,
        adapted,
        stamp,
        "",
        "",
        origin.moment());
  }

  /** Whether the property is of version 1, which has the SQL of its masks. */
  public static boolean showsMasks(String text) {
    return Json.version(decoded(text)) == 1 && !parse(text, "").choices.mask().isEmpty();
  }

  /** The subject names the copy. */
  public static SyncState parse(String text, String subject) {
    String json = decoded(text);
    int version = Json.version(json);
    Errors.refuse(
        version > VERSION,
        "%s was synced by a later eachbatch: its state has version %d. Upgrade this one.",
        subject,
        version);
    return (version == 1 ? upgraded(json) : Json.readWhole(json, SyncState.class))
        .filter(
            state ->
                state.version == VERSION && state.moment.wellFormed() && state.reached.wellFormed())
        .orElseThrow(
            () ->
                Errors.configuration(
                    "The property %s of %s is damaged. Drop that table, and sync again.",
                    PROPERTY, subject));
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

  /** Whether no run is at work on the copy, and none was cut short. */
  public boolean settled() {
    return runner.isEmpty();
  }

  /** Why the age of a row does not tell whether the copy has it, if it does not. */
  public Optional<Moment.ReloadReason> breach(Moment now) {
    return now.breach(moment).or(() -> now.breach(reached));
  }

  public SyncState withRows(long count, long latestCommit) {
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
        stamp,
        distrust,
        runner,
        reached);
  }

  public SyncState distrusted(String why) {
    return new SyncState(
        version,
        source,
        table,
        moment,
        rows,
        commit,
        choices,
        options,
        memory,
        generation,
        adapted,
        stamp,
        why,
        runner,
        reached);
  }

  public SyncState claimed(String by, Moment at) {
    return new SyncState(
        version,
        source,
        table,
        moment,
        rows,
        commit,
        choices,
        options,
        memory,
        generation,
        adapted,
        stamp,
        distrust,
        by,
        at);
  }

  private static Optional<SyncState> upgraded(String json) {
    return Json.read(json, ObjectNode.class)
        .flatMap(
            tree ->
                Json.readWhole(
                    Json.write(
                        tree.putPOJO("memory", Memory.NONE)
                            .put("generation", 0)
                            .put("commit", 0)
                            .putPOJO("adapted", Map.of())),
                    SyncState.class))
        .map(
            old ->
                new SyncState(
                    VERSION,
                    old.source,
                    old.table,
                    old.moment,
                    old.rows,
                    0,
                    old.choices.stored(),
                    old.options,
                    Memory.NONE.with(
                        List.of(
                            Memory.Table.ofVersionOne(
                                old.table,
                                old.stamp.columns().stream()
                                    .map(TableStamp.Column::name)
                                    .toList()))),
                    0,
                    Map.of(),
                    old.stamp,
                    old.distrust,
                    old.runner,
                    old.reached));
  }

  private static String decoded(String text) {
    try {
      return new String(CODEC.decode(text.getBytes(UTF_8)), UTF_8);
    } catch (DecoderException e) {
      return "";
    }
  }
}
