package dev.eachbatch.internal.common;

import com.fasterxml.jackson.annotation.JsonSetter;
import com.fasterxml.jackson.annotation.Nulls;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.Optional;

/** Reads and writes JSON: the output of EXPLAIN, and the stored formats. */
public final class Json {
  /** Ignores unknown fields, so that an older reader can still find a newer format's version. */
  private static final ObjectMapper MAPPER =
      new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);

  private static final ObjectMapper WHOLE =
      MAPPER.copy().setDefaultSetterInfo(JsonSetter.Value.construct(Nulls.FAIL, Nulls.FAIL));

  private record Versioned(int version) {}

  private Json() {}

  /** Parses the text, or returns empty if it is not JSON of that shape. */
  public static <T> Optional<T> read(String text, Class<T> type) {
    return read(MAPPER, text, type);
  }

  /**
   * Parses as {@link #read} does, and also returns empty if a field or an item is absent or null.
   */
  public static <T> Optional<T> readWhole(String text, Class<T> type) {
    return read(WHOLE, text, type);
  }

  /** Returns the {@code version} field of a stored format, or 0 if it has none. */
  public static int version(String text) {
    return read(text, Versioned.class).map(Versioned::version).orElse(0);
  }

  private static <T> Optional<T> read(ObjectMapper mapper, String text, Class<T> type) {
    try {
      return Optional.ofNullable(mapper.readValue(text, type));
    } catch (JsonProcessingException e) {
      return Optional.empty();
    }
  }

  /** Writes indented JSON, for a file that people also read. */
  public static String pretty(Object value) {
    return MAPPER.valueToTree(value).toPrettyString() + "\n";
  }

  public static String write(Object value) {
    return MAPPER.valueToTree(value).toString();
  }
}
