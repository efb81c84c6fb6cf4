package dev.eachbatch.internal.copy.selection;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.function.LongPredicate;

/**
 * Stores a set of tables as the first and the last oid of each run of members. The list stays short
 * where a copy takes a few tables out of thousands. A table created later lies in no run.
 */
final class OidRanges {
  private OidRanges() {}

  /** Returns the bounds of the members among the oids of all tables. */
  static List<Long> of(long[] sortedOids, LongPredicate member) {
    List<Long> bounds = new ArrayList<>();
    boolean inRun = false;
    for (long oid : sortedOids) {
      boolean in = member.test(oid);
      if (in && inRun) {
        bounds.set(bounds.size() - 1, oid);
      } else if (in) {
        bounds.addAll(List.of(oid, oid));
      }
      inRun = in;
    }
    return bounds;
  }

  static boolean contain(List<Long> bounds, long oid) {
    int place = Collections.binarySearch(bounds, oid);
    return place >= 0 || (-place - 1) % 2 == 1;
  }
}
