package dev.eachbatch.internal.copy.parquet;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.groupingBy;

import dev.eachbatch.internal.copy.selection.ListedRelation;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.UUID;
import java.util.function.Function;
import java.util.stream.Collectors;

/**
 * Names a table's folder {@code schema.table}, percent-encoded wherever a path could misread it.
 */
public final class FolderNames {
  static final String FORM = "[\\w%-]+\\.[\\w%-]+";

  /** File systems allow 255 bytes for the schema and the table together. */
  private static final int LONGEST_NAME = 120;

  private FolderNames() {}

  /** Returns the folders by oid. Capitals are encoded where two names differ only in case. */
  public static Map<Long, String> of(List<ListedRelation> tables) {
    Function<ListedRelation, String> folded = table -> name(table, false).toLowerCase(Locale.ROOT);
    Map<String, Long> alike = tables.stream().collect(groupingBy(folded, Collectors.counting()));
    Map<Long, String> names = new HashMap<>();
    for (ListedRelation table : tables) {
      names.put(table.oid(), name(table, alike.getOrDefault(folded.apply(table), 0L) > 1));
    }
    return names;
  }

  /** Encodes a leading underscore too, since Spark ignores a folder that begins with one. */
  private static String name(ListedRelation table, boolean capitals) {
    return encoded(table.schema(), capitals).replaceFirst("^_", "%5F")
        + "."
        + encoded(table.name(), capitals);
  }

  private static String encoded(String name, boolean capitals) {
    StringBuilder text = new StringBuilder();
    for (byte each : name.getBytes(UTF_8)) {
      boolean plain =
          (each >= 'a' && each <= 'z')
              || (each >= '0' && each <= '9')
              || each == '_'
              || each == '-'
              || (!capitals && each >= 'A' && each <= 'Z');
      text.append(plain ? String.valueOf((char) each) : "%%%02X".formatted(each));
    }
    return text.length() <= LONGEST_NAME
        ? text.toString()
        : text.substring(0, LONGEST_NAME - 37).replaceFirst("%.?$", "")
            + "-"
            + UUID.nameUUIDFromBytes(name.getBytes(UTF_8));
  }
}
