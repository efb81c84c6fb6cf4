package dev.eachbatch.internal.model;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** The rows that one statement reads. */
public sealed interface Range extends Serializable {
  /** Returns the range without the branch that it may be confined to. */
  default Range inner() {
    return this;
  }

  default Optional<Branch> confinedTo() {
    return Optional.ofNullable(this instanceof InBranch part ? part.branch() : null);
  }

  /** Returns the leaves that the range is confined to, or empty if it spans the table. */
  default Optional<List<Leaf>> onlyLeaves() {
    return Optional.empty();
  }

  /**
   * A range within a few leaves of a partitioned table.
   *
   * @param key the key that suits those leaves; null unless the inner range is of keys
   * @param walked whether the range is known to be one batch
   */
  record InBranch(Branch branch, @Nullable Key key, @Override Range inner, boolean walked)
      implements Range {
    public InBranch with(Range part) {
      return new InBranch(branch, key, part, false);
    }

    @Override
    public Optional<List<Leaf>> onlyLeaves() {
      return Optional.of(branch.leaves());
    }

    @Override
    public String toString() {
      return inner + " of " + branch;
    }
  }

  /** All the pages of some small leaves. */
  record Leaves(List<Leaf> leaves) implements Range {
    @Override
    public Optional<List<Leaf>> onlyLeaves() {
      return Optional.of(leaves);
    }

    @Override
    public String toString() {
      return "the pages of "
          + leaves.get(0).sql()
          + (leaves.size() == 1 ? "" : " and " + (leaves.size() - 1) + " more");
    }
  }

  /** The keys between two ends. {@code from} is never past {@code to}. */
  record Keys(RangeEnd from, RangeEnd to) implements Range {
    public static final Keys ALL = new Keys(RangeEnd.OPEN, RangeEnd.OPEN);

    /** Splits the range at boundaries that lie inside it, in key order. */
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
    /** A page number past the last that a table can have. */
    public static final long END = 0xFFFFFFFFL;

    public static Pages all(Leaf leaf) {
      return new Pages(leaf, 0, END);
    }

    @Override
    public Optional<List<Leaf>> onlyLeaves() {
      return Optional.of(List.of(leaf));
    }

    @Override
    public String toString() {
      return "pages [" + from + ", " + (to == END ? ".." : to) + ") of " + leaf.sql();
    }
  }

  /** The rows that have any of these keys, given as text. No row matches two of the keys. */
  record Values(LookupKey lookupKey, List<List<String>> keys) implements Range {
    @Override
    public String toString() {
      return "[%d keys from %s]"
          .formatted(keys.size(), keys.stream().limit(1).flatMap(List::stream).toList());
    }
  }

  /**
   * The rows that pass all the terms of any one alternative. They are read with no walk, so the
   * range cannot be halved.
   */
  record Matching(List<List<KeyPredicate>> alternatives) implements Range {
    public static final Matching ALL = new Matching(List.of(List.of()));
    public static final Matching NONE = new Matching(List.of());

    @Override
    public String toString() {
      return "[one statement]";
    }
  }
}
