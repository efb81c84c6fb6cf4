package dev.eachbatch.internal.spark.compat;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;

/** Looks into Spark's logical plans. */
final class Nodes {
  private Nodes() {}

  /** Returns the plan's nodes of a class, each before its children. */
  static <T> List<T> of(LogicalPlan plan, Class<T> type) {
    List<T> nodes = new ArrayList<>();
    if (type.isInstance(plan)) {
      nodes.add(type.cast(plan));
    }
    Seqs.of(plan, "children", LogicalPlan.class).forEach(child -> nodes.addAll(of(child, type)));
    return nodes;
  }

  /** Returns the nodes of a class in the plan and in its subqueries. */
  static <T> List<T> withSubqueries(LogicalPlan plan, Class<T> type) {
    List<T> nodes = of(plan, type);
    Seqs.of(plan, "subqueriesAll", LogicalPlan.class)
        .forEach(subquery -> nodes.addAll(of(subquery, type)));
    return nodes;
  }
}
