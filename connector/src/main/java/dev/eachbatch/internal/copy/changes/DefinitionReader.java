package dev.eachbatch.internal.copy.changes;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.copy.changes.TableDefinition.ColumnDefinition;
import dev.eachbatch.internal.copy.changes.TableDefinition.Input;
import dev.eachbatch.internal.copy.selection.ChosenTable;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import dev.eachbatch.internal.postgres.catalog.QueryPlan;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.SinceSql;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Reads the {@link TableDefinition} of a job's tables from the catalog, under its snapshot. */
public final class DefinitionReader {
  /** SQL with one of these may read the clock, the session, another row, or its own row's place. */
  private static final Pattern BEYOND_THE_ROW =
      Pattern.compile(
          "(?i)select|table|values|current_(date|time|timestamp|user|role|catalog|schema)|localtime(stamp)?|(session_|system_)?user|[xc]m(in|ax)|ctid|reg(class|role|type|proc|namespace)\\w*|'.*\\b(now|today|tomorrow|yesterday)\\b.*'");

  private final Session session;
  private final DatabaseState database;
  private final Map<Long, TextRow> storage = new HashMap<>();
  private final Map<Long, List<TextRow>> columns;
  private final Map<String, String> explained = new HashMap<>();
  private final Map<String, List<TextRow>> answers = new HashMap<>();

  /** A source column, with its name and Spark type in the copy and the SQL that fetches it. */
  public record Output(String column, String name, String type, String select) {}

  /** Takes two statements, however many tables there are. */
  public DefinitionReader(Session session, DatabaseState database, List<Table> tables) {
    this.session = session;
    this.database = database;
    List<Long> leaves =
        tables.stream().flatMap(table -> table.leaves().stream()).map(Leaf::oid).toList();
    session
        .rows(FingerprintSql.storage(leaves))
        .forEach(row -> storage.put(row.number("oid"), row));
    columns =
        session.rows(FingerprintSql.columns(tables.stream().map(Table::oid).toList())).stream()
            .collect(groupingBy(row -> row.number("relation")));
  }

  /** Identifies a leaf's file, unless the leaf is newer than the snapshot and has no rows in it. */
  public Optional<String> storage(Leaf leaf) {
    return Optional.ofNullable(storage.get(leaf.oid())).map(row -> row.text("storage"));
  }

  /**
   * Returns how many deletes PostgreSQL's statistics have counted. They lag, are reset, and stay 0
   * on a standby, so this proves nothing.
   */
  public long countedDeletes(List<Leaf> leaves) {
    return leaves.stream()
        .flatMap(leaf -> Stream.ofNullable(storage.get(leaf.oid())))
        .mapToLong(row -> row.number("deletes"))
        .sum();
  }

  public TableDefinition define(ChosenTable chosen, ResolvedTable resolved, List<Output> outputs) {
    Optional<String> doubt = doubt(resolved, chosen);
    Map<String, Input> catalog = new HashMap<>();
    for (TextRow row : columns(resolved)) {
      catalog.put(row.text("attname"), new Input(row.text("definition"), row.list("labels")));
    }
    Set<String> ofFilters = SqlText.names(String.join("\n", chosen.filters()));
    Set<String> ofMasks = SqlText.names(String.join("\n", chosen.expressions()));
    Set<String> unchecked = chosen.unchecked();
    List<ColumnDefinition> defined = new ArrayList<>();
    for (Output output : outputs) {
      Set<String> names =
          new TreeSet<>(chosen.masks().containsKey(output.column) ? ofMasks : ofFilters);
      names.add(output.column);
      List<Input> inputs =
          names.stream().flatMap(name -> Stream.ofNullable(catalog.get(name))).toList();
      if (!unchecked.contains(output.column)) {
        defined.add(new ColumnDefinition(output.name, output.type, output.select, inputs));
      }
    }
    // A copy that was made in doubt must match no later definition.
    String context =
        doubt.isPresent() ? TableDefinition.digestOf(List.of()) : context(chosen, resolved);
    return new TableDefinition(resolved.table().oid(), doubt, context, defined);
  }

  /** Applies {@link XminTrust#of} to a table whose chosen rows are in these leaves. */
  public XminTrust trust(
      TableDefinition table, List<Leaf> leaves, TableFingerprint earlier, List<Moment> moments) {
    return XminTrust.of(
        table,
        database.moment(),
        earlier,
        moments,
        horizon -> attached(table.oid(), leaves, horizon));
  }

  private List<Leaf> attached(long table, List<Leaf> leaves, long horizon) {
    if (leaves.stream().allMatch(leaf -> leaf.oid() == table)) {
      return List.of();
    }
    Set<Long> oids =
        askOnce(SinceSql.arrivals(table, horizon, false)).stream()
            .filter(row -> row.flag("attached"))
            .map(row -> row.number("oid"))
            .collect(toSet());
    return leaves.stream().filter(leaf -> oids.contains(leaf.oid())).toList();
  }

