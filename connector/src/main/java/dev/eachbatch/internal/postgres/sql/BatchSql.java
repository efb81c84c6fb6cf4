package dev.eachbatch.internal.postgres.sql;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.jspecify.annotations.Nullable;

/**
 * Turns a range into the statement that reads it.
 *
 * <p>The range is a subquery that ends in OFFSET 0, a "fence" that the planner moves no condition
 * through. Without it, the planner might pick a filter's index and read that again for each batch.
 * A LIMIT would be a fence too, but would drop rows once a range has grown.
 *
 * @param key null unless the ranges are of keys
 */
public record BatchSql(Source source, @Nullable Key key, Select select) implements Serializable {
  public static final long NO_LIMIT = Long.MAX_VALUE;

  /** Marks a query that fetches rows, so that it can be told apart in the server's statistics. */
  public static String marked(String query) {
    return "SELECT eachbatch.* FROM (" + query + ") eachbatch";
  }

  /** Returns a builder for the branch that the range is confined to, if there is one. */
  public BatchSql in(Range range) {
    return range instanceof Range.InBranch part
        ? new BatchSql(source.in(part.branch()), part.key(), select)
        : this;
  }

  public String query(Range range, long limit) {
    if (range instanceof Range.InBranch) {
      return in(range).query(range.inner(), limit);
    }
    String rows = rows(range);
    if (!source.filters().isEmpty()) {
      String columns = source.system().isEmpty() ? "*" : String.join(", ", source.columns());
      rows = "SELECT " + columns + from(fence(rows)) + Conditions.where(source.filters());
    }
    if (!source.batchQuery().isEmpty()) {
      rows = "WITH batch AS (%s) SELECT * FROM (%s) q".formatted(fence(rows), source.batchQuery());
    }
    String query = "SELECT " + String.join(", ", select.outputs()) + filtered(rows, range);
    if (select.groups() != Select.ROWS) {
      return AggregateSql.group(query, select);
    } else if (limit == NO_LIMIT) {
      return query;
    }
    return query + (select.ordered() ? orderBy() : "") + " LIMIT " + limit;
  }

  /** Whether a batch returns the table's own rows, and not groups or the rows of a batchQuery. */
  public boolean keepsRows() {
    return select.groups() == Select.ROWS && source.batchQuery().isEmpty();
  }

  /** Returns a statement with the batch's columns and no rows, which is cheap to plan. */
  public String describe() {
    return query(Range.Matching.NONE, 0);
  }

  /** Returns a statement that takes the range's locks and reads no row. */
  public String locking(Range range) {
    return query(
            source.distinct() && !(range.inner() instanceof Range.Keys) ? Range.Keys.ALL : range,
            NO_LIMIT)
        + " LIMIT 0";
  }

  /** A condition that picks the range's rows out of the table. */
  public String condition(Range.Keys range) {
    return Conditions.all(
        Stream.of(
                List.of(KeySql.range(requireNonNull(key).columns(), range)),
                KeySql.terms(requireNonNull(key).pinned()),
                source.within(),
                source.indexed(),
                source.filters())
            .flatMap(List::stream)
            .toList());
  }

  /**
   * Applies Spark's filters. A fence costs two more plan nodes for each row, so it is left out
   * where it can be. A min or max needs one, or PostgreSQL would search that column's whole index
   * for each batch.
   */
  private String filtered(String rows, Range range) {
    if (select.filters().isEmpty() && (!select.extremes() || range instanceof Range.Matching)) {
      return from(rows);
    }
    return select.fenced() || select.extremes()
        ? from(fence(rows)) + Conditions.where(select.filters())
        : from(rows) + " WHERE " + Conditions.opaque(select.filters());
  }

  private String rows(Range range) {
    if (source.distinct()) {
      return distinctKeys(range);
    } else if (range instanceof Range.Keys keys) {
      List<String> scans =
          Pieces.of(requireNonNull(key).columns(), keys).stream().map(this::piece).toList();
      return scans.isEmpty()
          ? scan(source.from(), List.of("false"))
          : String.join(" UNION ALL ", scans);
    } else if (range instanceof Range.Pages pages) {
      return pages(pages);
    } else if (range instanceof Range.Leaves leaves) {
      return leaves(leaves.leaves());
    } else if (range instanceof Range.Values values) {
      return new ValuesSql(source).rows(values);
    }
    List<List<KeyPredicate>> alternatives = ((Range.Matching) range).alternatives();
    // The probe found few rows for these terms only, so the planner must not use indexWhere's
    // index.
    boolean lookup =
        !source.indexed().isEmpty()
            && alternatives.stream().anyMatch(terms -> !terms.isEmpty())
            && key != null;
    return new BatchSql(lookup ? source.opaque() : source, key, select)
        .scan(source.from(), List.of(KeySql.alternatives(alternatives)));
  }

