package dev.eachbatch.internal.common;

import java.util.ArrayList;
import java.util.List;

public final class Lists {
  private Lists() {}

  /** The lists' items, one list after another. */
  @SafeVarargs
  public static <T> List<T> concat(List<T>... lists) {
    List<T> all = new ArrayList<>();
    for (List<T> list : lists) {
      all.addAll(list);
    }
    return List.copyOf(all);
  }
}
