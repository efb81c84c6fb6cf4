package dev.eachbatch.internal.postgres.catalog;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import org.slf4j.LoggerFactory;

/** The answers to all the catalog queries that need only a relation's name. */
public final class RelationFacts {
  private static final List<UnaryOperator<String>> QUERIES =
      List.of(
          CatalogSql::serverAndRelation,
          CatalogSql::members,
          CatalogSql::columns,
          CatalogSql::statistics,
          CatalogSql::indexes,
          CatalogSql::typesOf);

  /** Empty if there is no such relation. */
  final Optional<TextRow> relation;

  final List<TextRow> members;

  /** Lacks those that were added after the user's snapshot, and so have no values in it. */
  final List<TextRow> columns;

  final List<TextRow> statistics;
  final List<TextRow> indexes;
  final List<TextRow> types;

  private RelationFacts(List<List<TextRow>> answers, Map<Long, Set<String>> atSnapshot) {
    relation = relation(answers);
    members = answers.get(1);
    Set<String> past = relation.map(row -> atSnapshot.get(row.number("oid"))).orElse(Set.of());
    // A column that took an older one's name stays, so that reading it is an error.
    columns =
        answers.get(2).stream()
            .filter(
                row ->
                    past.isEmpty()
                        || row.number("attnum") <= past.size()
                        || past.contains(row.text("attname")))
            .toList();
    statistics = answers.get(3);
    indexes = answers.get(4);
    types = answers.get(5);
  }

  static RelationFacts of(Session session, String name) {
    List<String> queries =
        QUERIES.stream().map(query -> query.apply(CatalogSql.oid(name))).toList();
    List<List<TextRow>> answers =
        session.results(settings(session), queries).stream().map(QueryResult::rows).toList();
    return new RelationFacts(answers, columnsAtSnapshot(session, List.of(answers)));
  }

  /**
   * Asks about several relations at once, since planning these queries takes longer than running
   * them. Returns none if that fails, so that each relation meets only its own errors.
   */
  public static Map<String, RelationFacts> ofAll(Session session, List<String> names) {
    List<String> queries = QUERIES.stream().map(query -> CatalogSql.forEach(names, query)).toList();
    try {
      List<Map<String, List<TextRow>>> answers =
          QueryResult.last(queries.size(), session.tryOnce(settings(session), queries)).stream()
              .map(RelationFacts::byPosition)
              .toList();
      Map<String, List<List<TextRow>>> byName = new HashMap<>();
      for (int i = 0; i < names.size(); i++) {
        String position = Integer.toString(i + 1);
        byName.put(
            names.get(i),
            answers.stream().map(rows -> rows.getOrDefault(position, List.of())).toList());
      }
      Map<Long, Set<String>> atSnapshot = columnsAtSnapshot(session, byName.values());
      Map<String, RelationFacts> all = new HashMap<>();
      byName.forEach((name, own) -> all.put(name, new RelationFacts(own, atSnapshot)));
      return all;
    } catch (PostgresException failure) {
      if (failure.cancelled()) {
        throw failure.during("Cannot describe the tables");
      }
      LoggerFactory.getLogger(RelationFacts.class)
          .debug("The tables are described one by one.", failure);
      return Map.of();
    }
  }

  private static Optional<TextRow> relation(List<List<TextRow>> answers) {
    return Optional.of(answers.get(0).get(0)).filter(row -> row.find("oid").isPresent());
  }

  /** Returns the names of each relation's columns in the user's snapshot, if there is one. */
  private static Map<Long, Set<String>> columnsAtSnapshot(
      Session session, Collection<List<List<TextRow>>> answers) {
    List<Long> oids =
        answers.stream()
            .flatMap(own -> relation(own).stream())
            .map(row -> row.number("oid"))
            .toList();
    return session
        .options()
        .find(Option.SNAPSHOT_ID)
        .map(id -> session.under(Optional.of(id)).rows(CatalogSql.attributes(oids)))
        .orElse(List.of())
        .stream()
        .collect(
            groupingBy(
                row -> row.number("attrelid"),
                Collectors.mapping(row -> row.text("attname"), toSet())));
  }

  private static Map<String, List<TextRow>> byPosition(QueryResult result) {
    return result.rows().stream()
        .collect(
            groupingBy(
                row -> row.text(0),
                Collectors.mapping(
                    row ->
                        new TextRow(
                            row.names().subList(1, row.names().size()),
                            row.values().subList(1, row.names().size())),
                    Collectors.toList())));
  }

  /** Choosing a join order for these queries would take longer than running them. */
  private static Settings settings(Session session) {
    return session.basic().nestedLoops().with("join_collapse_limit", "1");
  }
}
