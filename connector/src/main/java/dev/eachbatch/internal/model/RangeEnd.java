package dev.eachbatch.internal.model;

import static java.util.stream.Collectors.joining;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** One end of a key range. */
public sealed interface RangeEnd extends Serializable {
  RangeEnd OPEN = new Open();

  /** Returns the same position in a key that is read backward. */
  RangeEnd mirrored();

  /** No bound on this side. */
  record Open() implements RangeEnd {
    @Override
    public RangeEnd mirrored() {
      return this;
    }

    @Override
    public String toString() {
      return "..";
    }
  }

  /**
   * The position just before, or just after, every row with this key.
   *
   * @param values PostgreSQL's text for each key column; an element is null for NULL
   */
  record Boundary(List<@Nullable String> values, boolean after) implements RangeEnd {
    public Boundary {
      values = Collections.unmodifiableList(new ArrayList<>(values));
    }

    @Override
    public RangeEnd mirrored() {
      return new Boundary(values, !after);
    }

    public Boundary past() {
      return new Boundary(values, true);
    }

    @Override
    public String toString() {
      String text = values.stream().map(v -> Objects.toString(v, "NULL")).collect(joining(", "));
      return (after ? "after " : "") + (values.size() == 1 ? text : "(" + text + ")");
    }
  }
}
