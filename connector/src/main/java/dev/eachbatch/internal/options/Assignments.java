package dev.eachbatch.internal.options;

import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;

/** Finds the columns that a user's SQL assigns. */
public final class Assignments {
  private static final Set<String> ENDS = Set.of("from", "where", "returning", "when");

  private Assignments() {}

  /** Returns the target columns of each SET list in a statement. */
  public static Set<String> columns(String statement) {
    List<String> tokens = SqlText.tokens(statement);
    Set<String> columns = new HashSet<>();
    for (int i = 0; i < tokens.size(); i++) {
      if (tokens.get(i).equalsIgnoreCase("set")) {
        list(tokens, i + 1, columns);
      }
    }
    return columns;
  }

  /** Whether the text is a SET list with no clause after it. */
  public static boolean isList(String text) {
    List<String> tokens = SqlText.tokens(text);
    return list(tokens, 0, new HashSet<>()) == tokens.size();
  }

  /**
   * Adds the targets of the SET list that begins at {@code start}, and returns where the list ends.
   */
  private static int list(List<String> tokens, int start, Set<String> columns) {
    int depth = 0;
    boolean left = true;
    for (int i = start; i < tokens.size(); i++) {
      String token = tokens.get(i).toLowerCase(Locale.ROOT);
      String before = i == start ? "," : tokens.get(i - 1).toLowerCase(Locale.ROOT);
      boolean word = !before.equals(".");
      if (token.matches("[(\\[]") || (word && token.equals("case"))) {
        depth++;
      } else if (token.matches("[)\\]]") || (word && token.equals("end"))) {
        depth--;
      } else if (left && before.matches("[,(]") && token.matches(SqlText.NAME)) {
        columns.add(SqlText.fold(tokens.get(i)));
      } else if (depth == 0 && token.matches("[,=]")) {
        left = token.equals(",");
      } else if (depth == 0 && word && ENDS.contains(token) && !before.equals("distinct")) {
        return i;
      }
      if (depth < 0) {
        return i;
      }
    }
    return tokens.size();
  }
}
