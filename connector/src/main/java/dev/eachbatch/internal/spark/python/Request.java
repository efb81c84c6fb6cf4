package dev.eachbatch.internal.spark.python;

import com.fasterxml.jackson.databind.JsonNode;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Durations;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.SparkSession;

/**
 * The JSON of one call from Python, or of an object inside it. A field that is null counts as not
 * given.
 */
record Request(SparkSession spark, JsonNode json) {
  Request at(String name) {
    return new Request(spark, json.path(name));
  }

  boolean has(String name) {
    return json.hasNonNull(name);
  }

  Optional<String> find(String name) {
    return has(name) ? Optional.of(text(name)) : Optional.empty();
  }

  String text(String name) {
    Errors.refuse(json.path(name).isNull(), "%s is None, and needs a value.", name);
    return json.path(name).asText();
  }

  boolean flag(String name) {
    return json.path(name).asBoolean();
  }

  Optional<Long> number(String name) {
    return find(name).map(Long::valueOf);
  }

  Optional<Duration> duration(String name) {
    return find(name).map(text -> Durations.parse(name, text));
  }

  String[] texts(String name) {
    List<String> texts = new ArrayList<>();
    json.path(name).forEach(item -> texts.add(item.asText()));
    return texts.toArray(String[]::new);
  }

  Map<String, String> pairs(String name) {
    Map<String, String> pairs = new LinkedHashMap<>();
    json.path(name).fieldNames().forEachRemaining(key -> pairs.put(key, at(name).text(key)));
    return pairs;
  }
}
