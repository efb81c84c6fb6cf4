package dev.eachbatch.internal.plan.walk;

import static java.util.stream.Collectors.joining;

import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.databind.JsonNode;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * A place in a key, as users store it: a stream's checkpoint, or the core of a count's token. The
 * JSON names are a released format. Version 1 ends at {@code after}, and version 2 at {@code
 * trail}. A token has no types, and so stays at version 2.
 *
 * @param values the key's values as text, or null for the start
 * @param after whether the rows with exactly that key are done
 * @param oid the table's oid, or 0 for a view or a query
 * @param order how each of the key's columns compares
 * @param trail the fingerprint of a checkpoint that is past its start
 * @param types the Spark type of each of a stream's columns, by name
 */
public record Position(
    int version,
    String table,
    String key,
    @Nullable List<@Nullable String> values,
    boolean after,
    long oid,
    @Nullable String order,
    @Nullable CheckpointFingerprint trail,
    @JsonInclude(JsonInclude.Include.NON_NULL) @Nullable Map<String, String> types) {
  private static final int UNTYPED = 2;
  private static final int TYPED = 3;
  private static final List<String> FIELDS =
      List.of("table", "key", "values", "after", "oid", "order", "trail");
  private static final int FIELDS_OF_VERSION_1 = 4;

  /** The kinds of stored position, for the wording of errors. */
  public enum Use {
    CHECKPOINT(
        "checkpoint",
        "use a new checkpointLocation, with startAfter if the old rows are not wanted again"),
    TOKEN("count token", "start anew without it");

    private final String noun;
    private final String anew;

    Use(String noun, String anew) {
      this.noun = noun;
      this.anew = anew;
    }

    public EachBatchException damaged(String why) {
      return Errors.data("The %s is damaged: %s. Restore it, or %s.", noun, why, anew);
    }

    public EachBatchException ofAnotherTable(String table) {
      return Errors.configuration(
          "The %s was made for another table of that name: %s has been dropped and created again, or swapped. To go on, %s.",
          noun, table, anew);
    }
  }

  public static Position of(ResolvedTable target, RangeEnd edge) {
    return of(target, edge, null);
  }

  public static Position of(
      ResolvedTable target, RangeEnd edge, @Nullable CheckpointFingerprint trail) {
    Key key = target.key().orElseThrow();
    Table table = target.table();
    RangeEnd.Boundary boundary = edge instanceof RangeEnd.Boundary b ? b : null;
    return new Position(
        UNTYPED,
        table.name(),
        key.toString(),
        boundary == null ? null : boundary.values(),
        boundary != null && boundary.after(),
        table.stored() ? table.oid() : 0,
        key.columns().stream()
            .map(c -> c.ordering().operator(Op.LT) + c.ordering().collation())
            .collect(joining(", ")),
        trail,
        null);
  }

  /** Returns this place as the checkpoint of a stream whose columns have these types. */
  public Position typed(Map<String, String> columns) {
    return new Position(TYPED, table, key, values, after, oid, order, trail, columns);
  }

  /** Reads a checkpoint. */
  public static Position parse(String json) {
    Optional<JsonNode> read = Json.read(json, JsonNode.class);
    Errors.refuse(
        read.isEmpty() || read.get().path("version").asInt() < 1,
        "The checkpoint was not written by eachbatch. Use a new checkpointLocation.");
    return parse(read.get(), Use.CHECKPOINT);
  }

  public static Position parse(JsonNode json, Use use) {
    int version = json.path("version").asInt();
    int newest = use == Use.CHECKPOINT ? TYPED : UNTYPED;
    if (version > newest) {
      throw Errors.configuration(
          "The %s has format version %d, and this eachbatch reads up to version %d. Upgrade eachbatch.",
          use.noun, version, newest);
    }
    for (String field : version == 1 ? FIELDS.subList(0, FIELDS_OF_VERSION_1) : FIELDS) {
      if (!json.has(field)) {
        throw use.damaged("it lacks \"" + field + "\"");
      }
    }
    return Json.read(json.toString(), Position.class)
        .filter(
            position ->
                version > 0
                    && (version < TYPED || position.types != null)
                    && (position.trail == null || position.trail.whole()))
        .orElseThrow(() -> use.damaged("a part of it is missing or of the wrong kind"));
  }

  /**
   * Returns the key after which the checkpoint's stream began, or null if unknown. From version 2
   * on, only a stream's first checkpoint has no fingerprint, and it is at that key.
   */
  public @Nullable List<@Nullable String> startAfter() {
    if (trail != null) {
      return trail.startAfter();
    }
    return version > 1 ? values : null;
  }

  public String json() {
    return Json.write(this);
  }

  /** Returns the place as a range's end. Fails if it was made for another table, key or order. */
  public RangeEnd edge(ResolvedTable target, Use use) {
    Position here = of(target, RangeEnd.OPEN);
    if (!here.table.equals(table) || !here.key.equals(key)) {
      throw Errors.configuration(
          "The %s is for table %s with key (%s), not for %s with key (%s). Restore the options, or start anew without it.",
          use.noun, table, key, here.table, here.key);
    } else if (version > 1 && here.oid != oid) {
      throw use.ofAnotherTable(table);
    } else if (version > 1 && !Objects.equals(here.order, order)) {
      throw Errors.configuration(
          "The %s was made when the key (%s) of %s had another collation or order. To go on, %s.",
          use.noun, key, table, use.anew);
    } else if (values == null ? after : !target.key().orElseThrow().admits(values)) {
      throw use.damaged("%s is no value of the key (%s)".formatted(values, key));
    }
    return values == null ? RangeEnd.OPEN : new RangeEnd.Boundary(values, after);
  }
}
