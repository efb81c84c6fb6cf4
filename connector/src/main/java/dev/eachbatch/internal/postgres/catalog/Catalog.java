package dev.eachbatch.internal.postgres.catalog;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;

/** Describes what {@code dbtable} or {@code query} names. */
public final class Catalog {
  private static final Pattern RELATION =
      Pattern.compile(SqlText.NAME + "(?:\\s*\\.\\s*" + SqlText.NAME + "){0,2}");

  private static final int MOST_TRIES = 5;

  private final Session session;
  private final Options options;
  private final TypeCatalog types;

  public Catalog(Session session, TypeCatalog types) {
    this.session = session;
    this.options = session.options();

    this.types = types;
  }

  /** A table, and the server that it is on. */
  public record Description(Server server, Table table) {}

  /** Whether a dbtable value is a relation's name, and not a subquery. */
  public static boolean isName(String dbtable) {
    return RELATION.matcher(dbtable).matches();
  }

  /**
   * Describes the table, without its inheritance children if {@code alone}.
   *
   * @param known its facts, if they have been read already
   */
  public Description find(boolean alone, Optional<RelationFacts> known) {
    boolean named =
        !options.has(Option.QUERY)
            && !options.has(Option.PREPARE_QUERY)
            && isName(options.get(Option.DBTABLE));
    return named
        ? relation(options.get(Option.DBTABLE), alone, known)
        : new Description(Server.of(session), query());
  }

  /**
   * Describes a relation. That takes several statements, so it starts over if DDL ran between them.
   */
  private Description relation(String name, boolean alone, Optional<RelationFacts> known) {
    for (int tries = 1; tries <= MOST_TRIES; tries++) {
      RelationCatalog relation = null;
      try {
        RelationFacts facts =
            tries == 1 && known.isPresent() ? known.get() : RelationFacts.of(session, name);
        relation = new RelationCatalog(session, types, name, facts);
        if (!relation.exists()) {
          List<String> path = SqlText.path(name);
          throw Errors.configuration(
              "Table %s does not exist in %s.%s",
              name, options.endpoint(), suggestion(path.get(path.size() - 1)));
        }
        Optional<Table> table = relation.describe(alone);
        if (table.isPresent()) {
          return new Description(relation.server(), table.get());
        }
      } catch (PostgresException failure) {
        // Catalog functions raise an internal error if a partition is detached while they run.
        boolean again =
            failure.state().equals("XX000")
                ? tries < MOST_TRIES
                : failure.lasting() && relation != null && relation.changed();
        if (!again) {
          throw failure.during("Cannot read " + (relation == null ? name : relation.name()));
        }
      }
    }
    throw Errors.changed(
        "Table %s changed while it was being described, %d times. Load it again when its migration is over.",
        name, MOST_TRIES);
  }

  private Table query() {
    String sql = CatalogSql.subquery(options);
    // A subquery's alias is the name that where and indexWhere know it by.
    List<String> tokens = SqlText.tokens(options.find(Option.DBTABLE).orElse("q"));
    String last = tokens.get(tokens.size() - 1);
    String alias = Quote.name(last.matches(SqlText.NAME) ? SqlText.fold(last) : "q");
    try {
      List<Column> columns = types.describe(CatalogSql.describe("*", sql, alias));
      return Table.opaque(0, "the query", sql, alias, columns, false);
    } catch (PostgresException failure) {
      PostgresException told =
          failure.whileChecking("Cannot read " + options.find(Option.DBTABLE).orElse("the query"));
      throw Errors.reworded(
          told, told.getMessage() + options.find(Option.DBTABLE).map(this::suggestion).orElse(""));
    }
  }

  private String suggestion(String name) {
    List<String> namesakes =
        session.rows(CatalogSql.namesakes(name)).stream().map(row -> row.text(0)).toList();
    return namesakes.isEmpty() ? "" : " Did you mean " + String.join(" or ", namesakes) + "?";
  }
}
