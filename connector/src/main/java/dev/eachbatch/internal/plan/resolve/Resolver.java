package dev.eachbatch.internal.plan.resolve;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.plan.range.Narrowing;
import dev.eachbatch.internal.plan.range.Strategy;
import dev.eachbatch.internal.postgres.catalog.Catalog;
import dev.eachbatch.internal.postgres.catalog.QueryPlan;
import dev.eachbatch.internal.postgres.catalog.RelationFacts;
import dev.eachbatch.internal.postgres.catalog.Server;
import dev.eachbatch.internal.postgres.catalog.TypeCatalog;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Checks the options against the catalog. Whatever is wrong fails here, before any walk. */
final class Resolver {
  /** A skip scan doubles in size with each nullable column. */
  private static final int MOST_NULLABLE_DISTINCT = 6;

  private static final Pattern EQUALITY =
      Pattern.compile("(" + SqlText.NAME + ")=(?:(-?\\d+|(?i:true|false))|'((?:[^'\\\\]|'')*+)')");

  private static final Pattern CLOCK =
      Pattern.compile(
          "(?i)\\b(now|today|current_(date|time\\w*)|localtime\\w*|timestamptz|to_timestamp)\\b");

  private final Session session;
  private final Options options;
  private final TypeCatalog types;
  private final List<String> advice = new ArrayList<>();

  Resolver(Session session) {
    this.session = session;
    this.options = session.options();
    this.types = new TypeCatalog(session);
  }

  ResolvedTable resolve(boolean alone, Optional<RelationFacts> known) {
    Catalog.Description found = new Catalog(session, types).find(alone, known);
    Table table = found.table();
    try {
      return resolve(found.server(), table);
    } catch (PostgresException failure) {
      String hint =
          options.get(Option.DISTINCT_KEYS) && failure.state().equals("42703")
              ? " With distinctKeys, where and batchQuery see only the key; indexWhere sees every column."
              : "";
      PostgresException told = failure.whileChecking("Cannot read " + table.name());
      throw Errors.reworded(told, told.getMessage() + hint);
    }
  }

  private ResolvedTable resolve(Server server, Table table) {
    Source given = Source.of(table, options);
    Source source =
        options
            .find(Option.CHANGED_SINCE)
            .map(text -> ChangedRows.of(session, table, given, ChangeToken.parse(text)))
            .orElse(given);
    Optional<Key> key =
        options.get(Option.STRATEGY).equals("pages")
            ? Optional.empty()
            : new KeyFinder(session, types, table, typical(table, source)).find();
    long batchRows = options.find(Option.BATCH_ROWS).orElseGet(table::batchRows);
    boolean hasPages =
        table.hasCtid()
            && table.inHeap()
            && !((key.isEmpty()
                    || options.asksForSnapshot()
                    || (table.kind() == Table.Kind.PLAIN && table.bytes() == 0))
                && needsExtension(table, source));
    Strategy strategy = strategy(table, key, hasPages);
    key.filter(k -> options.get(Option.DISTINCT_KEYS)).ifPresent(Resolver::checkDistinct);
    Advisor advisor = new Advisor(session, table, typical(table, source), advice);
    if (key.isPresent() && options.has(Option.INDEX_WHERE)) {
      advisor.checkWalk(key.get(), batchRows);
    }
    if (key.isPresent() && options.has(Option.INDEX_WHERE) && !source.distinct()) {
      // Left to itself, PostgreSQL may take the key's own index and filter it without bound.
      Key plain = key.get();
      Optional<Key> prefixed =
          equalities(table, options.get(Option.INDEX_WHERE))
              .flatMap(bounds -> new Narrowing(table, bounds).prefixed(plain));
      key = prefixed.or(() -> Optional.of(plain));
      source = prefixed.isPresent() ? source.opaque() : source;
    }
    BatchSql all =
        new BatchSql(
            strategy == Strategy.PAGES ? source.fenced() : source,
            key.orElse(null),
            Select.of(List.of("*")));
    boolean reshaped = source.hasUserSql() || source.distinct() || options.has(Option.INDEX_WHERE);
    List<Column> described = reshaped ? types.describe(all.describe()) : table.columns();
    List<Column> columns =
        source.batchQuery().isEmpty()
            ? described.stream().map(c -> table.column(c.name()).orElse(c)).toList()
            : described;

    if ((reshaped || !table.stored()) && mayDependOnZone(table, source)) {
      advice.addAll(server.zoneAdvice());
    }
    // pgjdbc would give each connection its JVM's zone, on which literals and casts depend.
    Settings batch =
        (strategy == Strategy.SINGLE ? Settings.single(options) : Settings.batch(options))
            .with("TimeZone", server.zone());
    Settings walk = Settings.walk(options).with("TimeZone", server.zone());
    boolean rowSecurity = table.rowSecurity();
    long locks = Leaf.locks(table.leaves());
    if (source.hasUserSql() || !table.stored()) {
      String sample =
          new BatchSql(typical(table, all.source()), all.key(), all.select())
              .query(sample(table, key, strategy), BatchSql.NO_LIMIT);
      if (strategy != Strategy.SINGLE) {
        batch = advisor.checkBatch(batch, sample);
        walk = table.stored() ? walk : walk.nestedLoops();
        locks = table.stored() ? locks : advisor.locks();
      }
      rowSecurity = rowSecurity || hidesRows(batch, sample);
    }
    if (rowSecurity) {
      advice.add(
          "Row-level security applies to %s: the read holds only the rows that its policies show this role, which may be none. To export all, use a role with BYPASSRLS."
              .formatted(
                  table.rowSecurity() ? table.name() : "a table that is read for " + table.name()));
    }
    return new ResolvedTable(
        options,
        server,
        table,
        strategy,
        key,
        all.source(),
        columns,
        walk,
        batch,
        hasPages,
        locks,
        advice);
  }

