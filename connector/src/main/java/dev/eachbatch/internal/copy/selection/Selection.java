package dev.eachbatch.internal.copy.selection;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.selection.ChoiceMatcher.TableChoices;
import dev.eachbatch.internal.copy.selection.ChoiceMemory.HiddenColumn;
import dev.eachbatch.internal.copy.selection.ChoiceMemory.RememberedTable;
import dev.eachbatch.internal.copy.selection.DatabaseCatalog.ListedColumn;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/** The tables, rows and columns that a user's choices resolve to in one snapshot of a database. */
public final class Selection {
  private static final int MOST_NAMED = 20;

  private final DatabaseCatalog catalog;
  private final Options options;
  private final Choices choices;
  private final TableChooser chooser;
  private final Map<Long, List<ListedColumn>> columns;
  private final List<ListedRelation> tables;
  private final ChoiceMatcher matched;
  private final long[] oids;

  /**
   * Applies the choices.
   *
   * @param earlier what the copy remembers, by which a drop or a mask follows its column through a
   *     rename
   * @param unmatched is told of each pattern that matches nothing or too much, and may throw
   */
  public Selection(
      DatabaseCatalog catalog,
      Options options,
      Choices choices,
      List<StoredChoices> earlier,
      Consumer<EachBatchException> unmatched) {
    this.catalog = catalog;
    this.options = options;
    this.choices = choices;
    chooser = new TableChooser(catalog.relations(), choices, unmatched);
    oids = catalog.relations().stream().mapToLong(ListedRelation::oid).sorted().toArray();
    List<ListedRelation> chosen = chooser.chosen();
    Stream<ListedRelation> parents =
        catalog.relations().stream().filter(ListedRelation::partitioned);
    columns =
        catalog
            .columns()
            .apply(Stream.concat(chosen.stream(), parents).map(ListedRelation::oid).toList());
    // No file can hold a table that has no columns.
    tables = chosen.stream().filter(table -> columns.containsKey(table.oid())).toList();
    matched = new ChoiceMatcher(chooser, this::columns, earlier, unmatched);
    matched.match(choices, options);
  }

  /** Returns the chosen tables, except those that cannot be read as asked, which it reports. */
  public List<ChosenTable> chosen(BiConsumer<String, EachBatchException> failed) {
    List<ChosenTable> chosen = new ArrayList<>();
    for (ListedRelation table : tables) {
      try {
        chosen.add(chosen(table));
      } catch (EachBatchException e) {
        failed.accept(table.sql(), e);
      }
    }
    List<String> barred = chosen.stream().flatMap(Selection::barred).toList();
    Predicate<ChosenTable> readable = table -> barred(table).findAny().isEmpty();
    chosen.stream()
        .filter(readable.negate())
        .forEach(table -> failed.accept(table.name(), noGrant(barred)));
    return chosen.stream().filter(readable).toList();
  }

  /** Returns the qualified names of the chosen tables. */
  public Set<String> names() {
    return tables.stream().map(ListedRelation::sql).collect(toSet());
  }

  /** Returns what a copy must store of these choices, to check its next run against. */
  public StoredChoices stored() {
    Map<Long, ListedRelation> all = chooser.all();
    ChoiceMemory memory =
        new ChoiceMemory(
            OidRanges.of(oids, oid -> chooser.excluded(requireNonNull(all.get(oid)))),
            OidRanges.of(oids, oid -> chooser.leftOut(requireNonNull(all.get(oid)))),
            tables.stream().map(this::resolved).toList());
    return new StoredChoices(choices.stored(), RowOptions.of(options), memory);
  }

  /** Returns the options by which the rows are read. */
  public Options options() {
    return options;
  }

  DatabaseCatalog catalog() {
    return catalog;
  }

  Choices choices() {
    return choices;
  }

  /** Whether a drop or a mask names a column that has been dropped since it was first given. */
  boolean stale() {
    return !matched.lapsed().isEmpty();
  }

