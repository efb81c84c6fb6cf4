package dev.eachbatch.internal.postgres.catalog;

import static java.util.stream.Collectors.toSet;

import com.fasterxml.jackson.databind.JsonNode;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;

/** What EXPLAIN says of a statement. */
public record QueryPlan(List<Node> nodes) {
  /** The planner's cost of scanning about one batch. */
  private static final double BRIEF_COST = 2500;

  /** One node of the plan. A property that it lacks is "". */
  public record Node(JsonNode json) {
    public String get(String property) {
      return json.path(property).asText();
    }

    public String type() {
      return get("Node Type");
    }

    boolean scansRelation() {
      return json.has("Relation Name") && !type().equals("ModifyTable");
    }

    /** The condition that an index answers, or the range of a scan by pages. */
    public String indexCondition() {
      return get("Index Cond") + get("Recheck Cond") + get("TID Cond");
    }

    /** Whether the node may consume all its input before it returns a row. */
    public boolean blocks() {
      return type()
              .matches(
                  "Sort|Incremental Sort|Hash|SetOp|CTE Scan|Foreign Scan|Function Scan|Seq Scan")
          || get("Strategy").matches("Hashed|Mixed");
    }
  }

  public static QueryPlan of(Session session, Settings settings, String sql) {
    return parse(session.rows(settings, CatalogSql.explain(sql)).get(0).text(0));
  }

  public static QueryPlan parse(String text) {
    List<Node> nodes = new ArrayList<>();
    collect(Json.read(text, JsonNode.class).orElseThrow().path(0).path("Plan"), nodes);
    return new QueryPlan(nodes);
  }

  public List<Node> scans() {
    return nodes.stream().filter(Node::scansRelation).toList();
  }

  /** Whether the statement may update rows of the table with this quoted name. */
  public boolean updates(String alias) {
    return nodes.stream()
        .anyMatch(
            node ->
                Quote.name(node.get("Relation Name")).equals(alias)
                    && (node.get("Operation") + node.get("Conflict Resolution"))
                        .matches("Update|Merge|InsertUPDATE"));
  }

  public List<String> outputs() {
    List<String> outputs = new ArrayList<>();
    nodes.get(0).json().path("Output").forEach(output -> outputs.add(output.asText()));
    return outputs;
  }

  /** Returns the schema and the name of each scanned relation. */
  public Set<List<String>> relationNames() {
    return scans().stream()
        .map(scan -> List.of(scan.get("Schema"), scan.get("Relation Name")))
        .collect(toSet());
  }

  /** Whether partitions are pruned only at run time, after they have been locked. */
  public boolean prunesLate() {
    return nodes.stream().anyMatch(node -> node.json().path("Subplans Removed").asInt() > 0);
  }

  /** Whether PostgreSQL expects the statement to be quick, and no extension hides its true cost. */
  public boolean brief() {
    return !needsExtension() && nodes.get(0).json().path("Total Cost").asDouble() < BRIEF_COST;
  }

  /** Whether some rows come from elsewhere than a table's own pages, as compressed chunks do. */
  public boolean needsExtension() {
    return nodes.stream().anyMatch(node -> node.type().matches("Custom Scan|Foreign Scan"));
  }

  /** Whether indexes alone select the rows, so that none is read and then thrown away. */
  public boolean onlyIndexes() {
    return scans().stream()
        .allMatch(scan -> !scan.type().equals("Seq Scan") && scan.get("Filter").isEmpty());
  }

  private static void collect(JsonNode json, List<Node> nodes) {
    nodes.add(new Node(json));
    json.path("Plans").forEach(child -> collect(child, nodes));
  }
}
