package dev.eachbatch.internal.copy.selection;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.SqlText;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;
import java.util.stream.IntStream;

/**
 * A pattern as pg_dump reads one. Outside double quotes, letters are folded, a dot separates names,
 * {@code *} and {@code ?} are wildcards, and other punctuation is a regular expression's.
 *
 * @param parts one for each name, ending with the object's own
 */
record NamePattern(String text, List<NamePart> parts) {
  private static final Pattern PIECE =
      Pattern.compile("(?:\"[^\"]*+\")++|\\s*\\.\\s*|.", Pattern.DOTALL);

  /** The pattern for one name, which is exact if it has no wildcard. */
  record NamePart(Pattern regex, boolean exact) {
    boolean matches(String name) {
      return regex.matcher(name).matches();
    }
  }

  /** Parses a pattern. An error begins with the subject. */
  static NamePattern parse(String subject, String given) {
    String text = given.strip();
    List<NamePart> parts = new ArrayList<>();
    StringBuilder regex = new StringBuilder();
    boolean exact = true;
    for (String piece : PIECE.matcher(text + ".").results().map(MatchResult::group).toList()) {
      Errors.refuse(piece.equals("\""), "%s \"%s\" has a quote that is not closed.", subject, text);
      if (piece.strip().equals(".")) {
        Errors.refuse(
            regex.isEmpty(), "%s \"%s\" has an empty name. For any name, write *.", subject, text);
        parts.add(new NamePart(compile(subject, text, regex.toString()), exact));
        regex.setLength(0);
        exact = true;
      } else if (piece.length() == 1 && "*?[](){}|+^\\".contains(piece)) {
        regex.append(piece.equals("*") ? ".*" : piece.equals("?") ? "." : piece);
        exact = false;
      } else {
        // A hyphen stays unquoted, since it may be part of a range in brackets.
        regex.append(
            piece.matches("[\\w,-]") ? SqlText.fold(piece) : Pattern.quote(SqlText.fold(piece)));
      }
    }
    return new NamePattern(text, parts);
  }

  boolean exact() {
    return parts.stream().allMatch(NamePart::exact);
  }

  boolean qualified() {
    return parts.size() > 1;
  }

  /** Returns whether the pattern matches the end of the relation's database.schema.name. */
  boolean names(ListedRelation relation) {
    List<String> names = List.of(relation.database(), relation.schema(), relation.name());
    int skipped = names.size() - parts.size();
    return skipped >= 0
        && IntStream.range(0, parts.size())
            .allMatch(i -> parts.get(i).matches(names.get(skipped + i)));
  }

  /** Matches as pg_dump does: a pattern with no schema finds only what is on the search path. */
  boolean finds(ListedRelation relation) {
    return names(relation) && (qualified() || relation.visible());
  }

  /** Returns the table's part of a column's pattern. */
  NamePattern table() {
    return new NamePattern(text, parts.subList(0, parts.size() - 1));
  }

  NamePart last() {
    return parts.get(parts.size() - 1);
  }

  private static Pattern compile(String subject, String text, String regex) {
    try {
      return Pattern.compile(regex, Pattern.DOTALL);
    } catch (PatternSyntaxException e) {
      throw Errors.configuration(
          "%s \"%s\" is not a pattern: %s. Put a name with punctuation in double quotes.",
          subject, text, e.getDescription());
    }
  }
}
