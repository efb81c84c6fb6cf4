package dev.eachbatch.internal.postgres;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.Edge;
import dev.eachbatch.internal.plan.Table;
import java.util.Base64;
import java.util.List;
import java.util.Optional;
import java.util.UUID;

/**
 * How far a count has come. Its JSON, in URL-safe Base64, is the released format of a token.
 *
 * @param rows a digest of the options that say which rows count, which may be long or private
 */
public record Tally(Position position, String rows, long count, boolean done) {

  public static Tally start(Target target) {
    return new Tally(Position.of(target, Edge.OPEN), digest(target), 0, false);
  }

  public static Tally resume(Target target, String token) {
    JsonNode json =
        decode(token.strip())
            .flatMap(text -> Json.read(text, JsonNode.class))
            .filter(read -> read.hasNonNull("position"))
            .orElseThrow(
                () ->
                    new EachBatchException(
                        "\"%s\" is not a count token. Pass the token() of an earlier count, whole."
                            .formatted(token)));
    Position position = Position.parse(json.get("position"), Position.Use.TOKEN);
    Tally tally =
        new Tally(
            position,
            json.path("rows").asText(),
            json.path("count").asLong(-1),
            json.path("done").asBoolean());
    boolean atStart = position.edge(target, Position.Use.TOKEN).equals(Edge.OPEN);
    if (tally.count < 0
        || !json.path("done").isBoolean()
        || (atStart && tally.count > 0 && !tally.done)) {
      throw Position.Use.TOKEN.damaged("its count is missing, or does not fit its place");
    }
    if (!digest(target).equals(tally.rows)) {
      throw new EachBatchException(
          "The count token was made with another query, where, indexWhere or distinctKeys. Restore the options, or start anew without it.");
    }
    return tally;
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

  private static String digest(Target target) {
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
    return UUID.nameUUIDFromBytes(Json.write(choosing).getBytes(UTF_8)).toString();
  }
}
