package dev.eachbatch.internal.copy.selection;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/** Checks a user's choices against the database, as a snapshot shows it. */
public final class Selection {
  private final Session session;
  private final Choices choices;
  private final TableChooser chooser;
  private final List<Listed> tables;
  private final Map<Long, List<TextRow>> columns;
  private final Map<Listed, List<String>> conditions = new HashMap<>();
  private final Map<Listed, Set<String>> dropped = new HashMap<>();
  private final Map<Listed, Map<String, String>> masks = new HashMap<>();
  private final Map<Listed, Map<String, String>> types = new HashMap<>();
  private final Consumer<EachBatchException> unmatched;
  private final long[] oids;

  /**
   * The session is under the job's snapshot, and has the options by which the rows are read.
   *
   * @param unmatched is told of each pattern or name that matches nothing or too much, and may
   *     throw
   */
  public Selection(Session session, Choices choices, Consumer<EachBatchException> unmatched) {
    this.session = session;
    this.choices = choices;
    this.unmatched = unmatched;
    chooser =
        new TableChooser(
            session.rows(DatabaseSql.RELATIONS).stream().map(Listed::of).toList(),
            choices,
            unmatched);
    tables = chooser.chosen();
    oids = chooser.all().keySet().stream().mapToLong(oid -> oid).sorted().toArray();
    columns =
        session
            .rows(
                DatabaseSql.columns(
                    Stream.concat(
                            tables.stream(),
                            chooser.all().values().stream().filter(Listed::partitioned))
                        .map(Listed::oid)
                        .toList()))
            .stream()
            .collect(groupingBy(row -> row.number("attrelid")));
    choices
        .where()
        .forEach(
            (name, sql) ->
                named("The where of", NamePattern.parse("The table", name), table -> true)
                    .forEach(
                        table ->
                            conditions
                                .computeIfAbsent(table, unused -> new ArrayList<>())
                                .add(sql)));
    choices
        .dropColumns()
        .forEach(
            name ->
                eachColumn(
                    "The dropped column",
                    name,
                    (table, column) ->
                        dropped.computeIfAbsent(table, unused -> new HashSet<>()).add(column)));
    choices
        .mask()
        .forEach(
            (name, sql) ->
                eachColumn("The masked column", name, (table, column) -> mask(table, column, sql)));
    session
        .options()
        .find(Option.CUSTOM_SCHEMA)
        .ifPresent(text -> CustomTypes.parse(text).forEach(this::retype));
  }

  /**
   * The chosen tables, by name. One with no columns is left out, as no file could hold it.
   *
   * @param failed is told of each table that cannot be read as it was asked for, which is left out
   */
  public List<ChosenTable> chosen(BiConsumer<String, EachBatchException> failed) {
    List<ChosenTable> chosen = new ArrayList<>();
    for (Listed table : tables()) {
      try {
        chosen.add(chosen(table));
      } catch (EachBatchException e) {
        failed.accept(table.sql(), e);
      }
    }
    List<String> barred = chosen.stream().flatMap(Selection::barred).toList();
    chosen.stream()
        .filter(table -> barred(table).findAny().isPresent())
        .forEach(table -> failed.accept(table.name(), noGrant(barred)));
    return chosen.stream().filter(table -> barred(table).findAny().isEmpty()).toList();
  }

  /** The names of the chosen tables, as in SQL. */
  public Set<String> names() {
    return tables().stream().map(Listed::sql).collect(toSet());
  }

  /** What a copy must remember of these choices. */
  public Memory memory() {
    Map<Long, Listed> all = chooser.all();
    return new Memory(
        OidRanges.of(oids, oid -> chooser.excluded(requireNonNull(all.get(oid)))),
        OidRanges.of(oids, oid -> chooser.leftOut(requireNonNull(all.get(oid)))),
        tables().stream().map(this::memory).toList());
  }

  /** The session's options decide rows and values. */
  public Session session() {
    return session;
  }

  Choices choices() {
    return choices;
  }

  TableChooser chooser() {
    return chooser;
  }

  List<Listed> tables() {
    return tables.stream().filter(table -> columns.containsKey(table.oid())).toList();
  }

  /** The number of each column of a chosen or a partitioned table, in their order. */
  Map<String, Long> numbers(Listed table) {
    Map<String, Long> numbers = new LinkedHashMap<>();
    columns(table).forEach(row -> numbers.put(row.text("attname"), row.number("attnum")));
    return numbers;
  }