  private Optional<String> doubt(ResolvedTable resolved, ChosenTable chosen) {
    List<String> expressions = chosen.expressions();
    if (!ChosenTable.byPages(resolved)) {
      return Optional.of("it is not read by pages");
    } else if (resolved.table().rowSecurity()) {
      return Optional.of("row-level security applies to it");
    } else if (anyColumn(resolved, "names")) {
      return Optional.of("a column holds the names of other objects");
    } else if (passesWholeRow(chosen)) {
      return Optional.of("its where or a mask uses the whole row");
    } else if (!expressions.isEmpty() && !dependOnlyOnTheRow(resolved, expressions)) {
      return Optional.of("its where or a mask may depend on more than the row");
    }
    return Optional.empty();
  }

  private boolean dependOnlyOnTheRow(ResolvedTable resolved, List<String> expressions) {
    List<String> tokens = SqlText.tokens(explained(resolved, expressions));
    Set<String> called =
        IntStream.range(1, tokens.size())
            .filter(i -> tokens.get(i).equals("(") && tokens.get(i - 1).matches(SqlText.NAME))
            .mapToObj(i -> SqlText.fold(tokens.get(i - 1)))
            .collect(toSet());
    String code = tokens.stream().filter(token -> !token.endsWith("'")).collect(joining());
    return Stream.concat(tokens.stream(), SqlText.tokens(String.join(" ", expressions)).stream())
            .noneMatch(BEYOND_THE_ROW.asMatchPredicate())
        && !code.contains(".*")
        && askOnce(FingerprintSql.mutable(code, called)).isEmpty();
  }

  /** A function that is passed the whole row may read columns that the SQL does not name. */
  private static boolean passesWholeRow(ChosenTable chosen) {
    String table = chosen.relation().name();
    if (chosen.readable().contains(table)) {
      return false;
    }
    List<String> tokens = SqlText.tokens(String.join(" ", chosen.expressions()));
    // Each expression is in parentheses, so a name is neither the first token nor the last.
    return IntStream.range(1, tokens.size() - 1)
        .filter(i -> !tokens.get(i - 1).matches("[.:]+") && !tokens.get(i + 1).matches("[.(]"))
        .mapToObj(tokens::get)
        .anyMatch(token -> token.matches(SqlText.NAME) && SqlText.fold(token).equals(table));
  }

  /** The masks get their own digest, so that a verification without them can check the rest. */
  private String context(ChosenTable chosen, ResolvedTable resolved) {
    Map<String, String> masked = new TreeMap<>(chosen.masks());
    masked.replaceAll((column, sql) -> "");
    String rows =
        digest(resolved, chosen.filters(), List.of(masked, new TreeSet<>(chosen.omitted())));
    boolean knowsMasks = !masked.isEmpty() && chosen.unchecked().isEmpty();
    return knowsMasks ? rows + digest(resolved, chosen.expressions(), List.of()) : rows;
  }

  /** Digests some facts with the settings and the user's SQL. Their order is a stored format. */
  private String digest(ResolvedTable resolved, List<String> expressions, List<Object> facts) {
    Options options = resolved.options();
    boolean zoned =
        anyColumn(resolved, "zoned")
            || !expressions.isEmpty()
            || options.has(Option.CUSTOM_SCHEMA)
            || !options.get(Option.PREFER_TIMESTAMP_NTZ);
    List<Object> all = new ArrayList<>(List.of(database.source().oid(), database.settings()));
    all.add(zoned ? resolved.server().zone() + " " + ZoneId.systemDefault() : "");
    all.add(options.find(Option.SESSION_INIT_STATEMENT).orElse(List.of()));
    all.add(options.get(Option.ON_UNREPRESENTABLE));
    all.addAll(facts);
    all.add(expressions);
    all.add(expressions.isEmpty() ? "" : explained(resolved, expressions));
    return TableDefinition.digestOf(all);
  }

  /** Returns SQL as EXPLAIN prints it, with simple functions inlined and constants evaluated. */
  private String explained(ResolvedTable resolved, List<String> expressions) {
    return explained.computeIfAbsent(
        FingerprintSql.evaluating(resolved.table(), expressions),
        sql -> String.join(", ", QueryPlan.of(session, resolved.walkSettings(), sql).outputs()));
  }

  private List<TextRow> askOnce(String sql) {
    return answers.computeIfAbsent(sql, session::rows);
  }

  private List<TextRow> columns(ResolvedTable resolved) {
    return requireNonNull(columns.get(resolved.table().oid()));
  }

  private boolean anyColumn(ResolvedTable resolved, String flag) {
    return columns(resolved).stream().anyMatch(row -> row.flag(flag));
  }
}
