package dev.eachbatch.internal.postgres.sql;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import java.util.Collections;
import java.util.List;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/** The index-only statements that find boundaries. */
public record WalkSql(Source source, Key key) {

  /** Returns the key after {@code offset} rows, and whether it equals the range's first key. */
  public String find(Range.Keys range, long offset) {
    List<KeyColumn> found = KeySql.renamed(key.columns(), "k");
    String repeats =
        range.from() instanceof RangeEnd.Boundary from
            ? Conditions.all(KeySql.terms(KeySql.equal(found, from)))
            : "false";
    String rows =
        source.distinct() || Pieces.of(key.columns(), range).size() != 1
            ? "SELECT * FROM (" + rows(range, offset + 1, "") + ") pieces"
            : scan(List.of(), Pieces.of(key.columns(), range).get(0), "");
    return "SELECT *, %s FROM (%s LIMIT 1 OFFSET %d) boundary".formatted(repeats, rows, offset);
  }

  /**
   * Returns a cursor's statements, where each FETCH gives the key {@code rows} rows further into
   * the range. One round trip then finds several boundaries, and each statement is still one
   * bounded step.
   */
  public List<String> steps(Range.Keys range, long rows, int count) {
    List<List<KeyPredicate>> pieces = Pieces.of(key.columns(), range);
    String keys =
        pieces.size() == 1 ? scan(List.of(), pieces.get(0), "") : rows(range, rows * count + 1, "");
    String fetch = "FETCH RELATIVE %d FROM eachbatch_walk";
    return ListUtils.union(
        List.of("DECLARE eachbatch_walk NO SCROLL CURSOR FOR " + keys, fetch.formatted(rows + 1)),
        Collections.nCopies(count - 1, fetch.formatted(rows)));
  }

  /** Counts the rows of a range, up to about {@code most}. */
  public String count(Range.Keys range, long most) {
    return "SELECT count(*) AS rows FROM (" + rows(range, most, "") + ") pieces";
  }

  /** Returns a typical step of the walk, from a key that the planner cannot see, for EXPLAIN. */
  public String sample(long rows) {
    Op onward = key.first().descending() ? Op.LE : Op.GE;
    return scan(List.of(), List.of(KeyPredicate.of(key.first(), onward, KeyPredicate.UNKNOWN)), "")
        + " LIMIT "
        + rows;
  }

  /** Returns a row if more than {@code rows} rows pass the terms. It scans no more than that. */
  public static String exceeds(Source source, List<KeyPredicate> terms, long rows) {
    return "SELECT 1"
        + source.from(ListUtils.union(KeySql.terms(terms), source.walkOnly()))
        + " LIMIT 1 OFFSET "
        + rows;
  }

  /** Returns a scan with the condition, for EXPLAIN to show which leaves it touches. */
  public static String touching(Source source, String condition) {
    return "SELECT 1" + source.from(List.of(condition));
  }

  /**
   * Returns the range's keys as k0, k1 and so on: the first {@code limit} of them at least. Each
   * piece has its own ORDER BY and LIMIT, or PostgreSQL would sort them all. Pieces run one after
   * another, so their rows come in key order. If they did not, a boundary would still lie inside
   * the range.
   *
   * @param also more of the select list, starting with a comma
   */
  public String rows(Range.Keys range, long limit, String also) {
    if (source.distinct()) {
      return new SkipScanSql(this).values(range);
    }
    List<List<KeyPredicate>> pieces = Pieces.of(key.columns(), range);
    if (pieces.isEmpty()) {
      return scan(List.of("false"), List.of(), also);
    }
    return pieces.stream()
        .map(piece -> "(" + scan(List.of(), piece, also) + " LIMIT " + limit + ")")
        .collect(joining(" UNION ALL "));
  }

  /** Returns one ordered scan of the key's index. */
  public String scan(List<String> conditions, List<KeyPredicate> piece, String also) {
    return ordered(
        KeySql.select(key.columns()) + also,
        piece,
        Stream.of(conditions, source.indexed(), source.walkOnly()).flatMap(List::stream).toList());
  }

  /** Returns a scan of a piece, in an order that only the key's index gives without a sort. */
  String ordered(String outputs, List<KeyPredicate> piece, List<String> conditions) {
    // The columns are qualified, since in ORDER BY a bare name means an output column first.
    List<KeyColumn> order =
        key.indexColumns()
            .map(c -> c.expression() ? c : c.at(source.alias() + "." + c.sql()))
            .toList();
    String leading = key.indexColumns().findFirst().orElseThrow().sql();
    List<String> terms =
        Stream.concat(key.narrowing().stream(), piece.stream())
            .map(term -> keepsOrder(term, leading) ? KeySql.anyOf(term) : KeySql.term(term))
            .toList();
    return "SELECT "
        + outputs
        + source.from(ListUtils.union(terms, conditions))
        + KeySql.orderBy(order);
  }

  /**
   * Whether an equality must be written as {@code a = ANY (..)}. Given {@code a = 5 ORDER BY a,
   * id}, the planner drops {@code a} from the order, and may filter an index on {@code id} without
   * bound.
   */
  private static boolean keepsOrder(KeyPredicate term, String leading) {
    return term.op() == Op.EQ
        && term.column().sql().equals(leading)
        && term.column().type().kind() != PgType.Kind.ARRAY;
  }
}
