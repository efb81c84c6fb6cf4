package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.toSet;

import com.fasterxml.jackson.databind.JsonNode;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.function.IntToLongFunction;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * What a write must know of its table, beyond what a read does.
 *
 * @param facts the row of {@link #QUERY}
 */
public record TargetFacts(Table table, TextRow facts) {
  private static final Logger LOG = LoggerFactory.getLogger(TargetFacts.class);

  /**
   * These columns describe the constraints that judge several rows together: both ends of the
   * table's foreign keys to itself, the columns of deferrable unique and exclusion constraints, and
   * whether a constraint trigger waits for the commit.
   */
  private static final String TIES =
      """
    to_json(ARRAY(SELECT attname FROM own JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey))) AS referring,
    to_json(ARRAY(SELECT attname FROM own JOIN pg_attribute ON attrelid = confrelid AND attnum = ANY (confkey))) AS referred,
    to_json(ARRAY(SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
      WHERE conrelid = %1$d AND condeferrable AND contype IN ('p', 'u', 'x'))) AS swappable,
    EXISTS (SELECT FROM pg_constraint WHERE conrelid = %1$d AND contype = 't' AND condeferred) AS judged_at_commit""";

  /**
   * This column has an array for each sequence that numbers a column: the column's name; the
   * sequence's oid, name, increment, cache and limit; and whether the role may move it. The limit
   * leaves out the last thousandth, so that a placeholder such as 2147483647 does not use the
   * sequence up.
   */
  private static final String SEQUENCES =
      """
    to_json(ARRAY(SELECT json_build_array(attname, seqrelid, seqrelid::regclass, seqincrement, seqcache,
        CASE WHEN seqincrement > 0 THEN seqmax - (seqmax / 1000 - seqmin / 1000) ELSE seqmin + (seqmax / 1000 - seqmin / 1000) END,
        has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'SELECT, USAGE'))::text
      FROM pg_attribute a JOIN pg_sequence ON seqrelid = ANY (ARRAY(
        SELECT objid FROM pg_depend JOIN pg_attribute r ON r.attrelid = refobjid AND r.attnum = refobjsubid
        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i' AND r.attname = a.attname
          AND refobjid IN (%1$d, pg_partition_root(%1$d)::oid) AND a.attidentity <> ''
        UNION ALL
        SELECT refobjid FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
        WHERE adrelid = %1$d AND adnum = a.attnum AND refclassid = 'pg_class'::regclass AND refobjid <> adrelid
          AND CASE WHEN adrelid = %1$d AND adnum = a.attnum AND a.attgenerated = '' THEN pg_get_expr(adbin, 0) END ~ '^[(]?nextval[(]''[^'']+''::regclass[)]([)]::[a-z]+)?$'))
      WHERE attrelid = %1$d AND attnum > 0 AND (atthasdef OR attidentity <> '') ORDER BY seqrelid)) AS sequences""";

  /**
   * This query asks for a table's generated columns, the columns that have a default, the columns
   * of each deferrable unique constraint, the type modifiers, and whether it has rules.
   */
  private static final String QUERY =
      """
        WITH own AS (SELECT * FROM pg_constraint WHERE conrelid = %1$d AND contype = 'f'
          AND confrelid IN (%1$d, pg_partition_root(%1$d)::oid))
        SELECT to_json(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = %1$d AND attgenerated <> '')) AS computed,
          to_json(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = %1$d AND attidentity = 'a')) AS identities,
          to_json(ARRAY(SELECT attname FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            WHERE attrelid = %1$d AND (atthasdef OR attidentity <> '' OR typdefault IS NOT NULL))) AS defaults,
          to_json(ARRAY(SELECT to_json(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey)))::text
            FROM pg_constraint WHERE conrelid = %1$d AND condeferrable AND contype IN ('p', 'u'))) AS deferred,
          (SELECT json_object_agg(attname, atttypmod) FROM pg_attribute WHERE attrelid = %1$d AND atttypmod >= 0) AS modifiers,
          (SELECT relhasrules FROM pg_class WHERE oid = %1$d) AS has_rules,
        """
          + TIES
          + ", "
          + SEQUENCES;

  public static TargetFacts of(Session session, Table table) {
    return new TargetFacts(table, session.rows(QUERY.formatted(table.oid())).get(0));
  }

  /**
   * Whether a write must be atomic, since a constraint may hold for all its rows and fail for a
   * batch of them. If so, it logs why.
   *
   * @param assigned the columns that are written, without those that find an existing row
   */
  public boolean needsOneTransaction(
      Operation operation, List<String> written, List<String> assigned) {
    boolean refersToItself =
        switch (operation) {
          case INSERT, UPSERT -> !Collections.disjoint(facts.list("referring"), written);
          case UPDATE -> !Collections.disjoint(facts.list("referred"), assigned);
          case DELETE -> !facts.list("referring").isEmpty();
        };
    String constraint;
    if (refersToItself) {
      constraint = "a foreign key to itself";
    } else if (operation.updates() && !Collections.disjoint(facts.list("swappable"), assigned)) {
      constraint = "a deferrable constraint";
    } else if (facts.flag("judged_at_commit")) {
      constraint = "a deferred constraint trigger";
    } else {
      return false;
    }
    LOG.warn(
        "{} has {}, so this write is one transaction, as with atomic=true. To write batch by batch, set atomic=false.",
        table.name(),
        constraint);
    return true;
  }

  /** Returns the type modifier of a column, or of its domain. */
  public int modifier(Column column) {
    return facts
        .find("modifiers")
        .flatMap(json -> Json.read(json, JsonNode.class))
        .map(all -> all.get(column.name()))
        .map(JsonNode::asInt)
        .orElse(column.typmod());
  }

  public WrittenColumn.Generated generated(Column column) {
    if (isComputed(column)) {
      return WrittenColumn.Generated.COMPUTED;
    }
    return facts.list("identities").contains(column.name())
        ? WrittenColumn.Generated.IDENTITY
        : WrittenColumn.Generated.NO;
  }

  /** Whether a column is generated from others, so that no write can give it a value. */
  public boolean isComputed(Column column) {
    return facts.list("computed").contains(column.name());
  }

  public boolean hasDefault(Column column) {
    return facts.list("defaults").contains(column.name());
  }

  boolean hasRules() {
    return facts.flag("has_rules");
  }

  boolean hasSequence(Column column) {
    return sequences().anyMatch(sequence -> sequence.get(0).equals(column.name()));
  }

  /**
   * Returns the sequences of the columns from {@code first} on. It warns of those that the role may
   * not move.
   */
  List<SequenceSql> sequences(List<WrittenColumn> columns, int first) {
    List<SequenceSql> movable = new ArrayList<>();
    List<String> names = columns.stream().map(WrittenColumn::name).toList();
    for (List<String> sequence : sequences().toList()) {
      int column = names.indexOf(sequence.get(0));
      if (column < first
          || !columns.get(column).column().type().is("int2", "int4", "int8", "numeric")) {
        continue;
      }
      if (Boolean.parseBoolean(sequence.get(6))) {
        IntToLongFunction number = i -> Long.parseLong(sequence.get(i));
        movable.add(
            new SequenceSql(
                column,
                number.applyAsLong(1),
                number.applyAsLong(3),
                number.applyAsLong(4),
                number.applyAsLong(5)));
      } else {
        LOG.warn(
            "This write gives column \"{}\" of {} its values, and the role may not move the sequence {} past them. The application's next insert may meet a duplicate key. Ask for GRANT USAGE, UPDATE ON SEQUENCE {}, or run setval afterwards.",
            sequence.get(0),
            table.name(),
            sequence.get(2),
            sequence.get(2));
      }
    }
    return movable;
  }

  /**
   * Whether a deferrable unique constraint is on exactly this key. ON CONFLICT refuses such a
   * constraint.
   */
  boolean deferrable(List<Column> key) {
    Set<String> names = key.stream().map(Column::name).collect(toSet());
    return arrays("deferred").anyMatch(columns -> Set.copyOf(columns).equals(names));
  }

  private Stream<List<String>> sequences() {
    return arrays("sequences");
  }

  private Stream<List<String>> arrays(String name) {
    return facts.list(name).stream()
        .map(json -> List.of(Json.read(json, String[].class).orElseThrow()));
  }
}
