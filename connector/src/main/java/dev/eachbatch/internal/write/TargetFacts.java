package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.toSet;

import com.fasterxml.jackson.databind.JsonNode;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.slf4j.LoggerFactory;

/** What a write must know of its table, beyond what a read does. */
public record TargetFacts(Table table, TextRow facts) {

  static TargetFacts of(Session session, Table table) {
    return new TargetFacts(table, session.rows(TargetSql.facts(table.oid())).get(0));
  }

  /**
   * Whether a write must be atomic, since a constraint may hold for all its rows and fail for a
   * batch of them. If so, it logs why.
   *
   * @param assigned the columns that it writes, without those that find an existing row
   */
  boolean tied(Operation operation, List<String> written, List<String> assigned) {
    Optional<String> tie = tie(operation, written, assigned);
    tie.ifPresent(
        constraint ->
            LoggerFactory.getLogger(TargetFacts.class)
                .warn(
                    "{} has {}, so this write is one transaction, as with atomic=true. To write batch by batch, set atomic=false.",
                    table.name(),
                    constraint));
    return tie.isPresent();
  }

  private Optional<String> tie(Operation operation, List<String> written, List<String> assigned) {
    boolean refers =
        switch (operation) {
          case INSERT, UPSERT -> !Collections.disjoint(facts.list("referring"), written);
          case UPDATE -> !Collections.disjoint(facts.list("referred"), assigned);
          case DELETE -> !facts.list("referring").isEmpty();
        };
    if (refers) {
      return Optional.of("a foreign key to itself");
    } else if (operation.updates() && !Collections.disjoint(facts.list("swappable"), assigned)) {
      return Optional.of("a deferrable constraint");
    }
    return Optional.of("a deferred constraint trigger")
        .filter(unused -> facts.flag("judged_at_commit"));
  }

  /**
   * The sequences of these columns, from the one at that place on. It warns of those that the role
   * may not move.
   */
  List<SequenceSql> sequences(List<WriteSql.Value> values, int first) {
    List<SequenceSql> sequences = new ArrayList<>();
    List<String> names = values.stream().map(value -> value.column().name()).toList();
    for (String json : facts.list("sequences")) {
      String[] sequence = Json.read(json, String[].class).orElseThrow();
      int column = names.indexOf(sequence[0]);
      if (column < first
          || !values.get(column).column().type().is("int2", "int4", "int8", "numeric")) {
        continue;
      }
      if (Boolean.parseBoolean(sequence[6])) {
        sequences.add(
            new SequenceSql(
                column,
                Long.parseLong(sequence[1]),
                Long.parseLong(sequence[3]),
                Long.parseLong(sequence[4]),
                Long.parseLong(sequence[5])));
      } else {
        LoggerFactory.getLogger(TargetFacts.class)
            .warn(
                "This write gives column \"{}\" of {} its values, and the role may not move the sequence {} past them. The application's next insert may meet a duplicate key. Ask for GRANT USAGE, UPDATE ON SEQUENCE {}, or run setval afterwards.",
                sequence[0],
                table.name(),
                sequence[2],
                sequence[2]);
      }
    }
    return sequences;
  }

  /** For the staging name of a new table, the name that it is to have. */
  String name() {
    return isNew() ? facts.find("comment").orElse(table.name()) : table.name();
  }

  /** Its own, or its domain's. */
  public int modifier(Column column) {
    return facts
        .find("modifiers")
        .flatMap(json -> Json.read(json, JsonNode.class))
        .map(all -> all.get(column.name()))
        .map(JsonNode::asInt)
        .orElse(column.typmod());
  }

  public WriteSql.Generated generated(Column column) {
    return facts.list("computed").contains(column.name())
        ? WriteSql.Generated.COMPUTED
        : facts.list("identities").contains(column.name())
            ? WriteSql.Generated.IDENTITY
            : WriteSql.Generated.NO;
  }

  public boolean hasDefault(Column column) {
    return facts.list("defaults").contains(column.name());
  }

  /** Whether a sequence gives its default. */
  boolean isNumbered(Column column) {
    return facts.list("sequences").stream()
        .anyMatch(json -> Json.read(json, String[].class).orElseThrow()[0].equals(column.name()));
  }

  boolean isNew() {
    return SqlText.path(table.name()).get(1).matches(StagingSql.NAMES);
  }

  /** ON CONFLICT refuses such a constraint. */
  boolean deferrable(List<Column> key) {
    Set<String> names = key.stream().map(Column::name).collect(toSet());
    return facts.list("deferred").stream()
        .anyMatch(
            columns -> Set.of(Json.read(columns, String[].class).orElseThrow()).equals(names));
  }
}
