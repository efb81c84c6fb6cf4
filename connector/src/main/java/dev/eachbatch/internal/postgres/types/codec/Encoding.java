package dev.eachbatch.internal.postgres.types.codec;

import java.io.Serializable;
import java.nio.charset.Charset;
import java.util.Map;

/** The database's encoding, by PostgreSQL's name for it. */
public record Encoding(String name) implements Serializable {
  private static final Map<String, String> LATIN =
      Map.of(
          "LATIN1", "1", "LATIN2", "2", "LATIN3", "3", "LATIN4", "4", "LATIN5", "9", "LATIN7", "13",
          "LATIN9", "15");

  public boolean utf8() {
    return name.equals("UTF8");
  }

  /** Whether this is SQL_ASCII, which stores any bytes unchecked. */
  public boolean unchecked() {
    return name.equals("SQL_ASCII");
  }

  /** Whether the text is known not to fit this encoding, so that no stored value equals it. */
  public boolean lacks(String text) {
    return !holds(text) && !charset().equals("US-ASCII");
  }

  /**
   * Whether the text is known to fit this encoding. A statement with text that does not fit would
   * fail.
   */
  public boolean holds(String text) {
    return utf8() || unchecked() || Charset.forName(charset()).newEncoder().canEncode(text);
  }

  private String charset() {
    return LATIN.containsKey(name)
        ? "ISO-8859-" + LATIN.get(name)
        : name.matches("WIN125[0-47]") ? "windows-" + name.substring(3) : "US-ASCII";
  }
}
