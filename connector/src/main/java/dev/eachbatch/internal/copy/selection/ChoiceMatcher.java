package dev.eachbatch.internal.copy.selection;

import static java.util.stream.Collectors.joining;

import com.google.errorprone.annotations.FormatMethod;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.selection.DatabaseCatalog.ListedColumn;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;

/** Finds the chosen tables and columns that each where, mask, drop and custom type names. */
final class ChoiceMatcher {
  /** The choices that apply to one table. Masks and types are by column. */
  record TableChoices(
      List<String> conditions,
      Set<String> dropped,
      Map<String, String> masks,
      Map<String, String> types) {}

  private final TableChooser chooser;
  private final List<ListedRelation> tables;
  private final Function<ListedRelation, List<ListedColumn>> columns;
  private final Consumer<EachBatchException> unmatched;
  private final Map<Long, TableChoices> matched = new HashMap<>();

  /** The listener is told of each name that matches nothing or too much, and may throw. */
  ChoiceMatcher(
      TableChooser chooser,
      Function<ListedRelation, List<ListedColumn>> columns,
      Consumer<EachBatchException> unmatched) {
    this.chooser = chooser;
    this.tables = chooser.chosen();
    this.columns = columns;
    this.unmatched = unmatched;
  }

  void match(Choices choices, Options options) {
    choices.where().forEach(this::filter);
    for (String pattern : choices.dropColumns()) {
      eachColumn("The dropped column", pattern, (table, column) -> of(table).dropped.add(column));
    }
    choices.mask().forEach(this::mask);
    options
        .find(Option.CUSTOM_SCHEMA)
        .map(CustomTypes::parse)
        .orElse(List.of())
        .forEach(this::retype);
  }

  TableChoices of(ListedRelation table) {
    return matched.computeIfAbsent(
        table.oid(),
        oid ->
            new TableChoices(new ArrayList<>(), new HashSet<>(), new TreeMap<>(), new TreeMap<>()));
  }

  private void filter(String pattern, String sql) {
    tablesNamed("The where of", NamePattern.parse("The table", pattern), table -> true)
        .forEach(table -> of(table).conditions.add(sql));
  }

  private void mask(String pattern, String sql) {
    eachColumn(
        "The masked column",
        pattern,
        (table, column) -> {
          String other = of(table).masks.put(column, sql);
          if (other != null && !MaskDigest.of(other).equals(MaskDigest.of(sql))) {
            mismatch("Column \"%s\" of %s has two masks. Give one.", column, table.sql());
          }
        });
  }

  /** A column that customSchema names without its table must be in only one. */
  private void retype(CustomTypes.Item item) {
    String subject = "customSchema's table";
    Function<ListedRelation, List<String>> found =
        table -> AnyCase.matches(names(table), item.column());
    Predicate<ListedRelation> hasColumn = table -> !found.apply(table).isEmpty();
    List<ListedRelation> named =
        item.table()
            .map(text -> tablesNamed(subject, NamePattern.parse(subject, text), hasColumn))
            .orElse(tables);
    List<ListedRelation> having = named.stream().filter(hasColumn).toList();
    if (having.isEmpty()) {
      mismatch(
          "customSchema column \"%s\" is not in %s. Write table.column, with no quotes around the dot.",
          item.column(), item.table().orElse("any chosen table"));
    } else if (item.table().isEmpty() && having.size() > 1) {
      String qualified = having.get(0).sql() + "." + IndexSql.column(item.column());
      mismatch(
          "customSchema column \"%s\" is in %s and in %s. Name it with its table, as in \"%s %s\".",
          item.column(), having.get(0).sql(), having.get(1).sql(), qualified, item.type());
    }
    for (ListedRelation table : having) {
      List<String> names = found.apply(table);
      Errors.refuse(
          names.size() > 1 || of(table).types.put(names.get(0), item.type()) != null,
          "customSchema column \"%s\" of %s is ambiguous. Name each column once, in its exact letter case.",
          item.column(),
          table.sql());
    }
  }

  private void eachColumn(String subject, String text, BiConsumer<ListedRelation, String> action) {
    NamePattern pattern = NamePattern.parse(subject, text);
    Errors.refuse(
        !pattern.qualified(),
        "%s \"%s\" needs its table: write schema.table.column.",
        subject,
        text);
    Predicate<String> matches = pattern.last()::matches;
    Predicate<ListedRelation> hasColumn = table -> names(table).stream().anyMatch(matches);
    List<ListedRelation> named = tablesNamed(subject, pattern.table(), hasColumn);
    for (ListedRelation table : named) {
      names(table).stream().filter(matches).forEach(column -> action.accept(table, column));
    }
    if (!named.isEmpty() && named.stream().noneMatch(hasColumn)) {
      String all = names(named.get(0)).stream().map(IndexSql::column).collect(joining(", "));
      mismatch(
          "%s \"%s\" is not in %s. Its columns are: %s.", subject, text, named.get(0).sql(), all);
    }
  }

  /**
   * Returns the tables that a pattern names, and their child tables, whose rows a query of the
   * parent shows too.
   *
   * @param concerned whether the choice would mean anything for a table
   */
  private List<ListedRelation> tablesNamed(
      String subject, NamePattern pattern, Predicate<ListedRelation> concerned) {
    List<ListedRelation> named =
        tables.stream().filter(table -> chooser.lineage(table).anyMatch(pattern::names)).toList();
    List<String> alike =
        named.stream()
            .flatMap(chooser::lineage)
            .filter(pattern::names)
            .map(ListedRelation::sql)
            .distinct()
            .toList();
    String choice = subject + " \"" + pattern.text() + "\"";
    if (pattern.exact() && alike.size() > 1) {
      mismatch("%s could mean %s. Add the schema.", choice, String.join(" or ", alike));
    } else if (named.isEmpty()) {
      mismatch("%s names none of the chosen tables.%s", choice, TableChooser.hint(pattern, tables));
    } else {
      tables.stream()
          .filter(table -> table.partitioned() && !named.contains(table) && concerned.test(table))
          .forEach(table -> refusePartitions(choice, pattern, table));
    }
    return named;
  }

  /** A choice that names a partition but not its table would be ignored for those rows. */
  private void refusePartitions(String choice, NamePattern pattern, ListedRelation table) {
    Optional<ListedRelation> partition =
        chooser.partitions(table).filter(pattern::names).findFirst();
    if (partition.isPresent()) {
      mismatch(
          "%s matches %s, whose rows are exported with %s. Give one pattern that matches that table too, or one that does not match the partition.",
          choice, partition.get().sql(), table.sql());
    }
  }

  private List<String> names(ListedRelation table) {
    return columns.apply(table).stream().map(ListedColumn::name).toList();
  }

  @FormatMethod
  private void mismatch(String format, Object... values) {
    unmatched.accept(Errors.configuration(format, values));
  }
}
