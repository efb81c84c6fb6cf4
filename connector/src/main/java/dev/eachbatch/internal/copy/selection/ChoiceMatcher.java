package dev.eachbatch.internal.copy.selection;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toMap;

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
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/** Finds the chosen tables and columns that each where, mask, drop and custom type names. */
final class ChoiceMatcher {
  /**
   * The choices that apply to one table. Masks and types are by column.
   *
   * @param oldNames for each hidden column that was renamed, the name by which the choices know it
   */
  record TableChoices(
      List<String> conditions,
      Set<String> dropped,
      Map<String, String> masks,
      Map<String, String> types,
      Map<String, String> oldNames) {}

  private final TableChooser chooser;
  private final List<ListedRelation> tables;
  private final Function<ListedRelation, List<ListedColumn>> columns;
  private final Consumer<EachBatchException> unmatched;
  private final Map<Long, TableChoices> matched = new HashMap<>();
  private final List<StoredChoices> earlier;
  private final Map<Long, List<ChoiceMemory.HiddenColumn>> hiddenBefore;

  /** The drops and masks whose column an earlier run found, and is gone. */
  private final List<String> lapsed = new ArrayList<>();

  /** The listener is told of each name that matches nothing or too much, and may throw. */
  ChoiceMatcher(
      TableChooser chooser,
      Function<ListedRelation, List<ListedColumn>> columns,
      List<StoredChoices> earlier,
      Consumer<EachBatchException> unmatched) {
    this.earlier = earlier.stream().filter(stored -> !stored.memory().ofVersionOne()).toList();
    this.hiddenBefore =
        this.earlier.stream()
            .flatMap(stored -> stored.memory().tables().stream())
            .collect(
                toMap(
                    ChoiceMemory.RememberedTable::oid,
                    ChoiceMemory.RememberedTable::hidden,
                    ListUtils::union));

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
    for (ListedRelation table : tables) {
      hiddenBefore
          .getOrDefault(table.oid(), List.of())
          .forEach(column -> follow(choices, table, column));
    }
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
            new TableChoices(
                new ArrayList<>(),
                new HashSet<>(),
                new TreeMap<>(),
                new TreeMap<>(),
                new TreeMap<>()));
  }

  List<String> lapsed() {
    return lapsed;
  }

  /**
   * Applies a drop or a mask to the column that it named at the last run, whatever that is called
   * now.
   */
  private void follow(Choices choices, ListedRelation table, ChoiceMemory.HiddenColumn before) {
    TableChoices own = of(table);
    Predicate<String> namesIt = text -> names(NamePattern.parse("The column", text), table, before);
    for (String name : present(table, before).toList()) {
      if (own.dropped.contains(name) || own.masks.containsKey(name)) {
        return;
      } else if (choices.dropColumns().stream().anyMatch(namesIt)) {
        own.dropped.add(name);
        own.oldNames.put(name, before.chosenAs());
      }
      choices
          .mask()
          .forEach(
              (pattern, sql) -> {
                if (namesIt.test(pattern)) {
                  own.masks.put(name, sql);
                  own.oldNames.put(name, before.chosenAs());
                }
              });
    }
  }

  private boolean names(
      NamePattern pattern, ListedRelation table, ChoiceMemory.HiddenColumn column) {
    return pattern.last().matches(column.chosenAs())
        && chooser.lineage(table).anyMatch(pattern.table()::names);
  }

  /** Returns today's name of a column that was hidden, unless it has been dropped. */
  private Stream<String> present(ListedRelation table, ChoiceMemory.HiddenColumn column) {
    return columns.apply(table).stream()
        .filter(now -> now.number() == column.number())
        .map(ListedColumn::name);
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
    Map<String, String> renamed = new TreeMap<>();
    for (ListedRelation table : named) {
      for (ChoiceMemory.HiddenColumn column : hiddenBefore.getOrDefault(table.oid(), List.of())) {
        present(table, column)
            .filter(now -> names(pattern, table, column) && !matches.test(now))
            .forEach(now -> renamed.put(now, column.chosenAs()));
      }
    }
    // A new child or sibling table has the column under the name that it has now.
    List<ListedRelation> unexplained = new ArrayList<>();
    for (ListedRelation table :
        named.stream().filter(each -> !hiddenBefore.containsKey(each.oid())).toList()) {
      List<String> found = names(table).stream().filter(renamed::containsKey).toList();
      for (String column : found) {
        action.accept(table, column);
        of(table).oldNames.put(column, requireNonNull(renamed.get(column)));
      }
      if (found.isEmpty()) {
        unexplained.add(table);
      }
    }
    if (named.isEmpty() || named.stream().anyMatch(hasColumn)) {
      return;
    }
    // If an earlier run has found this column in the same tables, the name is no misspelling.
    if (unexplained.isEmpty()
        && earlier.stream()
            .map(StoredChoices::choices)
            .anyMatch(then -> then.dropColumns().contains(text) || then.mask().containsKey(text))) {
      if (renamed.isEmpty()) {
        lapsed.add(text);
      }
    } else {
      ListedRelation lacking = (unexplained.isEmpty() ? named : unexplained).get(0);
      String all = names(lacking).stream().map(IndexSql::column).collect(joining(", "));
      mismatch("%s \"%s\" is not in %s. Its columns are: %s.", subject, text, lacking.sql(), all);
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
