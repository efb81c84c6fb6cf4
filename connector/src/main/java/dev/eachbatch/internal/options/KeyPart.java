package dev.eachbatch.internal.options;

import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** One item of the {@code key} option: a column or an expression, and its sort order. */
public record KeyPart(String sql, boolean descending, boolean nullsFirst) {
  private static final Pattern ITEM =
      Pattern.compile(
          "(.+?)(?:\\s+(asc|desc))?(?:\\s+nulls\\s+(first|last))?",
          Pattern.CASE_INSENSITIVE | Pattern.DOTALL);

  public static List<KeyPart> parse(String text) {
    List<String> items = SqlText.split(SqlText.fragment(text), ",");
    if (items.size() == 1 && items.get(0).matches("(?s)\\([^()]*\\)")) {
      return parse(items.get(0).substring(1, items.get(0).length() - 1));
    }
    return items.stream().map(KeyPart::item).toList();
  }

  private static KeyPart item(String text) {
    Matcher item = ITEM.matcher(text);
    if (!item.matches()) {
      throw new IllegalArgumentException(
          "give columns as in ORDER BY, such as created_at DESC, id");
    }
    boolean descending = "desc".equalsIgnoreCase(item.group(2));
    return new KeyPart(
        item.group(1),
        descending,
        item.group(3) == null ? descending : item.group(3).equalsIgnoreCase("first"));
  }

  public boolean isName() {
    return sql.matches(SqlText.NAME);
  }
}
