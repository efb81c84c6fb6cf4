package dev.eachbatch.internal.common;

import java.util.Collection;
import java.util.List;
import java.util.function.Function;

/** Finds what a user names, in whichever letter case. */
public final class AnyCase {
  private AnyCase() {}

  /** The items of exactly that name; or else those that differ in letter case or outer spaces. */
  public static <T> List<T> matches(Collection<T> items, Function<T, String> naming, String name) {
    List<T> exact = items.stream().filter(item -> naming.apply(item).equals(name)).toList();
    return exact.isEmpty()
        ? items.stream().filter(item -> naming.apply(item).equalsIgnoreCase(name.strip())).toList()
        : exact;
  }

  public static List<String> matches(Collection<String> names, String name) {
    return matches(names, Function.identity(), name);
  }
}
