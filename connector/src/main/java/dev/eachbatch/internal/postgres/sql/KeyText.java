package dev.eachbatch.internal.postgres.sql;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import java.util.List;
import org.apache.commons.collections4.ListUtils;

/**
 * Lets a key travel as text though its bytes are not UTF-8, as they need not be in a SQL_ASCII
 * database. Such a value is sent as a mark and its bytes in hexadecimal, which {@link Quote#value}
 * turns back. Every other value keeps its own text.
 */
public final class KeyText {
  /** The mark is part of the stored formats, since checkpoints, ledgers and tokens hold keys. */
  static final String MARK = "\u0001eachbatch bytes ";

  /** Matches valid UTF-8. In a SQL_ASCII database, a regular expression goes byte by byte. */
  public static final String UTF_8 =
      "^(?:[\\x01-\\x7f]|[\\xc2-\\xdf]T|\\xe0[\\xa0-\\xbf]T|[\\xe1-\\xec\\xee\\xef]TT|\\xed[\\x80-\\x9f]T|\\xf0[\\x90-\\xbf]TT|[\\xf1-\\xf3]TTT|\\xf4[\\x80-\\x8f]TT)*$"
          .replace("T", "[\\x80-\\xbf]");

  private KeyText() {}

  /**
   * Wraps a query so that its key columns come back in a form that can be sent.
   *
   * @param others names for the columns that follow the key's
   */
  public static String sendable(String query, Key key, List<String> others) {
    List<String> names = KeySql.renamed(key.columns(), "k").stream().map(KeyColumn::sql).toList();
    String value =
        "CASE WHEN num_nulls(%1$s) = 1 THEN NULL WHEN concat(%1$s) COLLATE \"C\" ~ %2$s THEN concat(%1$s) ELSE %3$s || encode(convert_to(concat(%1$s), 'SQL_ASCII'), 'hex') END AS %1$s";
    return "SELECT %s FROM (%s) found (%s)"
        .formatted(
            String.join(
                ", ",
                ListUtils.union(
                    names.stream()
                        .map(name -> value.formatted(name, Quote.text(UTF_8), Quote.text(MARK)))
                        .toList(),
                    others)),
            query,
            String.join(", ", ListUtils.union(names, others)));
  }
}