  Memory.Table memory(Listed table) {
    List<String> all =
        Stream.of(
                session.options().find(Option.WHERE).stream(),
                session.options().find(Option.INDEX_WHERE).stream(),
                conditions.getOrDefault(table, List.of()).stream())
            .flatMap(each -> each)
            .toList();
    Map<String, Long> tested = new TreeMap<>(numbers(table));
    tested.keySet().retainAll(SqlText.names(String.join("\n", all)));
    List<Memory.Column> hidden = new ArrayList<>();

    numbers(table)
        .forEach(
            (name, number) -> {
              String mask = masks.getOrDefault(table, Map.of()).get(name);
              if (dropped.getOrDefault(table, Set.of()).contains(name)) {
                hidden.add(new Memory.Column(name, number, ""));
              } else if (mask != null) {
                hidden.add(new Memory.Column(name, number, MaskDigest.of(mask)));
              }
            });
    boolean whole = all.isEmpty() && hidden.isEmpty() && !table.policed();
    boolean personal =
        table.policed()
            || SqlText.names(String.join("\n", all)).stream()
                .anyMatch(name -> name.matches("current_(setting|user|role)|session_user"));
    Set<Long> partitions =
        whole ? Set.of() : chooser.partitions(table).map(Listed::oid).collect(toSet());
    return new Memory.Table(
        table.sql(),
        table.oid(),
        partitions.isEmpty() ? List.of() : OidRanges.of(oids, partitions::contains),
        all,
        table.policed(),
        personal ? viewer() : "",
        tested,
        hidden,
        whole ? List.of() : List.copyOf(numbers(table).keySet()));
  }

  /** A policy may go by the role, or by a setting such as a tenant's id. */
  private String viewer() {
    Map<String, String> login = session.options().endpoint().properties();
    return MaskDigest.of(
        String.join(
            " ",
            ListUtils.union(
                List.of(
                    Quote.text(login.getOrDefault("user", "")),
                    Quote.text(login.getOrDefault("options", ""))),
                session.options().find(Option.SESSION_INIT_STATEMENT).orElse(List.of()))));
  }

  /** Says of each generated column that would show a hidden one which that is. */
  List<String> revealing(Listed table) {
    Memory.Table wanted = memory(table);
    return columns(table).stream()
        .filter(row -> wanted.hidden(row.text("attname")).isEmpty())
        .flatMap(
            row ->
                wanted.hidden().stream()
                    .filter(source -> row.list("sources").contains("" + source.number()))
                    .limit(1)
                    .map(
                        source ->
                            "Column \"%s\" of %s is generated from \"%s\", which is hidden. Mask or drop it too."
                                .formatted(row.text("attname"), table.sql(), source.name())))
        .toList();
  }

  private ChosenTable chosen(Listed table) {
    Map<String, String> kept = new LinkedHashMap<>();
    columns(table).forEach(row -> kept.put(row.text("attname"), row.text("type")));
    kept.keySet().removeAll(dropped.getOrDefault(table, Set.of()));
    Errors.refuse(
        kept.isEmpty(), "Every column of %s is dropped. Exclude the table instead.", table.sql());
    Errors.refuse(
        !table.populated(), "%s has not been populated. Refresh it, or leave it out.", table.sql());
    Map<String, String> masked = new TreeMap<>(masks.getOrDefault(table, Map.of()));
    masked.keySet().retainAll(kept.keySet());
    masked.replaceAll((column, sql) -> seenFrom(table, sql));
    Map<String, String> retyped = new TreeMap<>(types.getOrDefault(table, Map.of()));
    retyped.keySet().retainAll(kept.keySet());
    return new ChosenTable(
        table,
        kept,
        columns(table).stream()
            .filter(row -> !row.flag("barred"))
            .map(row -> row.text("attname"))
            .toList(),
        conditions.getOrDefault(table, List.of()).stream()
            .map(sql -> seenFrom(table, sql))
            .toList(),
        masked,
        dropped.getOrDefault(table, Set.of()),
        retyped,
        chooser.omitted(table));
  }

  /** A column that is named without its table must be in only one. */
  private void retype(CustomTypes.Item item) {
    Function<Listed, List<String>> found =
        table -> AnyCase.matches(numbers(table).keySet(), item.column());
    List<Listed> named =
        item.table().isEmpty()
            ? tables
            : named(
                "customSchema's table",
                NamePattern.parse("customSchema's table", item.table()),
                table -> !found.apply(table).isEmpty());
    List<Listed> having = named.stream().filter(table -> !found.apply(table).isEmpty()).toList();
    if (having.isEmpty()) {
      unmatched.accept(
          Errors.configuration(
              "customSchema column \"%s\" is not in %s. Write table.column, with no quotes around the dot.",
              item.column(), item.table().isEmpty() ? "any chosen table" : item.table()));
    } else if (item.table().isEmpty() && having.size() > 1) {
      unmatched.accept(
          Errors.configuration(
              "customSchema column \"%s\" is in %s and in %s. Name it with its table, as in \"%s.%s %s\".",
              item.column(),
              having.get(0).sql(),
              having.get(1).sql(),
              having.get(0).sql(),
              IndexSql.column(item.column()),
              item.type()));
    }
    for (Listed table : having) {
      List<String> names = found.apply(table);
      Errors.refuse(
          names.size() > 1
              || types
                      .computeIfAbsent(table, unused -> new HashMap<>())
                      .put(names.get(0), item.type())
                  != null,
          "customSchema column \"%s\" of %s is ambiguous. Name each column once, in its exact letter case.",
          item.column(),
          table.sql());
    }
  }

