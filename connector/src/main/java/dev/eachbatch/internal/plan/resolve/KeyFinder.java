package dev.eachbatch.internal.plan.resolve;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Ordering;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.KeyPart;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.range.KeyChoice;
import dev.eachbatch.internal.plan.range.KeyChoice.Wanted;
import dev.eachbatch.internal.postgres.catalog.QueryPlan;
import dev.eachbatch.internal.postgres.catalog.TypeCatalog;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/** Settles the key of a read: the one that the user gave, or the best there is. */
final class KeyFinder {
  private final Session session;
  private final Options options;
  private final TypeCatalog types;
  private final Table table;
  private final Source source;

  KeyFinder(Session session, TypeCatalog types, Table table, Source source) {
    this.session = session;
    this.options = session.options();
    this.types = types;
    this.table = table;
    this.source = source;
  }

  /**
   * Returns the key that the options name. JDBC's partitionColumn counts only for a view or a
   * query, as a table's indexes are a better guide.
   */
  Optional<List<KeyPart>> given() {
    return options
        .find(Option.KEY)
        .or(
            () ->
                options
                    .find(Option.PARTITION_COLUMN)
                    .filter(name -> !table.stored())
                    .map(this::partitionColumn));
  }

  /**
   * Returns the key, or empty if no index serves a walk. Fails if the user gave a table a key that
   * no index serves.
   */
  Optional<Key> find() {
    Optional<List<KeyPart>> given = given();
    if (!table.stored()) {
      return given.flatMap(this::ofView);
    } else if (given.isPresent()) {
      return Optional.of(matching(given.get()));
    }
    return KeyChoice.best(table, Index::walkable).stream()
        .findFirst()
        .or(
            () ->
                KeyChoice.best(table, index -> options.has(Option.INDEX_WHERE)).stream()
                    .filter(this::served)
                    .findFirst());
  }

  private Key matching(List<KeyPart> parts) {
    List<Wanted> wanted = parts.stream().map(this::wanted).toList();
    List<Key> conditional = new ArrayList<>();
    for (Index index : table.indexes()) {
      for (int offset = 0; offset < index.columns().size(); offset++) {
        Optional<Key> key = KeyChoice.match(table, index, offset, wanted);
        if (key.isPresent() && offset == 0 && !index.partial()) {
          return key.get();
        }
        key.filter(found -> options.has(Option.INDEX_WHERE)).ifPresent(conditional::add);
      }
    }
    return conditional.stream().filter(this::served).findFirst().orElseThrow(() -> noIndex(parts));
  }

  private EachBatchException noIndex(List<KeyPart> parts) {
    List<String> items = new ArrayList<>();
    for (KeyPart part : parts) {
      String sql = part.isName() ? IndexSql.column(column(part).name()) : "(" + part.sql() + ")";
      items.add(IndexSql.item(sql, part.descending(), part.nullsFirst()));
    }
    String caveat = "";
    if (table.rowSecurity()) {
      caveat =
          " Under row-level security, an index serves only if its comparisons are leakproof, which those of numeric and citext are not.";
    } else if (table.kind() == Table.Kind.INHERITED) {
      caveat = " Each table that inherits from it needs the same index.";
    }
    return Errors.configuration(
        "No index of %s serves the key (%s), so each batch would scan the table. Choose another key, or run: %s;%s",
        table.name(), String.join(", ", items), IndexSql.create(table, items), caveat);
  }

  private Wanted wanted(KeyPart part) {
    Predicate<KeyColumn> is;
    if (part.isName()) {
      String name = column(part).name();
      is = column -> !column.expression() && column.name().equals(name);
    } else {
      String expression = deparsed(part.sql());
      is = column -> deparsed(column.sql()).equals(expression);
    }
    return new Wanted(is, part.descending(), part.nullsFirst());
  }

  /** Returns PostgreSQL's own spelling of an expression, by which two can be compared. */
  private String deparsed(String expression) {
    String sql = CatalogSql.describe("(" + expression + ")", table.sql(), table.alias());
    return QueryPlan.of(session, session.basic(), sql).outputs().get(0);
  }

  private Column column(KeyPart part) {
    return new ColumnResolver(table.name(), table.columns())
        .column("Key column", SqlText.fold(part.sql()));
  }

  /**
   * Reads partitionColumn as Spark's JDBC source does: as an exact name, with or without quotes.
   */
  private List<KeyPart> partitionColumn(String name) {
    return List.of(new KeyPart(name.startsWith("\"") ? name : Quote.name(name), false, false));
  }

  private Optional<Key> ofView(List<KeyPart> parts) {
    List<KeyColumn> columns = new ArrayList<>();
    for (KeyPart part : parts) {
      String sql = part.isName() ? column(part).sql() : "(" + part.sql() + ")";
      Column column =
          part.isName()
              ? column(part)
              : types.describe(CatalogSql.describe(sql, table.sql(), table.alias())).get(0);
      Ordering ordering =
          new Ordering("", types.operators(column.type()), Set.of(Ordering.Trait.DEFAULT));
      String name = part.isName() ? column.name() : part.sql();
      columns.add(
          new KeyColumn(name, sql, !part.isName(), column.type(), ordering, true, false, false)
              .ordered(part.descending(), part.nullsFirst()));
    }
    Key key = new Key(columns, false);
    return Optional.of(key).filter(this::served);
  }

  /** Whether PostgreSQL can start at a given key in an index, and go on from there in order. */
  private boolean served(Key key) {
    Settings settings = Settings.walk(options).nestedLoops().off("enable_hashagg");

    QueryPlan plan;
    try {
      plan = QueryPlan.of(session, settings, new WalkSql(source, key).sample(1));
    } catch (PostgresException failure) {
      // A view's column may be of a type with no order at all.
      if (failure.state().equals("42883") && !options.has(Option.INDEX_WHERE)) {
        return false;
      }
      throw failure;
    }
    Pattern start = Pattern.compile("\\$\\d|InitPlan");
    return plan.nodes().stream().noneMatch(QueryPlan.Node::blocks)
        && plan.scans().stream().allMatch(scan -> !scan.indexCondition().isEmpty())
        && plan.scans().stream().anyMatch(scan -> start.matcher(scan.indexCondition()).find());
  }
}
