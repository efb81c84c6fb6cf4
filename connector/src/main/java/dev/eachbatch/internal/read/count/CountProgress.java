package dev.eachbatch.internal.read.count;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.Position;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * How far a count has come. A count token is this record's JSON in URL-safe Base64, so the names
 * are a released format.
 *
 * @param rows a digest of the options that choose the rows, which may be long or private
 * @param leaves the partitions that the position lies in, if the count takes a few at a time
 */
public record CountProgress(
    Position position,
    String rows,
    long count,
    boolean done,
    @JsonInclude(JsonInclude.Include.NON_NULL) LeafOrder.@Nullable Place leaves) {
  CountProgress advanced(Position to, long more, boolean finished) {
    return new CountProgress(to, rows, count + more, finished, leaves);
  }

  /** Moves to the start of the next partitions, or finishes if there are none. */
  CountProgress entering(ResolvedTable target, Optional<LeafOrder.Place> next) {
    return next.isEmpty()
        ? advanced(position, 0, true)
        : new CountProgress(Position.of(target, RangeEnd.OPEN), rows, count, false, next.get());
  }

  static CountProgress start(ResolvedTable target) {
    return new CountProgress(Position.of(target, RangeEnd.OPEN), digest(target), 0, false, null);
  }

  static CountProgress resume(ResolvedTable target, String token) {
    JsonNode json = decode(token.strip()).orElse(MissingNode.getInstance());
    Errors.refuse(
        !json.hasNonNull("position"),
        "\"%s\" is not a count token. Pass the token() of an earlier count, whole.",
        token);
    Position position = Position.parse(json.get("position"), Position.Use.TOKEN);
    LeafOrder.Place leaves = null;
    if (json.has("leaves")) {
      leaves =
          Json.read(json.get("leaves").toString(), LeafOrder.Place.class)
              .orElseThrow(() -> Position.Use.TOKEN.damaged("its partitions are unreadable"));
    }
    long count = json.path("count").asLong(-1);
    boolean done = json.path("done").asBoolean();
    boolean atStart = position.edge(target, Position.Use.TOKEN).equals(RangeEnd.OPEN);
    if (count < 0
        || !json.path("done").isBoolean()
        || (atStart && count > 0 && !done && leaves == null)) {
      throw Position.Use.TOKEN.damaged("its count is missing, or does not fit its place");
    }
    String rows = digest(target);
    Errors.refuse(
        !rows.equals(json.path("rows").asText()),
        "The count token was made with another query, where, indexWhere or distinctKeys. Restore the options, or start anew without it.");
    return new CountProgress(position, rows, count, done, leaves);
  }

  public String token() {
    return Base64.getUrlEncoder().withoutPadding().encodeToString(Json.write(this).getBytes(UTF_8));
  }

  private static Optional<JsonNode> decode(String token) {
    try {
      return Json.read(new String(Base64.getUrlDecoder().decode(token), UTF_8), JsonNode.class);
    } catch (IllegalArgumentException e) {
      return Optional.empty();
    }
  }

  private static String digest(ResolvedTable target) {
    Options options = target.options();
    String query =
        target.table().kind() == Table.Kind.QUERY
            ? options.find(Option.QUERY).orElseGet(() -> options.get(Option.DBTABLE))
            : "";
    List<Object> parts = new ArrayList<>(List.of(query));
    parts.add(options.find(Option.INDEX_WHERE).orElse(""));
    parts.add(options.find(Option.WHERE).orElse(""));
    parts.add(options.get(Option.DISTINCT_KEYS));
    options.find(Option.CHANGED_SINCE).ifPresent(parts::add);
    return UUID.nameUUIDFromBytes(Json.write(parts).getBytes(UTF_8)).toString();
  }
}
