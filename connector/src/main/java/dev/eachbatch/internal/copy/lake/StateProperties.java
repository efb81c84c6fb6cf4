package dev.eachbatch.internal.copy.lake;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.Json;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.IntStream;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;
import org.apache.commons.codec.DecoderException;
import org.apache.commons.codec.net.PercentCodec;
import org.apache.commons.lang3.StringUtils;

/**
 * Keeps a {@link SyncState} in a table's properties, none longer than the 255 characters that Unity
 * Catalog allows. {@code eachbatch.sync} is a short header, and {@code eachbatch.sync.0} and so on
 * are the state's JSON, gzipped and in Base64. Version 1 had all in the first, percent-encoded.
 */
public final class StateProperties {
  public static final String HEADER = "eachbatch.sync";
  private static final int LONGEST = 255;

  /** The JSON names are a stored format. The moment is there for people to read. */
  private record Header(int version, String moment, int parts) {}

  private StateProperties() {}

  /** Reads the state of the named copy, in any version up to this one, if a sync has made it. */
  public static Optional<SyncState> read(Map<String, String> properties, String copy) {
    return Optional.ofNullable(properties.get(HEADER))
        .map(header -> SyncState.parse(json(properties), copy));
  }

  /** Returns whether the properties have the SQL of masks, as version 1 stored it. */
  public static boolean showsMasks(Map<String, String> properties) {
    return Json.version(firstVersion(properties)) == 1
        && !read(properties, "").orElseThrow().choices().mask().isEmpty();
  }

  /**
   * Returns the properties of a state, and an empty value for each earlier one that it does not
   * need.
   */
  public static Map<String, String> replacing(Map<String, String> earlier, SyncState state) {
    Map<String, String> properties = new TreeMap<>();
    earlier.keySet().stream()
        .filter(name -> name.startsWith(HEADER + "."))
        .forEach(name -> properties.put(name, ""));
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (GZIPOutputStream zipped = new GZIPOutputStream(bytes)) {
      zipped.write(Json.write(state).getBytes(UTF_8));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    String text = java.util.Base64.getUrlEncoder().encodeToString(bytes.toByteArray());
    int parts = 0;
    for (; parts * LONGEST < text.length(); parts++) {
      properties.put(HEADER + "." + parts, StringUtils.mid(text, parts * LONGEST, LONGEST));
    }
    properties.put(HEADER, Json.write(new Header(state.version(), state.moment().time(), parts)));
    return properties;
  }

  /** Returns the state's JSON. It is empty if the properties are damaged. */
  public static String json(Map<String, String> properties) {
    String first = firstVersion(properties);
    if (Json.version(first) != SyncState.VERSION) {
      return first;
    }
    int parts = Json.read(first, Header.class).map(Header::parts).orElse(0);
    String text =
        IntStream.range(0, Math.min(parts, properties.size()))
            .mapToObj(part -> properties.getOrDefault(HEADER + "." + part, ""))
            .collect(joining());
    try (GZIPInputStream zipped =
        new GZIPInputStream(
            new ByteArrayInputStream(java.util.Base64.getUrlDecoder().decode(text)))) {
      return new String(zipped.readAllBytes(), UTF_8);
    } catch (IOException | IllegalArgumentException e) {
      return "";
    }
  }

  private static String firstVersion(Map<String, String> properties) {
    try {
      return new String(
          new PercentCodec().decode(properties.getOrDefault(HEADER, "").getBytes(UTF_8)), UTF_8);
    } catch (DecoderException e) {
      return "";
    }
  }
}
