package dev.eachbatch.internal.read;

import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.range.KeyPredicate;
import dev.eachbatch.internal.range.Strategy;
import dev.eachbatch.internal.sql.BatchSql;
import dev.eachbatch.internal.sql.Conditions;
import dev.eachbatch.internal.sql.KeySql;
import dev.eachbatch.internal.sql.Settings;
import dev.eachbatch.internal.sql.Source;
import java.util.List;

/**
 * How much of a table a read has to cover.
 *
 * @param settings for its batches
 * @param limit how many rows are enough
 */
record ReadScope(Source source, Settings settings, List<Leaf> leaves, long limit) {
  boolean limited() {
    return limit != BatchSql.NO_LIMIT;
  }

  ReadScope unlimited() {
    return new ReadScope(source, settings, leaves, BatchSql.NO_LIMIT);
  }

  /**
   * Only the leaves that the filters allow. The walk gets their partition constraints, which unlike
   * the filters are true of every row that it meets, so that each step stays bounded.
   */
  ReadScope pruned(IndexProbes probes) {
    AccessPath path = probes.path();
    List<KeyPredicate> terms =
        probes.plainTerms(path.target().table().partitionColumns()::contains);
    if (terms.stream().allMatch(term -> term.op() == Op.NOT_NULL) || source.distinct()) {
      return this;
    }
    String bounds = Conditions.pruning(Conditions.all(KeySql.terms(terms)), terms);
    List<Leaf> left = probes.leaves(bounds);
    if (path.strategy() != Strategy.INDEX
        || terms.stream().allMatch(term -> path.narrows(term.column().name()))) {
      return new ReadScope(source, settings, left, limit);
    }
    List<String> constraints =
        left.stream()
            .map(leaf -> leaf.constraint().isEmpty() ? "true" : leaf.constraint())
            .toList();
    String within = Conditions.pruning(Conditions.any(constraints), terms);
    // A hash partition's constraint prunes nothing.
    boolean prunes = left.size() < leaves.size() && probes.leaves(within).equals(left);
    Source narrowed = source.narrowed(prunes ? List.of(within) : List.of(), List.of(bounds));
    Settings ofBatches = source.hasUserSql() ? settings : settings.off("enable_bitmapscan");
    return new ReadScope(narrowed, ofBatches, left, limit);
  }
}
