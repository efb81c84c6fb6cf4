package dev.eachbatch.internal.postgres.catalog;

import static java.util.stream.Collectors.groupingBy;

import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import org.slf4j.LoggerFactory;

/** The answers to all the catalog queries that need only a relation's name. */
public final class RelationFacts {
  private static final List<UnaryOperator<String>> QUERIES =
      List.of(
          CatalogSql::relation,
          CatalogSql::members,
          CatalogSql::columns,
          CatalogSql::statistics,
          CatalogSql::indexes,
          CatalogSql::typesOf);

  /** Empty if there is no such relation. */
  final Optional<TextRow> relation;

  final List<TextRow> members;
  final List<TextRow> columns;
  final List<TextRow> statistics;
  final List<TextRow> indexes;
  final List<TextRow> types;

  private RelationFacts(List<List<TextRow>> answers) {
    relation = Optional.of(answers.get(0).get(0)).filter(row -> row.find("oid").isPresent());
    members = answers.get(1);
    columns = answers.get(2);
    statistics = answers.get(3);
    indexes = answers.get(4);
    types = answers.get(5);
  }

  static RelationFacts of(Session session, String name) {
    List<String> queries =
        QUERIES.stream().map(query -> query.apply(CatalogSql.oid(name))).toList();
    return new RelationFacts(
        session.results(settings(session), queries).stream().map(QueryResult::rows).toList());
  }

  /**
   * Asks about several relations at once, since planning these queries takes longer than running
   * them. Returns none if that fails, so that each relation meets only its own errors.
   */
  public static Map<String, RelationFacts> ofAll(Session session, List<String> names) {
    List<String> queries = QUERIES.stream().map(query -> CatalogSql.forEach(names, query)).toList();
    List<Map<String, List<TextRow>>> answers;
    try {
      answers =
          QueryResult.last(queries.size(), session.tryOnce(settings(session), queries)).stream()
              .map(RelationFacts::byPosition)
              .toList();
    } catch (PostgresException failure) {
      LoggerFactory.getLogger(RelationFacts.class)
          .debug("The tables are described one by one.", failure);
      return Map.of();
    }
    Map<String, RelationFacts> all = new HashMap<>();
    for (int i = 0; i < names.size(); i++) {
      String position = Integer.toString(i + 1);
      all.put(
          names.get(i),
          new RelationFacts(
              answers.stream().map(rows -> rows.getOrDefault(position, List.of())).toList()));
    }
    return all;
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
