package dev.eachbatch.internal.postgres.catalog;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toMap;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Ordering;
import dev.eachbatch.internal.model.PartitionBounds;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Subtree;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.BiFunction;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/** Cuts a partitioned table into its {@link Subtree}s, without locking a leaf. */
final class PartitionTree {
  private static final Pattern REMAINDER = Pattern.compile("modulus (\\d+), remainder (\\d+)");

  /** The relation that a subtree's statements name, and its bounds if it is a hash partition. */
  private record Entrance(String table, String slot) {}

  private final TypeCatalog types;
  private final IndexCatalog.Access access;
  private final BiFunction<TextRow, String, Leaf> describe;
  private final Map<Long, TextRow> members;
  private final Map<Long, List<TextRow>> children;
  private final Map<Long, List<TextRow>> keys;
  private final Map<Long, Leaf> leaves = new LinkedHashMap<>();

  /** {@code describe} makes a leaf from a row of {@code members} and the leaf's constraint. */
  PartitionTree(
      Session session,
      TypeCatalog types,
      IndexCatalog.Access access,
      List<TextRow> members,
      BiFunction<TextRow, String, Leaf> describe) {
    this.types = types;
    this.access = access;
    this.describe = describe;
    this.members = members.stream().collect(toMap(row -> row.number("oid"), row -> row));
    this.children =
        members.stream()
            .filter(row -> row.find("parent").isPresent())
            .collect(groupingBy(row -> row.number("parent")));
    List<TextRow> rows =
        session.rows(
            PartitionSql.keys(
                members.stream()
                    .filter(PartitionTree::partitioned)
                    .map(row -> row.number("oid"))
                    .toList()));
    types.load(rows.stream().map(row -> row.number("opcintype")).toList());
    this.keys = rows.stream().collect(groupingBy(row -> row.number("partrelid")));
  }

  /** Returns the table's subtrees, in the order of their bounds. */
  List<Subtree> subtrees(TextRow root) {
    return subtrees(root, new Entrance(root.text("sql"), ""), PartitionBounds.of(List.of()));
  }

  /** The names of the columns in any level's partition key, and the text of its expressions. */
  Set<String> columns() {
    return keys.values().stream()
        .flatMap(List::stream)
        .map(row -> row.find("attname").orElseGet(() -> row.text("expressions")))
        .collect(toSet());
  }

  private List<Subtree> subtrees(TextRow node, Entrance entrance, PartitionBounds bounds) {
    List<String> scope = PartitionSql.conditions(bounds);
    List<KeyColumn> by = key(node);
    boolean hashed = keys(node).stream().anyMatch(row -> row.text("partstrat").equals("h"));
    if (hashed || by.isEmpty()) {
      List<Leaf> all = leaves(node, String.join(" AND ", scope));
      Optional<Subtree.Hash> hash =
          hashed && !all.isEmpty()
              ? Optional.of(hash(node, by, entrance, scope))
              : Optional.empty();
      return List.of(new Subtree(entrance.table(), entrance.slot(), bounds, all, hash));
    }
    Map<PartitionBounds, TextRow> bounded = new LinkedHashMap<>();
    children(node).stream()
        .filter(child -> !isDefault(child))
        .forEach(child -> bounded.put(bounds(child, scope, by), child));
    List<PartitionBounds> ordered = inOrder(bounded.keySet());
    List<Subtree> subtrees = new ArrayList<>();
    ordered.forEach(
        each -> subtrees.addAll(subtrees(requireNonNull(bounded.get(each)), entrance, each)));

    // The scope is left out of the NOT, where PostgreSQL could not prune by it.
    String untaken =
        PartitionSql.outside(
            ordered.stream()
                .map(
                    each ->
                        new PartitionBounds(List.of(), by, each.from(), each.to(), each.values()))
                .toList());
    PartitionBounds rest = PartitionBounds.of(ListUtils.union(scope, List.of(untaken)));
    subtrees.addAll(
        children(node).stream()
            .filter(PartitionTree::isDefault)
            .findFirst()
            .map(child -> subtrees(child, entrance, rest))
            .orElse(
                List.of(
                    new Subtree(
                        entrance.table(), entrance.slot(), rest, List.of(), Optional.empty()))));
    return subtrees;
  }

  /**
   * Describes a hash. Its partitions may be read by name only if they cover every remainder, since
   * another could otherwise be added unseen.
   */
  private Subtree.Hash hash(
      TextRow node, List<KeyColumn> by, Entrance entrance, List<String> scope) {
    List<TextRow> parts = children(node);
    long largest = parts.stream().mapToLong(part -> number(part, 1)).max().orElseThrow();
    boolean nameable =
        !access.rowSecurity()
            && parts.stream().allMatch(part -> part.flag("direct"))
            && parts.stream().mapToLong(part -> largest / number(part, 1)).sum() == largest;
    List<Subtree.Remainder> remainders = new ArrayList<>();
    for (TextRow part : parts) {
      Entrance own =
          new Entrance(part.text("sql"), (entrance.slot() + " " + part.text("bounds")).strip());
      remainders.add(
          new Subtree.Remainder(
              number(part, 1),
              number(part, 2),
              leaves(part, ""),
              nameable ? subtrees(part, own, PartitionBounds.of(scope)) : List.of()));
    }
    // For a domain column, PostgreSQL hashes only values of that domain, and a filter's value may
    // not be one.
    boolean plain =
        by.stream().noneMatch(KeyColumn::expression)
            && keys(node).stream().noneMatch(row -> row.flag("domain"));
    return new Subtree.Hash(node.number("oid"), plain ? by : List.of(), remainders);
  }

