package dev.eachbatch.internal.plan.range;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Ordering;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.model.RangeEnd.Boundary;
import dev.eachbatch.internal.postgres.sql.TestPieces;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import java.util.stream.Stream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;

/** The planner against a sorted list. */
class WalkTest {
  /** Rows of small numbers and NULLs, under a random key. */
  private static final class Sorted implements KeyIndex {
    final List<KeyColumn> columns = new ArrayList<>();
    final List<List<String>> rows = new ArrayList<>();

    Sorted(Random random) {
      for (int i = random.nextInt(3); i >= 0; i--) {
        // A numeric has several spellings for one value.
        PgType type =
            new PgType(
                "",
                random.nextBoolean() ? "int4" : "numeric",
                PgType.Kind.BUILT_IN,
                -1,
                null,
                List.of(),
                List.of());
        Ordering ordering =
            new Ordering("", Ordering.PLAIN_OPERATORS, Set.of(Ordering.Trait.DEFAULT));
        String name = Integer.toString(columns.size());
        columns.add(
            new KeyColumn(
                name,
                name,
                false,
                type,
                ordering,
                random.nextBoolean(),
                random.nextBoolean(),
                random.nextBoolean()));
      }
      for (int i = random.nextInt(60); i > 0; i--) {
        rows.add(key(random));
      }
      rows.sort(this::compare);
    }

    List<String> key(Random random) {
      return columns.stream()
          .map(
              c ->
                  c.nullable() && random.nextInt(4) == 0
                      ? null
                      : random.nextInt(4) + (c.canonical() || random.nextBoolean() ? "" : ".0"))
          .toList();
    }

    int compare(List<String> a, List<String> b) {
      for (int i = 0; i < columns.size(); i++) {
        Comparator<String> values = Comparator.comparing(Double::valueOf);
        values = columns.get(i).descending() ? values.reversed() : values;
        int order =
            (columns.get(i).nullsFirst()
                    ? Comparator.nullsFirst(values)
                    : Comparator.nullsLast(values))
                .compare(a.get(i), b.get(i));
        if (order != 0) {
          return order;
        }
      }
      return 0;
    }

    /** The rows of each piece in turn, as PostgreSQL would return them. */
    List<List<String>> scan(Range.Keys range) {
      return TestPieces.of(columns, range).stream()
          .flatMap(
              piece ->
                  rows.stream().filter(row -> piece.stream().allMatch(term -> passes(row, term))))
          .toList();
    }

    @Override
    public Optional<FoundKey> find(Range.Keys range, long offset) {
      return scan(range).stream()
          .skip(offset)
          .findFirst()
          .map(
              row ->
                  new FoundKey(
                      new Boundary(row, false),
                      range.from() instanceof Boundary from && compare(row, from.values()) == 0));
    }

    private static boolean passes(List<String> row, KeyPredicate term) {
      String value = row.get(Integer.parseInt(term.column().name()));
      List<Double> operands = term.values().stream().map(Double::valueOf).toList();
      int order =
          value == null || operands.isEmpty()
              ? 0
              : Double.valueOf(value).compareTo(operands.get(0));
      return switch (term.op()) {
        case IS_NULL -> value == null;
        case NOT_NULL -> value != null;
        case SAME -> operands.get(0).equals(operands.get(1));
        case DIFFERENT -> !operands.get(0).equals(operands.get(1));
        case LT -> value != null && order < 0;
        case LE -> value != null && order <= 0;
        case EQ -> value != null && order == 0;
        case GE -> value != null && order >= 0;
        case GT -> value != null && order > 0;
      };
    }
  }

  @Property(tries = 3000, seed = "1")
  void piecesHoldExactlyTheRangeInOrder(@ForAll long seed) {
    Random random = new Random(seed);
    Sorted table = new Sorted(random);
    List<Boundary> ends =
        Stream.generate(() -> new Boundary(table.key(random), random.nextBoolean()))
            .limit(2)
            .sorted(
                Comparator.<Boundary, List<String>>comparing(Boundary::values, table::compare)
                    .thenComparing(Boundary::after))
            .toList();
    RangeEnd from = random.nextInt(5) == 0 ? RangeEnd.OPEN : ends.get(0);
    RangeEnd to = random.nextInt(5) == 0 ? RangeEnd.OPEN : ends.get(1);
    List<List<String>> expected =
        table.rows.stream()
            .filter(
                row ->
                    !(from instanceof Boundary b)
                        || table.compare(row, b.values()) > (b.after() ? 0 : -1))
            .filter(
                row ->
                    !(to instanceof Boundary b)
                        || table.compare(row, b.values()) < (b.after() ? 1 : 0))
            .toList();
    assertThat(table.scan(new Range.Keys(from, to))).isEqualTo(expected);
  }

  @Property(tries = 1500, seed = "2")
  void everyRowOnceHoweverBatchesAreHalved(
      @ForAll long seed, @ForAll @IntRange(min = 1, max = 20) int batchRows) {
    Random random = new Random(seed);
    Sorted table = new Sorted(random);
    Walk walk = new Walk(table);
    List<Range.Keys> batches = new ArrayList<>();
    for (Optional<Range.Keys> rest = Optional.of(Range.Keys.ALL); rest.isPresent(); ) {
      Cut<Range.Keys> cut = walk.cut(rest.get(), batchRows);
      assertThat(table.scan(cut.batch()).size() > batchRows).isEqualTo(cut.oversized());
      batches.add(cut.batch());
      rest = cut.rest();
    }
    List<List<String>> read = new ArrayList<>();
    for (Partition partition : Partition.group(batches, 1 + random.nextInt(4))) {
      Cursor cursor =
          new Cursor(
              partition, batchRows, batchRows, (range, rows) -> walk.cut((Range.Keys) range, rows));
      while (!cursor.atEnd()) {
        List<List<String>> rows = table.scan((Range.Keys) cursor.batch());
        boolean heavy = random.nextInt(3) == 0;
        if (heavy && cursor.shrink(1 + random.nextInt(20))) {
          assertThat(table.scan((Range.Keys) cursor.batch())).hasSizeLessThan(rows.size());
        } else {
          assertThat(
                  !heavy
                      || rows.isEmpty()
                      || table.compare(rows.get(0), rows.get(rows.size() - 1)) == 0)
              .as("only one value cannot be cut")
              .isTrue();
          read.addAll(rows);
          cursor.advance(random.nextBoolean());
        }
      }
    }
    assertThat(read).isEqualTo(table.rows);
  }
}
