package dev.eachbatch.internal.copy.selection;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.options.SqlText;
import java.util.List;
import java.util.function.Predicate;
import org.apache.commons.codec.digest.DigestUtils;

/** The digest that a copy stores in place of a mask's SQL, which may hold a salt. */
final class MaskDigest {
  private static final String PREFIX = "sha256:";

  /** The mask NULL hides at least as much as any other, so it may replace any. */
  static final String BLANK = of("NULL");

  private MaskDigest() {}

  /** Digests SQL, ignoring spaces, comments and the case of keywords. A digest stays itself. */
  static String of(String sql) {
    return is(sql) ? sql : PREFIX + DigestUtils.sha256Hex(Json.write(words(sql)));
  }

  static boolean is(String text) {
    return text.matches(PREFIX + "\\p{XDigit}{64}");
  }

  /** Returns the tokens of some SQL, which are equal for any two ways of laying it out. */
  static List<String> words(String sql) {
    Predicate<String> unquotedName =
        token -> token.matches(SqlText.NAME) && !token.startsWith("\"");
    return SqlText.tokens(sql).stream()
        .map(token -> unquotedName.test(token) ? SqlText.fold(token) : token)
        .toList();
  }
}
