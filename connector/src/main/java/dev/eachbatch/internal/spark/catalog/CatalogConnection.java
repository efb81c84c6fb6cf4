package dev.eachbatch.internal.spark.catalog;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.catalog.Listing;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.spark.table.EachBatchTable;
import dev.eachbatch.internal.spark.table.SessionDefaults;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Function;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.Identifier;

/**
 * A catalog's name and options. This is not a record, since a record's toString would print the
 * password.
 */
public final class CatalogConnection {
  private final String name;
  private final Map<String, String> options;

  public CatalogConnection(String name, Map<String, String> options) {
    this.name = name;
    this.options = Map.copyOf(options);
  }

  public String name() {
    return name;
  }

  public <T> T browse(Function<Listing, T> request) {
    return connected(options, session -> request.apply(new Listing(session)));
  }

  /**
   * Loads a table, if it exists. The table is {@code written} if it is the target of a statement.
   */
  public Optional<EachBatchTable> table(String schema, String table, boolean written) {
    SparkSession spark = SparkSession.active();
    try (Session session = connect()) {
      Listing.ListedTable listed = new Listing(session).table(schema, table).orElse(null);
      if (listed == null) {
        return Optional.empty();
      }
      Options own = SessionDefaults.options(spark, with(Map.of("dbtable", listed.sql())));
      return Optional.of(
          new CatalogTable(spark, this, ResolvedTable.load(session.beside(own)), listed, written));
    }
  }

  /** Returns the qualified name of a table, if the table exists. */
  public Optional<String> find(Identifier table) {
    return Optional.of(table.namespace())
        .filter(namespace -> namespace.length == 1)
        .flatMap(namespace -> browse(listing -> listing.table(namespace[0], table.name())))
        .map(Listing.ListedTable::sql);
  }

  /**
   * Refuses DDL unless the catalog itself has allowDdl. A session's default does not count, since
   * any query can set that.
   */
  void requireDdl() {
    boolean given =
        !AnyCase.matches(options.keySet(), String::strip, Option.ALLOW_DDL.name()).isEmpty();
    Errors.refuse(
        !given || !SessionDefaults.options(SparkSession.active(), options).get(Option.ALLOW_DDL),
        "Catalog %1$s does not create, alter, truncate or drop tables or schemas. To allow that, start Spark with spark.sql.catalog.%1$s.allowDdl=true.",
        name);
  }

  /** Lists the tables of a schema, if the schema exists. */
  public Optional<List<Identifier>> tables(String schema) {
    try (Session session = connect()) {
      Listing listing = new Listing(session);
      return listing
          .schema(schema)
          .map(found -> new String[] {found.name()})
          .map(
              namespace ->
                  listing.tables(namespace[0]).stream()
                      .map(table -> Identifier.of(namespace, table))
                      .toList());
    }
  }

  /** Returns the catalog's options, with these in place of any that have the same name. */
  public Map<String, String> with(Map<String, String> more) {
    Map<String, String> all =
        new TreeMap<>(Comparator.comparing(String::strip, String.CASE_INSENSITIVE_ORDER));
    all.putAll(options);
    all.putAll(more);
    return all;
  }

  Session connect() {
    return Sessions.of(SessionDefaults.options(SparkSession.active(), options))
        .open("catalog")
        .firstContact();
  }

  public static <T> T connected(Map<String, String> given, Function<Session, T> work) {
    try (Session session =
        Sessions.of(SessionDefaults.options(SparkSession.active(), given))
            .open("catalog")
            .firstContact()) {
      return work.apply(session);
    }
  }
}
