package dev.eachbatch.internal.postgres.sql;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.PartitionBounds;
import dev.eachbatch.internal.model.Subtree;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.SqlText;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;

/**
 * Builds conditions that select partitions through their parent table, so that its grants and
 * policies apply. They are made from the partitions' bounds, because pg_get_partition_constraintdef
 * waits for the partition's lock and keeps it.
 */
public final class PartitionSql {
  /** The words that our conditions may contain, besides the names in the partition key. */
  private static final Set<String> WORDS =
      Set.of(
          "and", "or", "not", "is", "null", "any", "array", "true", "false", "collate", "operator");

  private PartitionSql() {}

  /** Returns a row for each column of the partition key of each of these tables. */
  public static String keys(Collection<Long> tables) {
    return """
        SELECT p.partrelid, p.partstrat, a.attname, oc.opcintype, pg_get_expr(p.partexprs, p.partrelid) AS expressions,
          CASE WHEN co.oid IS NULL OR co.oid = a.attcollation THEN ''
            ELSE format('%%s.%%I', co.collnamespace::regnamespace, co.collname) END AS collation,
          ops.operators, EXISTS (SELECT FROM pg_type WHERE oid = a.atttypid AND typtype = 'd') AS domain
        FROM pg_partitioned_table p CROSS JOIN generate_series(0, p.partnatts - 1) k
        JOIN pg_opclass oc ON oc.oid = p.partclass[k]
        LEFT JOIN pg_attribute a ON a.attrelid = p.partrelid AND a.attnum = p.partattrs[k]
        LEFT JOIN pg_collation co ON co.oid = p.partcollation[k],
        LATERAL (%s) ops
        WHERE p.partrelid = ANY (%s) ORDER BY p.partrelid, k"""
        .formatted(CatalogSql.OPERATORS, Quote.array(tables, "oid"));
  }

  /**
   * Returns the condition that a row is within any of these bounds. It is never NULL, so its
   * negation gives all the other rows.
   */
  public static String within(List<PartitionBounds> bounds) {
    return Conditions.any(
        PartitionBounds.merged(bounds).stream()
            .map(each -> Conditions.all(conditions(each)))
            .toList());
  }

  /**
   * Returns the condition that a row is within none of these bounds, in a form that PostgreSQL can
   * prune by.
   */
  public static String outside(List<PartitionBounds> bounds) {
    return "NOT (%s)"
        .formatted(
            Conditions.any(
                PartitionBounds.merged(bounds).stream()
                    .map(each -> Conditions.all(conditions(each, true)))
                    .toList()));
  }

  /** Returns the conditions that a row is within the bounds and their scope. */
  public static List<String> conditions(PartitionBounds bounds) {
    return conditions(bounds, false);
  }

  private static List<String> conditions(PartitionBounds bounds, boolean negated) {
    List<String> all = new ArrayList<>(bounds.scope());
    if (!bounds.values().isEmpty()) {
      all.add(listed(bounds.by().get(0), bounds.values()));
    } else if (!bounds.by().isEmpty()) {
      bounds.by().forEach(column -> all.add(KeySql.nullTest(column, false)));
      all.add(beyond(bounds.by(), bounds.from(), true, negated));
      all.add(beyond(bounds.by(), bounds.to(), false, negated));
    }
    return all.stream().filter(condition -> !condition.equals("true")).toList();
  }

  /** Returns the position of each hash partition that takes some combination of these values. */
  public static String remainders(Subtree.Hash hash, List<KeyPredicate> equalities) {
    List<String> values =
        equalities.stream()
            .map(
                term ->
                    ", unnest(%s)"
                        .formatted(Quote.array(term.values(), term.column().type().sql())))
            .toList();
    StringBuilder from = new StringBuilder();
    StringBuilder arguments = new StringBuilder();
    for (int i = 0; i < values.size(); i++) {
      from.append(values.get(i)).append(" v").append(i);
      arguments.append(", v").append(i);
    }
    return "SELECT DISTINCT place - 1 AS place FROM unnest(%s, %s) WITH ORDINALITY p (m, r, place)%s WHERE satisfies_hash_partition('%d', m, r%s)"
        .formatted(
            Quote.array(hash.remainders().stream().map(Subtree.Remainder::modulus).toList(), "int"),
            Quote.array(
                hash.remainders().stream().map(Subtree.Remainder::remainder).toList(), "int"),
            from,
            hash.oid(),
            arguments);
  }

