package dev.eachbatch.internal.read.spark.pushdown;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.TestTables;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.LiteralValue;
import org.apache.spark.sql.connector.expressions.SortDirection;
import org.apache.spark.sql.connector.expressions.SortOrder;
import org.apache.spark.sql.connector.expressions.aggregate.AggregateFunc;
import org.apache.spark.sql.connector.expressions.aggregate.Aggregation;
import org.apache.spark.sql.connector.expressions.aggregate.Avg;
import org.apache.spark.sql.connector.expressions.aggregate.Count;
import org.apache.spark.sql.connector.expressions.aggregate.CountStar;
import org.apache.spark.sql.connector.expressions.aggregate.Max;
import org.apache.spark.sql.connector.expressions.aggregate.Min;
import org.apache.spark.sql.connector.expressions.aggregate.Sum;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.unsafe.types.UTF8String;
import org.junit.jupiter.api.Test;

/** Tests which of Spark's offers are taken. DifferentialIT tests that the answers are right. */
class PushdownTest {
  private static final Relation RELATION = TestTables.relation(TestTables.plain());
  private static final Expression ID = Relation.reference("id");
  private static final Expression TENANT = Relation.reference("tenant");
  private static final Expression NAME = Relation.reference("name");
  private static final Expression RATIO = Relation.reference("ratio");

  private final Filters filters = new Filters(RELATION);
  private final Bounds bounds = new Bounds(RELATION);

  private static Predicate test(String name, Expression... children) {
    return new Predicate(name, children);
  }

  private static Expression value(Object value) {
    return Expressions.literal(value);
  }

  private static Aggregation aggregation(AggregateFunc... functions) {
    return new Aggregation(functions, new Expression[0]);
  }

  @Test
  void aLiteralOnTheLeftMirrorsTheComparison() {
    assertThat(bounds.common(List.of(test("<", value(5), TENANT))))
        .containsExactly(ColumnConstraint.of("tenant", Op.GT, "5"));
    assertThat(filters.sql(test("<", value(5), TENANT)))
        .isPresent()
        .isEqualTo(filters.sql(test(">", TENANT, value(5))));
  }

  @Test
  void wildcardsInAPrefixAreEscaped() {
    Expression prefix = new LiteralValue<>(UTF8String.fromString("5%_"), DataTypes.StringType);
    assertThat(filters.sql(test("STARTS_WITH", NAME, prefix)).orElseThrow())
        .containsPattern("LIKE .*'5\\\\+%\\\\+_%'");
  }

  @Test
  void aNullInAListIsKeptBecauseNotInDependsOnIt() {
    Expression none = new LiteralValue<>(null, DataTypes.IntegerType);
    assertThat(filters.sql(test("IN", TENANT, value(1), none)).orElseThrow()).endsWith(", NULL))");
  }

  @Test
  void whatCannotBeTranslatedExactlyIsLeftToSpark() {
    Predicate otherType = test("=", TENANT, value(1L));
    assertThat(filters.sql(otherType)).isEmpty();
    assertThat(filters.sql(test("OR", test("=", TENANT, value(1)), otherType))).isEmpty();
    assertThat(filters.sql(test("IN", RATIO, value(1.0), value(2.0)))).isPresent();
    assertThat(filters.sql(test("IN", RATIO, value(1.0), value(-0.0)))).isEmpty();
  }

  @Test
  void anOrBoundsAColumnOnlyIfEachArmDoes() {
    Predicate one = test("=", TENANT, value(1));
    assertThat(bounds.common(List.of(test("OR", one, test("=", TENANT, value(2))))))
        .containsExactly(ColumnConstraint.of("tenant", Op.EQ, "1", "2"));
    List<Predicate> twoColumns = List.of(test("OR", one, test("=", ID, value(2L))));
    assertThat(bounds.common(twoColumns)).isEmpty();
    assertThat(bounds.alternatives(twoColumns))
        .containsExactly(
            List.of(ColumnConstraint.of("tenant", Op.EQ, "1")),
            List.of(ColumnConstraint.of("id", Op.EQ, "2")));
    assertThat(bounds.alternatives(List.of(test("OR", one, test("<>", ID, value(2L)))))).isEmpty();
    assertThat(bounds.common(List.of(test("NOT", one)))).isEmpty();
  }

  @Test
  void aSumThatMayOverflowIsSentInPieces() {
    Aggregation sums = aggregation(new CountStar(), new Sum(TENANT, false), new Sum(ID, false));
    Select select = Aggregates.of(sums, RELATION).orElseThrow().select(List.of());
    assertThat(select.outputs()).hasSize(3);
    assertThat(select.pieces()).isEqualTo(Map.of(2, Long.MAX_VALUE + "::int8"));
  }

  @Test
  void aggregatesThatBatchesCannotComputeApartAreLeftToSpark() {
    assertThat(Aggregates.of(aggregation(new CountStar(), new Sum(RATIO, false)), RELATION))
        .isEmpty();
    assertThat(Aggregates.of(aggregation(new Count(TENANT, true)), RELATION)).isEmpty();
    assertThat(Aggregates.averagesLongs(aggregation(new Avg(ID, false)), RELATION)).isTrue();
    assertThat(Aggregates.averagesLongs(aggregation(new Avg(TENANT, false)), RELATION)).isFalse();
  }

  @Test
  void onlyTheExtremesOfOneColumnCanComeFromTheEndsOfAnIndex() {
    assertThat(extremes(new Min(ID), new Max(ID))).contains("id");
    assertThat(extremes(new Min(ID), new Max(TENANT))).isEmpty();
    assertThat(extremes(new Min(ID), new CountStar())).isEmpty();
  }

  private static Optional<String> extremes(AggregateFunc... functions) {
    return Aggregates.of(aggregation(functions), RELATION)
        .orElseThrow()
        .extremesOf()
        .map(MappedColumn::name);
  }

  @Test
  void aTopNFollowsTheKeyInEitherDirection() {
    assertThat(topN(ID, SortDirection.ASCENDING)).contains("id");
    assertThat(topN(ID, SortDirection.DESCENDING)).contains("id DESC");
    assertThat(topN(NAME, SortDirection.ASCENDING)).isEmpty();
  }

  private static Optional<String> topN(Expression column, SortDirection direction) {
    AccessPath path = AccessPath.keepingIndex(RELATION.target());
    SortOrder[] orders = {Expressions.sort(column, direction)};
    return TopN.of(orders, path, RELATION).flatMap(top -> top.path().key()).map(Object::toString);
  }
}
