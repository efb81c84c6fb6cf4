package dev.eachbatch.internal.common;

import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.function.Function;
import org.apache.commons.text.similarity.LevenshteinDistance;

/** Matches a name that a user typed against known names, in any letter case. */
public final class AnyCase {
  private AnyCase() {}

  /**
   * Returns the items with exactly this name or, if there are none, those whose name differs only
   * in letter case or outer spaces.
   */
  public static <T> List<T> matches(Collection<T> items, Function<T, String> naming, String name) {
    List<T> exact = items.stream().filter(item -> naming.apply(item).equals(name)).toList();
    return exact.isEmpty()
        ? items.stream().filter(item -> naming.apply(item).equalsIgnoreCase(name.strip())).toList()
        : exact;
  }

  public static List<String> matches(Collection<String> names, String name) {
    return matches(names, Function.identity(), name);
  }

  /** Returns the known name that this one is probably a misspelling of. */
  public static Optional<String> nearest(String name, Collection<String> known) {
    // In a short name, a difference of two letters makes another word.
    return leastUnlike(name, known)
        .filter(other -> distance(name, other) <= (other.length() > 4 ? 2 : 1));
  }

  /** Returns the known name that differs least from this one, however much that is. */
  public static Optional<String> leastUnlike(String name, Collection<String> known) {
    return known.stream().min(Comparator.comparing(other -> distance(name, other)));
  }

  private static int distance(String name, String other) {
    return LevenshteinDistance.getDefaultInstance().apply(bare(name), bare(other));
  }

  private static String bare(String name) {
    return name.toLowerCase(Locale.ROOT).replaceAll("[-_. ]", "");
  }
}
