package dev.eachbatch.it.plan;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Ordering;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.sql.ConsecutiveSql;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.math.BigInteger;
import java.sql.SQLException;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.LongStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import org.junit.jupiter.api.Test;

/** Boundaries that PostgreSQL works out, with no walk. */
class ConsecutiveIT extends InSchema {
  private static final Range.Keys HUNDRED = new Range.Keys(at(0), at(100));
  private static final Range.Keys REST = new Range.Keys(at(100), RangeEnd.OPEN);

  @Property(tries = 100, seed = "1")
  void theyLieInsideTheirRangeAndTheirType(
      @ForAll long a,
      @ForAll @IntRange(min = 1, max = 400) int width,
      @ForAll boolean atTheTop,
      @ForAll boolean open,
      @ForAll boolean small,
      @ForAll @IntRange(min = 1, max = 100) int rows)
      throws SQLException {
    long largest = small ? Integer.MAX_VALUE : Long.MAX_VALUE;
    long from = Math.min(atTheTop ? largest : small ? (int) a : a, largest - width);
    BigInteger last = BigInteger.valueOf(open ? largest : from + width - 1);
    String sql =
        sql(small ? "int4" : "int8", true, false)
            .boundaries(
                HUNDRED,
                100,
                new Range.Keys(at(from), open ? RangeEnd.OPEN : at(from + width)),
                rows,
                8)
            .orElseThrow();
    try (Schema own = new Schema()) {
      assertThat(own.column(sql))
          .isEqualTo(
              LongStream.rangeClosed(1, 8)
                  .mapToObj(i -> BigInteger.valueOf(from).add(BigInteger.valueOf(i * rows)))
                  .filter(n -> n.compareTo(last) <= 0)
                  .map(BigInteger::toString)
                  .toList());
    }
  }

  @Test
  void aKeyWithGapsIsWalked() {
    ConsecutiveSql plain = sql("int8", true, false);
    Range.Keys all = new Range.Keys(at(Long.MIN_VALUE), at(Long.MAX_VALUE));
    assertThat(db.column(plain.boundaries(HUNDRED, 90, REST, 100, 2).orElseThrow()))
        .containsExactly("200", "300");
    assertThat(db.column(plain.boundaries(HUNDRED, 89, REST, 100, 2).orElseThrow())).isEmpty();
    assertThat(db.column(plain.boundaries(all, 100, REST, 100, 2).orElseThrow())).isEmpty();
  }

  @Test
  void soIsAnyOtherKindOfKey() {
    assertThat(next(sql("int8", false, false), REST)).isEmpty();
    assertThat(next(sql("int8", true, true), REST)).isEmpty();
    assertThat(next(sql("numeric", true, false), REST)).isEmpty();
    assertThat(next(sql("int8", true, false), new Range.Keys(at(100), at(200).past()))).isEmpty();
  }

  private static Optional<String> next(ConsecutiveSql sql, Range.Keys range) {
    return sql.boundaries(HUNDRED, 100, range, 100, 2);
  }

  private static RangeEnd.Boundary at(long number) {
    return new RangeEnd.Boundary(List.of(Long.toString(number)), false);
  }

  private static ConsecutiveSql sql(String type, boolean unique, boolean descending) {
    return new ConsecutiveSql(
        new Key(
            List.of(
                new KeyColumn(
                    "id",
                    "id",
                    false,
                    new PgType(type, type, PgType.Kind.BUILT_IN, -1, null, List.of(), List.of()),
                    new Ordering("", Ordering.PLAIN_OPERATORS, Set.of(Ordering.Trait.DEFAULT)),
                    false,
                    descending,
                    descending)),
            unique));
  }
}
