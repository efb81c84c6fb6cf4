package dev.eachbatch.internal.range;

import dev.eachbatch.internal.model.Leaf;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;

/** The rows that one statement reads. */
public sealed interface Range extends Serializable {

  /** The keys between two edges. {@code from} is never past {@code to}. */
  record Keys(RangeEnd from, RangeEnd to) implements Range {
    public static final Keys ALL = new Keys(RangeEnd.OPEN, RangeEnd.OPEN);

    /** The parts between boundaries that lie inside it, in key order. */
    public List<Keys> cutAt(List<RangeEnd.Boundary> boundaries) {
      List<Keys> parts = new ArrayList<>();
      RangeEnd start = from;
      for (RangeEnd.Boundary boundary : boundaries) {
        parts.add(new Keys(start, boundary));
        start = boundary;
      }
      parts.add(new Keys(start, to));
      return parts;
    }

    @Override
    public String toString() {
      return "[" + from + ", " + to + ")";
    }
  }

  /** The pages of one leaf from {@code from} up to, but not including, {@code to}. */
  record Pages(Leaf leaf, long from, long to) implements Range {
    /** Past the last page that a table can have. */
    public static final long END = 0xFFFFFFFFL;

    @Override
    public String toString() {
      return "pages [" + from + ", " + (to == END ? ".." : to) + ") of " + leaf.sql();
    }
  }

  /** The rows that have any of these keys, given as text. No row has two of them. */
  record Values(LookupKey lookupKey, List<List<String>> keys) implements Range {
    @Override
    public String toString() {
      return "[%d keys from %s]"
          .formatted(keys.size(), keys.stream().limit(1).flatMap(List::stream).toList());
    }
  }

  /** The rows that pass all the terms of any alternative, with no walk. It cannot be halved. */
  record Matching(List<List<KeyPredicate>> alternatives) implements Range {
    public static final Matching ALL = new Matching(List.of(List.of()));
    public static final Matching NONE = new Matching(List.of());

    @Override
    public String toString() {
      return "[one statement]";
    }
  }
}