  /**
   * Scans one piece of a range. For a range of the key's first column, any index that begins with
   * it will do. For {@code a = 5 AND b < 9}, an index on {@code (a, c, b)} or on {@code (b)} would
   * be read without bound, so an ORDER BY forces the key's.
   */
  private String piece(List<KeyPredicate> piece) {
    Key walked = requireNonNull(key);
    List<KeyPredicate> terms = Stream.concat(walked.narrowing().stream(), piece.stream()).toList();
    if (terms.isEmpty()
        || (!source.prunes()
            && terms.stream().allMatch(term -> term.column().equals(walked.first())))) {
      return scan(source.from(), KeySql.terms(terms));
    }
    List<String> conditions = ListUtils.union(source.indexed(), source.batchOnly());
    return "(" + new WalkSql(source, walked).ordered(source.scanned(), piece, conditions) + ")";
  }

  private String distinctKeys(Range range) {
    Key walked = requireNonNull(key);
    WalkSql walk = new WalkSql(source, walked);
    String values =
        range instanceof Range.Keys keys
            ? new SkipScanSql(walk).values(keys)
            : walk.scan(List.of("false"), List.of(), "");
    return walked.columns().stream()
        .map(column -> Quote.name(column.name()))
        .collect(joining(", ", "SELECT * FROM (" + values + ") keys (", ")"));
  }

  private String pages(Range.Pages pages) {
    List<String> conditions = new ArrayList<>(List.of("ctid >= '(" + pages.from() + ",0)'"));
    if (pages.to() != Range.Pages.END) {
      conditions.add("ctid < '(" + pages.to() + ",0)'");
    }
    return ofLeaves(List.of(pages.leaf()), conditions);
  }

  /**
   * Scans whole leaves. Those that must be read through the parent, and have the same constraint,
   * share one scan.
   */
  private String leaves(List<Leaf> leaves) {
    return leaves.stream()
        .collect(
            groupingBy(
                leaf -> leaf.direct() ? leaf.sql() : leaf.constraint(),
                LinkedHashMap::new,
                Collectors.toList()))
        .values()
        .stream()
        .map(alike -> ofLeaves(alike, List.of("ctid >= '(0,0)'")))
        .collect(joining(" UNION ALL "));
  }

  public String ofLeaves(List<Leaf> alike, List<String> places) {
    Leaf leaf = alike.get(0);
    List<String> conditions = new ArrayList<>(places);
    if (leaf.direct()) {
      return scan(" FROM ONLY " + leaf.sql() + " AS " + source.alias(), conditions);
    }
    // Reading through the parent applies its grants and policies. The constraint prunes the other
    // leaves.
    conditions.add(
        "tableoid = ANY (" + Quote.array(alike.stream().map(Leaf::oid).toList(), "oid") + ")");
    if (!leaf.constraint().isEmpty()) {
      conditions.add("(" + leaf.constraint() + ")");
    }
    return scan(source.from(), conditions);
  }

  /** Selects all the source's columns. PostgreSQL drops the unused ones, even through the fence. */
  private String scan(String from, List<String> conditions) {
    return "SELECT "
        + source.scanned()
        + from
        + source.where(
            Stream.of(conditions, source.indexed(), source.batchOnly())
                .flatMap(List::stream)
                .toList());
  }

  private String orderBy() {
    return KeySql.orderBy(
        requireNonNull(key).columns().stream()
            .takeWhile(column -> !column.expression())
            .map(column -> column.at(source.alias() + "." + column.sql()))
            .toList());
  }

  /**
   * Wraps the rows in a subquery with OFFSET 0. Put directly on a UNION, it would keep unused
   * columns.
   */
  private String fence(String rows) {
    return "SELECT *" + from(rows) + " OFFSET 0";
  }

  private String from(String rows) {
    return " FROM (" + rows + ") " + source.alias();
  }
}