  /** Returns a sentence for each drop or mask that no longer has its column's name. */
  public List<String> notes() {
    List<String> notes = new ArrayList<>();
    for (ListedRelation table : tables) {
      matched
          .of(table)
          .oldNames()
          .forEach(
              (now, old) ->
                  notes.add(
                      "Column \"%s\" of %s stays hidden by the choice for \"%s\", its earlier name."
                          .formatted(now, table.sql(), old)));
    }
    matched
        .lapsed()
        .forEach(
            text ->
                notes.add(
                    "The column \"%s\" has been dropped, so its choice hides nothing."
                        .formatted(text)));
    return notes;
  }

  /** Returns the masked columns of a table whose masks use this name. */
  Stream<String> masksNaming(ListedRelation table, String name) {
    return matched.of(table).masks().entrySet().stream()
        .filter(mask -> SqlText.names(mask.getValue()).contains(name))
        .map(Map.Entry::getKey);
  }

  TableChooser chooser() {
    return chooser;
  }

  List<ListedRelation> tables() {
    return tables;
  }

  /** Returns the attnum of each column of a chosen or a partitioned table, in their order. */
  Map<String, Long> numbers(ListedRelation table) {
    Map<String, Long> numbers = new LinkedHashMap<>();
    columns(table).forEach(column -> numbers.put(column.name(), column.number()));
    return numbers;
  }

  /** Returns what the choices hide of one table, in the form that a copy remembers. */
  RememberedTable resolved(ListedRelation table) {
    List<String> conditions = RowOptions.conditions(options, matched.of(table).conditions());
    Collection<String> named = SqlText.names(String.join("\n", conditions));
    Map<String, Long> tested = new TreeMap<>(numbers(table));
    tested.keySet().retainAll(named);
    List<HiddenColumn> hidden = hidden(table);
    boolean whole = conditions.isEmpty() && hidden.isEmpty() && !table.policed();
    boolean personal =
        table.policed()
            || named.stream()
                .anyMatch(name -> name.matches("current_(setting|user|role)|session_user"));
    Set<Long> partitions =
        whole ? Set.of() : chooser.partitions(table).map(ListedRelation::oid).collect(toSet());
    return new RememberedTable(
        table.sql(),
        table.oid(),
        partitions.isEmpty() ? List.of() : OidRanges.of(oids, partitions::contains),
        conditions,
        table.policed(),
        personal ? viewer() : "",
        tested,
        hidden,
        whole ? List.of() : List.copyOf(numbers(table).keySet()));
  }

  /** Describes each generated column that would show the value of a hidden one. */
  List<String> revealing(ListedRelation table) {
    List<String> hidden = hidden(table).stream().map(HiddenColumn::name).toList();
    List<String> found = new ArrayList<>();
    for (ListedColumn column : columns(table)) {
      Optional<String> source = hidden.stream().filter(column.sources()::contains).findFirst();
      if (source.isPresent() && !hidden.contains(column.name())) {
        found.add(
            "Column \"%s\" of %s is generated from \"%s\", which is hidden. Mask or drop it too."
                .formatted(column.name(), table.sql(), source.get()));
      }
    }
    return found;
  }

  private List<HiddenColumn> hidden(ListedRelation table) {
    TableChoices own = matched.of(table);
    List<HiddenColumn> hidden = new ArrayList<>();
    for (ListedColumn column : columns(table)) {
      String mask = own.masks().get(column.name());
      String chosenAs = own.oldNames().getOrDefault(column.name(), column.name());
      if (own.dropped().contains(column.name())) {
        hidden.add(new HiddenColumn(column.name(), column.number(), "", chosenAs));
      } else if (mask != null) {
        hidden.add(new HiddenColumn(column.name(), column.number(), MaskDigest.of(mask), chosenAs));
      }
    }
    return hidden;
  }

