package dev.eachbatch.internal.options;

import static java.util.stream.Collectors.toSet;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Just enough of SQL's lexical rules to find the commas, semicolons and names in a user's SQL. */
public final class SqlText {

  /** To PostgreSQL, every character beyond ASCII is a letter. */
  private static final String LETTER = "A-Za-z_\\x{80}-\\x{10FFFF}";

  /** One identifier, quoted or not. */
  public static final String NAME = "(?:(?:\"[^\"]*+\")++|[" + LETTER + "][" + LETTER + "0-9$]*+)";

  /** An escape string, E'..'. A literal that is continued on the next line is still one. */
  private static final String ESCAPED =
      "[eE]'(?:[^'\\\\]++|\\\\.|''|'[ \\t\\f\\x0B]*+(?:--[^\\n\\r]*+)?[\\n\\r](?:\\s|--[^\\n\\r]*+)*+')*+'";

  private static final String DOLLARS = "\\$(?:[" + LETTER + "][" + LETTER + "0-9]*+)?\\$";
  private static final Pattern UPPER = Pattern.compile("[A-Z]+");
  private static final Pattern COMMENT_END = Pattern.compile("/\\*|\\*/");
  private static final Pattern UNCLOSED = Pattern.compile("[eE]?'|\"|/\\*|" + DOLLARS);

  private static final Pattern TOKEN =
      Pattern.compile(
          String.join(
              "|",
              "--[^\\n\\r]*+",
              ESCAPED,
              "(?:'[^']*+')++",
              "(" + DOLLARS + ").*?\\1",
              "(?![eE]')" + NAME,
              UNCLOSED.pattern(),
              "\\S"),
          Pattern.DOTALL);

  private SqlText() {}

  /** Words, literals and single punctuation marks, without comments. */
  public static List<String> tokens(String sql) {
    return lex(sql).stream().map(MatchResult::group).toList();
  }

  /** Every identifier in the text, as PostgreSQL would fold it. */
  public static Set<String> names(String sql) {
    return tokens(sql).stream()
        .filter(token -> token.matches(NAME))
        .map(SqlText::fold)
        .collect(toSet());
  }

  /** The name that an identifier stands for. PostgreSQL folds ASCII letters only. */
  public static String fold(String identifier) {
    if (identifier.startsWith("\"")) {
      return identifier.substring(1, identifier.length() - 1).replace("\"\"", "\"");
    }
    return UPPER.matcher(identifier).replaceAll(upper -> upper.group().toLowerCase(Locale.ROOT));
  }

  /** Splits at each separator that is outside brackets, and trims comments from each part. */
  public static List<String> split(String sql, String separator) {
    List<String> parts = new ArrayList<>();
    int depth = 0;
    int start = -1;
    int end = -1;
    for (MatchResult token : lex(sql)) {
      switch (token.group()) {
        case "(", "[" -> depth++;
        case ")", "]" -> depth--;

        default -> {}
      }
      if (UNCLOSED.matcher(token.group()).matches()) {
        throw new IllegalArgumentException(
            token.group().equals("/*") ? "a comment is not closed" : "a quote is not closed");
      } else if (depth < 0) {
        break;
      } else if (depth == 0 && token.group().equalsIgnoreCase(separator)) {
        parts.add(start < 0 ? "" : sql.substring(start, end));
        start = -1;
      } else {
        start = start < 0 ? token.start() : start;
        end = token.end();
      }
    }
    if (depth != 0) {
      throw new IllegalArgumentException("its brackets do not match");
    }
    parts.add(start < 0 ? "" : sql.substring(start, end));
    return parts;
  }

  /** The parts of a qualified name, as PostgreSQL would fold them. */
  public static List<String> path(String name) {
    return tokens(name).stream().filter(token -> !token.equals(".")).map(SqlText::fold).toList();
  }

  /** The text after its first {@code count} tokens. */
  public static String after(String sql, int count) {
    return count == 0 ? sql : sql.substring(lex(sql).get(count - 1).end()).strip();
  }

  /**
   * Replaces the names of columns, by a map from each old name to the SQL of its new one. A
   * function, a type or a table keeps its name.
   */
  public static String renamed(String sql, Map<String, String> columns) {
    List<MatchResult> tokens = lex(sql);
    StringBuilder text = new StringBuilder(sql);
    for (int i = tokens.size() - 1; i >= 0; i--) {
      MatchResult token = tokens.get(i);
      boolean column =
          token.group().matches(NAME)
              && (i == 0 || !tokens.get(i - 1).group().matches("(?i):|as|collate"))
              && (i + 1 == tokens.size() || !tokens.get(i + 1).group().matches("(?s)[(.]|'.*"));
      if (column && columns.containsKey(fold(token.group()))) {
        text.replace(token.start(), token.end(), columns.get(fold(token.group())));
      }
    }
    return text.toString();
  }

  /** Escapes the operator {@code ?} for a prepared statement, where it would be a parameter. */
  public static String withDoubleQuestionMarks(String sql) {
    StringBuilder doubled = new StringBuilder(sql);
    lex(sql).stream()
        .filter(token -> token.group().equals("?"))
        .map(MatchResult::start)
        .sorted(Comparator.reverseOrder())
        .forEach(at -> doubled.insert((int) at, '?'));
    return doubled.toString();
  }

  /** Undoes JDBC's escape {@code ??} for the operator {@code ?}. */
  public static String withSingleQuestionMarks(String sql) {
    if (!sql.contains("??")) {
      return sql;
    }
    StringBuilder single = new StringBuilder();
    int copied = 0;
    for (MatchResult token : lex(sql)) {
      if (token.start() >= copied
          && token.group().equals("?")
          && sql.startsWith("?", token.end())) {
        single.append(sql, copied, token.end());
        copied = token.end() + 1;
      }
    }
    return single.append(sql, copied, sql.length()).toString();
  }

  /** The non-empty statements of a script. */
  static List<String> statements(String sql) {
    return split(sql, ";").stream().filter(part -> !part.isEmpty()).toList();
  }

  /**
   * Returns the text as SQL that is safe to put in parentheses, or throws if it has several
   * statements.
   */
  public static String fragment(String sql) {
    List<String> statements = statements(sql);
    if (statements.size() != 1 || tokens(statements.get(0)).contains(";")) {
      throw new IllegalArgumentException("give one piece of SQL, with no semicolon inside it");
    }
    return statements.get(0);
  }

  /**
   * Splits SQL into tokens. This must agree with PostgreSQL's lexer: a semicolon that only
   * PostgreSQL saw would run a second statement.
   */
  private static List<MatchResult> lex(String sql) {
    List<MatchResult> tokens = new ArrayList<>();
    Matcher token = TOKEN.matcher(sql);
    for (int at = 0; token.find(at); ) {
      at = token.group().equals("/*") ? pastComment(sql, token.end()) : token.end();
      if (at == token.end() && !token.group().startsWith("--")) {
        tokens.add(token.toMatchResult());
      }
    }
    return tokens;
  }

  /** Returns the end of a block comment, which may nest; or {@code start} if it never ends. */
  private static int pastComment(String sql, int start) {
    Matcher mark = COMMENT_END.matcher(sql).region(start, sql.length());
    for (int depth = 1; mark.find(); ) {
      depth += mark.group().equals("/*") ? 1 : -1;
      if (depth == 0) {
        return mark.end();
      }
    }
    return start;
  }
}