  /**
   * Returns the leaves below a node. A leaf keeps the first constraint that it is given, which is
   * the one that holds through the root.
   */
  private List<Leaf> leaves(TextRow node, String constraint) {
    return partitioned(node)
        ? children(node).stream().flatMap(child -> leaves(child, constraint).stream()).toList()
        : List.of(
            leaves.computeIfAbsent(
                node.number("oid"),
                oid -> describe.apply(node, constraint).withMoreLocks(locksAbove(node))));
  }

  /**
   * Returns the locks of the intermediate levels above a node. Each level's are counted once, with
   * its first leaf.
   */
  private int locksAbove(TextRow node) {
    TextRow parent = members.get(node.number("parent"));
    boolean first =
        parent != null
            && parent.find("parent").isPresent()
            && members.containsKey(parent.number("parent"))
            && children(parent).get(0).equals(node);
    return parent != null && first ? (int) parent.number("locks") + locksAbove(parent) : 0;
  }

  /**
   * Returns a node's partition key; empty for a leaf, or if the user cannot compare by all of it.
   */
  private List<KeyColumn> key(TextRow node) {
    List<KeyColumn> by = new ArrayList<>();
    for (TextRow row : keys(node)) {
      List<String> operators = row.find("operators").isEmpty() ? List.of() : row.list("operators");
      Ordering ordering =
          new Ordering(
              row.text("collation"),
              operators.size() == Ordering.PLAIN_OPERATORS.size()
                  ? operators
                  : Ordering.PLAIN_OPERATORS,
              Set.of());
      Optional<KeyColumn> column =
          row.find("attname").isPresent()
              ? access.columns().stream()
                  .filter(each -> each.name().equals(row.text("attname")))
                  .findFirst()
                  .map(each -> each.keyed(ordering))
              : expression(row, (int) by.stream().filter(KeyColumn::expression).count(), ordering);
      if (column
          .filter(
              each -> each.type().element() == null && each.type().kind() != PgType.Kind.COMPOSITE)
          .isEmpty()) {
        return List.of();
      }
      by.add(column.get());
    }
    return by;
  }

  private Optional<KeyColumn> expression(TextRow row, int place, Ordering ordering) {
    String text = SqlText.split(row.text("expressions"), ",").get(place);
    long type = row.number("opcintype");
    return Optional.of(
            new KeyColumn(
                text, "(" + text + ")", true, types.type(type), ordering, true, false, false))
        .filter(column -> access.allColumns() && !types.pseudo(type));
  }

  private List<TextRow> children(TextRow node) {
    return children.getOrDefault(node.number("oid"), List.of());
  }

  private List<TextRow> keys(TextRow node) {
    return keys.getOrDefault(node.number("oid"), List.of());
  }

  /**
   * Orders ranges by chaining each to the one that starts at its end, so that Java compares no
   * values.
   */
  private static List<PartitionBounds> inOrder(Collection<PartitionBounds> all) {
    Map<List<String>, PartitionBounds> byStart = new HashMap<>();
    all.stream()
        .filter(each -> each.values().isEmpty())
        .forEach(each -> byStart.put(each.from(), each));
    Set<List<String>> ends = all.stream().map(PartitionBounds::to).collect(toSet());
    return all.stream()
        .filter(each -> !each.values().isEmpty() || !ends.contains(each.from()))
        .flatMap(first -> Stream.iterate(first, Objects::nonNull, each -> byStart.get(each.to())))
        .toList();
  }

  private static PartitionBounds bounds(TextRow child, List<String> scope, List<KeyColumn> by) {
    List<List<String>> lists =
        SqlText.split(child.text("bounds"), "TO").stream()
            .map(
                text ->
                    SqlText.split(text.substring(text.indexOf('(') + 1, text.length() - 1), ","))
            .toList();
    return lists.size() == 2
        ? new PartitionBounds(scope, by, lists.get(0), lists.get(1), List.of())
        : new PartitionBounds(scope, by, List.of(), List.of(), lists.get(0));
  }

  private static long number(TextRow part, int group) {
    return Long.parseLong(
        REMAINDER.matcher(part.text("bounds")).results().findFirst().orElseThrow().group(group));
  }

  private static boolean isDefault(TextRow child) {
    return child.text("bounds").equals("DEFAULT");
  }

  private static boolean partitioned(TextRow member) {
    return member.text("relkind").equals("p");
  }
}