  /** Digests the login, since a policy may go by the role or by a setting such as a tenant's id. */
  private String viewer() {
    Map<String, String> login = options.endpoint().properties();
    List<String> facts =
        Stream.of("user", "options").map(name -> Quote.text(login.getOrDefault(name, ""))).toList();
    List<String> statements = options.find(Option.SESSION_INIT_STATEMENT).orElse(List.of());
    return MaskDigest.of(String.join(" ", ListUtils.union(facts, statements)));
  }

  private ChosenTable chosen(ListedRelation table) {
    TableChoices own = matched.of(table);
    Map<String, String> copied = new LinkedHashMap<>();
    columns(table).forEach(column -> copied.put(column.name(), column.type()));
    copied.keySet().removeAll(own.dropped());
    Errors.refuse(
        copied.isEmpty(), "Every column of %s is dropped. Exclude the table instead.", table.sql());
    Errors.refuse(
        !table.populated(), "%s has not been populated. Refresh it, or leave it out.", table.sql());
    Optional<ListedRelation> unlogged =
        Stream.concat(Stream.of(table), chooser.partitions(table))
            .filter(ListedRelation::onlyOnPrimary)
            .findFirst();
    Errors.refuse(
        unlogged.isPresent(),
        "%s is unlogged, so a standby does not have its rows. Exclude it, or give the primary's URL.",
        unlogged.orElse(table).sql());
    Map<String, String> masks = new TreeMap<>(own.masks());
    masks.keySet().retainAll(copied.keySet());
    masks.replaceAll((column, sql) -> seenFrom(table, withNewNames(table, column, sql)));
    Map<String, String> types = new TreeMap<>(own.types());
    types.keySet().retainAll(copied.keySet());
    return new ChosenTable(
        table,
        copied,
        columns(table).stream().filter(ListedColumn::readable).map(ListedColumn::name).toList(),
        RowOptions.conditions(
            options, own.conditions().stream().map(sql -> seenFrom(table, sql)).toList()),
        masks,
        own.dropped(),
        types,
        chooser.omitted(table),
        hidden(table));
  }

  /**
   * Gives a column's mask the present names of the hidden columns. An old name that another column
   * has taken is replaced only in its own mask.
   */
  private String withNewNames(ListedRelation table, String column, String mask) {
    Map<String, String> names = new HashMap<>();
    matched
        .of(table)
        .oldNames()
        .forEach(
            (now, old) -> {
              if (now.equals(column)) {
                names.put(old, Quote.name(now));
              } else if (!numbers(table).containsKey(old)) {
                names.putIfAbsent(old, Quote.name(now));
              }
            });
    return MaskDigest.is(mask) ? mask : SqlText.renamed(mask, names);
  }

  /** Makes SQL that was written for a parent table, and uses that one's name, work on its child. */
  private String seenFrom(ListedRelation table, String sql) {
    String own = Quote.name(table.name());
    return chooser
        .lineage(table)
        .map(ListedRelation::name)
        .filter(name -> !name.equals(table.name()) && SqlText.names(sql).contains(name))
        .findFirst()
        .map(name -> "(SELECT %s FROM (SELECT %s.*) %s)".formatted(sql, own, Quote.name(name)))
        .orElse(sql);
  }

  /** A plain read leaves out the columns that it may not see. A copy must be told to drop them. */
  private static Stream<String> barred(ChosenTable table) {
    return table.readable().isEmpty()
        ? Stream.of(table.name())
        : table.columns().keySet().stream()
            .filter(name -> !table.readable().contains(name))
            .map(name -> table.name() + "." + IndexSql.column(name));
  }

  private static EachBatchException noGrant(List<String> barred) {
    String more =
        barred.size() > MOST_NAMED ? " and " + (barred.size() - MOST_NAMED) + " more" : "";
    String message =
        "This role may not read %s%s. Ask for GRANT SELECT and USAGE on the schema, or exclude those tables and drop those columns."
            .formatted(barred.stream().limit(MOST_NAMED).collect(joining(", ")), more);
    return new EachBatchException(Kind.PERMISSION, message, "42501", null);
  }

  private List<ListedColumn> columns(ListedRelation table) {
    return columns.getOrDefault(table.oid(), List.of());
  }
}
