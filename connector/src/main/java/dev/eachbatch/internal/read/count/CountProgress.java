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
import java.util.Base64;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import org.apache.commons.collections4.ListUtils;
import org.jspecify.annotations.Nullable;

/**
 * How far a count has come. Its JSON, in URL-safe Base64, is the released format of a token.
 *
 * @param rows a digest of the options that say which rows count, which may be long or private
 * @param leaves present if it goes from partition to partition; the position is then within those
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

  /** At the start of these partitions; or done, if there are no more. */
  CountProgress entering(ResolvedTable target, Optional<LeafOrder.Place> next) {
    return next.map(
            place ->
                new CountProgress(Position.of(target, RangeEnd.OPEN), rows, count, false, place))
        .orElse(advanced(position, 0, true));
  }

  static CountProgress start(ResolvedTable target) {
    return new CountProgress(Position.of(target, RangeEnd.OPEN), digest(target), 0, false, null);
  }

  static CountProgress resume(ResolvedTable target, String token) {
    JsonNode json =
        decode(token.strip())
            .flatMap(text -> Json.read(text, JsonNode.class))
            .orElse(MissingNode.getInstance());
    Errors.refuse(
        !json.hasNonNull("position"),
        "\"%s\" is not a count token. Pass the token() of an earlier count, whole.",
        token);
    Position position = Position.parse(json.get("position"), Position.Use.TOKEN);
    CountProgress progress =
        new CountProgress(
            position,
            json.path("rows").asText(),
            json.path("count").asLong(-1),
            json.path("done").asBoolean(),
            json.has("leaves")
                ? Json.read(json.get("leaves").toString(), LeafOrder.Place.class)
                    .orElseThrow(() -> Position.Use.TOKEN.damaged("its partitions are unreadable"))
                : null);
    boolean atStart = position.edge(target, Position.Use.TOKEN).equals(RangeEnd.OPEN);
    if (progress.count < 0
        || !json.path("done").isBoolean()
        || (atStart && progress.count > 0 && !progress.done && progress.leaves == null)) {
      throw Position.Use.TOKEN.damaged("its count is missing, or does not fit its place");
    }
    if (!digest(target).equals(progress.rows)) {
      throw Errors.configuration(
          "The count token was made with another query, where, indexWhere or distinctKeys. Restore the options, or start anew without it.");
    }
    return progress;
  }

  public String token() {
    return Base64.getUrlEncoder().withoutPadding().encodeToString(Json.write(this).getBytes(UTF_8));
  }

  private static Optional<String> decode(String token) {
    try {
      return Optional.of(new String(Base64.getUrlDecoder().decode(token), UTF_8));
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
    List<Object> choosing =
        List.of(
            query,
            options.find(Option.INDEX_WHERE).orElse(""),
            options.find(Option.WHERE).orElse(""),
            options.get(Option.DISTINCT_KEYS));
    List<Object> since = List.copyOf(options.find(Option.CHANGED_SINCE).stream().toList());
    return UUID.nameUUIDFromBytes(Json.write(ListUtils.union(choosing, since)).getBytes(UTF_8))
        .toString();
  }
}