  /**
   * A read would leave out the columns that it may not see. A copy must not, unless it is told to.
   */
  private static Stream<String> barred(ChosenTable table) {
    return table.readable().isEmpty()
        ? Stream.of(table.name())
        : table.columns().keySet().stream()
            .filter(name -> !table.readable().contains(name))
            .map(name -> table.name() + "." + IndexSql.column(name));
  }

  private static EachBatchException noGrant(List<String> barred) {
    return new EachBatchException(
        Kind.PERMISSION,
        "This role may not read %s%s. Ask for GRANT SELECT and USAGE on the schema, or exclude those tables and drop those columns."
            .formatted(
                barred.stream().limit(20).collect(joining(", ")),
                barred.size() > 20 ? " and " + (barred.size() - 20) + " more" : ""),
        "42501",
        null);
  }

  /** SQL that was written for a table above this one knows the row by that table's name. */
  private String seenFrom(Listed table, String sql) {
    return chooser
        .lineage(table)
        .map(Listed::name)
        .filter(name -> !name.equals(table.name()) && SqlText.names(sql).contains(name))
        .findFirst()
        .map(
            name ->
                "(SELECT %s FROM (SELECT %s.*) %s)"
                    .formatted(sql, Quote.name(table.name()), Quote.name(name)))
        .orElse(sql);
  }

  private void mask(Listed table, String column, String sql) {
    String other = masks.computeIfAbsent(table, unused -> new HashMap<>()).put(column, sql);
    if (other != null && !MaskDigest.of(other).equals(MaskDigest.of(sql))) {
      unmatched.accept(
          Errors.configuration(
              "Column \"%s\" of %s has two masks. Give one.", column, table.sql()));
    }
  }

  private void eachColumn(String subject, String text, BiConsumer<Listed, String> action) {
    NamePattern pattern = NamePattern.parse(subject, text);
    Errors.refuse(
        !pattern.qualified(),
        "%s \"%s\" needs its table: write schema.table.column.",
        subject,
        text);
    List<Listed> named =
        named(
            subject,
            pattern.table(),
            table ->
                columns(table).stream()
                    .anyMatch(row -> pattern.last().matches(row.text("attname"))));
    boolean found = false;
    for (Listed table : named) {
      for (TextRow row : columns(table)) {
        if (pattern.last().matches(row.text("attname"))) {
          action.accept(table, row.text("attname"));
          found = true;
        }
      }
    }
    if (!found && !named.isEmpty()) {
      unmatched.accept(
          Errors.configuration(
              "%s \"%s\" is not in %s. Its columns are: %s.",
              subject,
              text,
              named.get(0).sql(),
              columns(named.get(0)).stream()
                  .map(row -> IndexSql.column(row.text("attname")))
                  .collect(joining(", "))));
    }
  }

  /**
   * With their heirs, whose rows a query of them shows too.
   *
   * @param concerned whether the choice would mean anything for a table
   */
  private List<Listed> named(String subject, NamePattern pattern, Predicate<Listed> concerned) {
    List<Listed> named =
        tables.stream().filter(table -> chooser.lineage(table).anyMatch(pattern::names)).toList();
    List<String> alike =
        named.stream()
            .flatMap(chooser::lineage)
            .filter(pattern::names)
            .map(Listed::sql)
            .distinct()
            .toList();
    if (pattern.exact() && alike.size() > 1) {
      unmatched.accept(
          Errors.configuration(
              "%s \"%s\" could mean %s. Add the schema.",
              subject, pattern.text(), String.join(" or ", alike)));
    } else if (named.isEmpty()) {
      unmatched.accept(
          Errors.configuration(
              "%s \"%s\" names none of the chosen tables.%s",
              subject, pattern.text(), TableChooser.hint(pattern, tables)));
    } else {
      tables.stream()
          .filter(table -> table.partitioned() && !named.contains(table) && concerned.test(table))
          .forEach(
              table ->
                  chooser
                      .partitions(table)
                      .filter(pattern::names)
                      .findFirst()
                      .ifPresent(
                          partition ->
                              unmatched.accept(
                                  Errors.configuration(
                                      "%s \"%s\" matches %s, whose rows are exported with %s. Give one pattern that matches that table too, or one that does not match the partition.",
                                      subject, pattern.text(), partition.sql(), table.sql()))));
    }
    return named;
  }

  private List<TextRow> columns(Listed table) {
    return columns.getOrDefault(table.oid(), List.of());
  }
}