  /**
   * Returns statements that fail if the branch names a hash partition that has since been detached
   * or given other bounds.
   */
  public static List<String> attached(String root, Optional<Branch> branch) {
    return branch
        .filter(named -> !named.slot().isEmpty())
        .map(named -> attached(root, named))
        .stream()
        .toList();
  }

  private static String attached(String root, Branch branch) {
    String slot =
        """
        (SELECT string_agg(bounds, ' ' ORDER BY place DESC)
         FROM pg_partition_ancestors(%1$s::regclass) WITH ORDINALITY a (oid, place) JOIN pg_class USING (oid),
           pg_get_expr(relpartbound, 0) bounds
         WHERE starts_with(bounds, 'FOR VALUES WITH') AND pg_partition_root(%1$s::regclass) = %2$s::regclass)"""
            .formatted(Quote.text(branch.table()), Quote.text(root));
    return RaiseSql.when(
        slot + " IS DISTINCT FROM " + Quote.text(branch.slot()),
        Kind.CHANGED,
        branch.table()
            + " was detached or given other bounds since the work was planned. Load the table again");
  }

  /**
   * Returns a row if changing these partitions by name acts as changing their parent does: the user
   * has the grants, and there are no rules or statement triggers.
   */
  public static String changeableByName(long table, List<String> partitions) {
    return """
        SELECT FROM pg_class c WHERE c.oid = '%d' OR c.oid = ANY (%s::oid[])
        HAVING bool_and(has_table_privilege(c.oid, 'UPDATE') AND has_table_privilege(c.oid, 'DELETE') AND NOT c.relhasrules
          AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 1 = 0))"""
        .formatted(table, Quote.array(partitions, "regclass"));
  }

  /**
   * Returns a test of whether a stored condition could be one that we built for this table. It
   * keeps SQL that someone planted in a ledger from being run.
   */
  public static Predicate<String> plain(Table table) {
    Set<String> words = new HashSet<>(WORDS);
    table
        .columns()
        .forEach(column -> words.addAll(SqlText.names(column.sql() + "::" + column.type().sql())));
    table.subtrees().stream()
        .flatMap(Subtree::split)
        .forEach(subtree -> words.addAll(SqlText.names(within(List.of(subtree.bounds())))));
    return condition -> {
      try {
        boolean ambiguous = condition.contains(";") && condition.contains("\\'");
        return !ambiguous
            && SqlText.fragment(condition).equals(condition)
            && words.containsAll(SqlText.names(condition));
      } catch (IllegalArgumentException e) {
        return false;
      }
    };
  }

  private static String listed(KeyColumn column, List<String> values) {
    String array =
        values.stream()
            .filter(value -> !value.equals("NULL"))
            .map(value -> cast(value, column))
            .collect(joining(", ", "ARRAY[", "]::" + column.type().sql() + "[]"));
    String equal = KeySql.compare(column, Op.EQ, "ANY (" + array + ")");
    if (values.equals(List.of("NULL"))) {
      return KeySql.nullTest(column, true);
    }
    return values.contains("NULL")
        ? "(%s OR %s)".formatted(KeySql.nullTest(column, true), equal)
        : KeySql.nullTest(column, false) + " AND " + equal;
  }

  /**
   * Returns the condition that the columns are at or above a range's start, or below its end.
   * PostgreSQL prunes by a later column only beside an equality on the earlier ones, so the form
   * for use under NOT is written to give that.
   */
  private static String beyond(
      List<KeyColumn> columns, List<String> bound, boolean start, boolean negated) {
    if (bound.get(0).matches("M(IN|AX)VALUE")) {
      return Boolean.toString(bound.get(0).equals("MINVALUE") == start);
    }
    KeyColumn column = columns.get(0);
    String value = cast(bound.get(0), column);
    if (columns.size() == 1) {
      return KeySql.compare(column, start ? Op.GE : Op.LT, value);
    }
    String equal = KeySql.compare(column, Op.EQ, value);
    String later =
        beyond(columns.subList(1, columns.size()), bound.subList(1, bound.size()), start, negated);
    return negated
        ? "(%s AND (NOT (%s) OR %s))"
            .formatted(KeySql.compare(column, start ? Op.GE : Op.LE, value), equal, later)
        : "(%s OR %s AND %s)"
            .formatted(KeySql.compare(column, start ? Op.GT : Op.LT, value), equal, later);
  }

  private static String cast(String literal, KeyColumn column) {
    return literal + "::" + column.type().sql();
  }
}
