package dev.eachbatch.internal.copy.selection;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.Errors;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Parses the option customSchema for a whole database, where a column is named with its table. */
final class CustomTypes {
  private static final String NAME = "(?:(?:`[^`]*+`)++|(?:\"[^\"]*+\")++|[^\\s.,:`\"]++)";
  private static final Pattern ITEM =
      Pattern.compile(
          "(?s)\\s*(?<table>(?:"
              + NAME
              + "\\s*\\.\\s*)*)(?<column>"
              + NAME
              + ")[\\s:]+(?<type>\\S.*)");
  private static final Pattern PIECE = Pattern.compile("(?s)`[^`]*`|\"[^\"]*\"|.");

  /**
   * One column's type in Spark SQL.
   *
   * @param table a pattern, unless the column is named alone
   */
  record Item(Optional<String> table, String column, String type) {}

  private CustomTypes() {}

  static List<Item> parse(String text) {
    List<Item> items = new ArrayList<>();
    StringBuilder item = new StringBuilder();
    int depth = 0;
    for (String piece : PIECE.matcher(text).results().map(MatchResult::group).toList()) {
      depth += piece.matches("[(<]") ? 1 : piece.matches("[)>]") ? -1 : 0;
      if (depth == 0 && piece.equals(",")) {
        items.add(item(item.toString()));
        item.setLength(0);
      } else {
        item.append(piece);
      }
    }
    items.add(item(item.toString()));
    return items;
  }

  /** Returns the option's value for a read of one table, from the types of its columns. */
  static String of(Map<String, String> types) {
    return types.entrySet().stream()
        .map(each -> "`" + each.getKey().replace("`", "``") + "` " + each.getValue())
        .collect(joining(", "));
  }

  private static Item item(String text) {
    Matcher parts = ITEM.matcher(text);
    Errors.refuse(
        !parts.matches(),
        "Option customSchema has \"%s\": write a table, a column and a Spark type, as in \"orders.total DECIMAL(38,4)\".",
        text.strip());
    String column = parts.group("column");
    String quote = column.substring(0, 1);
    String table = parts.group("table").replace('`', '"').replaceFirst("\\.\\s*$", "");
    return new Item(
        table.isEmpty() ? Optional.empty() : Optional.of(table),
        quote.matches("[`\"]")
            ? column.substring(1, column.length() - 1).replace(quote + quote, quote)
            : column,
        parts.group("type").strip());
  }
}