  private static boolean mayDependOnZone(Table table, Source source) {
    return table.columns().stream().anyMatch(c -> c.type().scalar().is("timestamptz", "timetz"))
        || CLOCK
            .matcher(table.sql() + source.indexed() + source.filters() + source.batchQuery())
            .find();
  }

  /**
   * Whether an extension, and not the table's pages, supplies some rows. That is so for all
   * partitions or none, so no partition need be locked to ask.
   */
  private boolean needsExtension(Table table, Source source) {
    String all =
        WalkSql.touching(source, table.kind() == Table.Kind.PARTITIONED ? "false" : "true");
    return QueryPlan.of(session, session.basic(), all).needsExtension();
  }

  private Strategy strategy(Table table, Optional<Key> key, boolean hasPages) {
    String asked = options.get(Option.STRATEGY);
    if (key.isPresent()) {
      return Strategy.INDEX;
    } else if (asked.equals("index") || options.get(Option.DISTINCT_KEYS)) {
      throw Errors.configuration(
          "%s needs an index to walk, and %s has none that serves. %s",
          asked.equals("index") ? "strategy=index" : "distinctKeys",
          table.name(),
          ResolvedTable.remedy(table));
    } else if (hasPages) {
      return Strategy.PAGES;
    }
    String cannot = "has no pages of its own";
    if (table.stored()) {
      cannot =
          table.hasCtid()
              ? "may keep rows outside its own pages, by an extension"
              : "may be read only in some columns, and ctid is not among them";
    }
    if (asked.equals("pages")) {
      throw Errors.configuration(
          "strategy=pages cannot read %s, which %s. Remove strategy.", table.name(), cannot);
    }
    if (!table.stored()
        && QueryPlan.of(
                session, session.basic(), WalkSql.touching(Source.of(table, options), "true"))
            .brief()) {
      return Strategy.SINGLE;
    }
    advice.add(
        "No index serves a walk of %s, which %s, so it is read by one streamed statement, in one task and with no default timeout. %s"
            .formatted(table.name(), cannot, ResolvedTable.remedy(table)));
    return Strategy.SINGLE;
  }

  /**
   * Parses a condition of the form {@code a = 5 AND b = 'x'} into bounds. Returns empty for any
   * other.
   */
  private static Optional<List<ColumnConstraint>> equalities(Table table, String condition) {
    List<String> tokens = SqlText.tokens(condition);
    List<ColumnConstraint> bounds = new ArrayList<>();
    for (int start = 0, end = 0; end <= tokens.size(); end++) {
      if (end == tokens.size() || tokens.get(end).equalsIgnoreCase("and")) {
        Matcher equality = EQUALITY.matcher(String.join("", tokens.subList(start, end)));
        if (!equality.matches()
            || end - start < 3
            || !tokens.get(start + 1).equals("=")
            || table.column(SqlText.fold(equality.group(1))).isEmpty()) {
          return Optional.empty();
        }
        String value =
            equality.group(2) != null ? equality.group(2) : equality.group(3).replace("''", "'");
        bounds.add(ColumnConstraint.of(SqlText.fold(equality.group(1)), Op.EQ, value));
        start = end + 1;
      }
    }
    return Optional.of(bounds);
  }

  /**
   * Whether a policy applies to a table that the statement reads. With row_security off, that makes
   * even EXPLAIN fail.
   */
  private boolean hidesRows(Settings settings, String sample) {
    try {
      QueryPlan.of(session, settings.off("row_security"), sample);
      return false;
    } catch (PostgresException failure) {
      if (failure.state().equals("42501")) {
        return true;
      }
      throw failure;
    }
  }

  private static void checkDistinct(Key key) {
    if (key.columns().stream().filter(KeyColumn::nullable).count() > MOST_NULLABLE_DISTINCT) {
      throw Errors.configuration(
          "distinctKeys takes a key with at most %d nullable columns, and (%s) has more.",
          MOST_NULLABLE_DISTINCT, key);
    }
  }

  /** A typical batch, for EXPLAIN. */
  private static Range sample(Table table, Optional<Key> key, Strategy strategy) {
    if (key.isPresent()) {
      return key.get().unknownRange();
    } else if (strategy == Strategy.PAGES) {
      return Subtrees.typical(table).map(Branch::leaves).orElse(table.leaves()).stream()
          .<Range>map(leaf -> new Range.Pages(leaf, 0, 1))
          .findFirst()
          .orElse(Range.Matching.NONE);
    }
    return Range.Matching.ALL;
  }

  /**
   * Confines the source to one large partition for EXPLAIN, which locks every partition that it
   * plans.
   */
  private static Source typical(Table table, Source source) {
    return Subtrees.typical(table).map(source::in).orElse(source);
  }
}
