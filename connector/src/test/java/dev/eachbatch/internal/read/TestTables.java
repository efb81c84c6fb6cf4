package dev.eachbatch.internal.read;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.PartitionBounds;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Subtree;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.range.Strategy;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.catalog.Server;
import dev.eachbatch.internal.postgres.connection.Connections;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.types.Mappings;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** Describes tables as the catalog would, for tests that need no server. */
public final class TestTables {
  private static final int ROWS_PER_PAGE = 100;

  private TestTables() {}

  public static Column column(String name, String type) {
    return new Column(name, Quote.name(name), PgType.builtIn(type), 0, -1)
        .declared(1, !name.equals("id"), new Column.Origin(1, 0, 0));
  }

  public static Leaf leaf(long oid, long pages) {
    return new Leaf(oid, "public.t" + oid, pages, ROWS_PER_PAGE, true, "", 2, false);
  }

  /** Returns a table of a million rows, with the primary key id and an index on (tenant, id). */
  public static ResolvedTable plain(String... options) {
    return table(List.of(leaf(1, 10_000)), List.of(), options);
  }

  /** Returns the same columns in that many partitions by range of tenant, with oids from 1. */
  public static ResolvedTable partitioned(int partitions) {
    List<Leaf> leaves =
        LongStream.rangeClosed(1, partitions).mapToObj(oid -> leaf(oid, 10)).toList();
    return partitioned(leaves);
  }

  public static ResolvedTable partitioned(List<Leaf> leaves) {
    List<KeyColumn> by = List.of(column("tenant", "int4").plain());
    List<Subtree> subtrees = new ArrayList<>();
    for (Leaf leaf : leaves) {
      PartitionBounds bounds =
          new PartitionBounds(
              List.of(), by, List.of("" + leaf.oid()), List.of("" + (leaf.oid() + 1)), List.of());
      subtrees.add(new Subtree("public.t", "", bounds, List.of(leaf), Optional.empty()));
    }
    return table(leaves, subtrees);
  }

  /** Each option is written as name=value. A key names one column, which is then not unique. */
  private static ResolvedTable table(List<Leaf> leaves, List<Subtree> subtrees, String... given) {
    Map<String, String> map =
        new HashMap<>(Map.of("url", "jdbc:postgresql://localhost/none", "dbtable", "t"));
    Stream.of(given).map(each -> each.split("=", 2)).forEach(pair -> map.put(pair[0], pair[1]));
    Options options = Connections.options(map);
    List<Column> columns =
        List.of(
            column("id", "int8"),
            column("tenant", "int4"),
            column("name", "text"),
            column("price", "numeric"),
            column("ratio", "float8"),
            column("at", "timestamptz"));
    KeyColumn id = columns.get(0).plain();
    List<Index> indexes =
        List.of(
            new Index(List.of(id), true, true, true, ""),
            new Index(List.of(columns.get(1).plain(), id), true, false, false, ""));
    boolean plain = subtrees.isEmpty();
    long bytes = 8192 * leaves.stream().mapToLong(Leaf::pages).sum();
    Table table =
        new Table(
            1,
            "public.t",
            "public.t",
            "t",
            plain ? Table.Kind.PLAIN : Table.Kind.PARTITIONED,
            columns,
            indexes,
            leaves,
            subtrees,
            plain ? Set.of() : Set.of("tenant"),
            Map.of(),
            bytes,
            false,
            true,
            true);
    Key key =
        new Key(
            List.of(table.column(map.getOrDefault("key", "id")).orElseThrow().plain()),
            !map.containsKey("key"));
    Server server = new Server(170_000, "UTF8", Optional.of("UTC"), false, 6400, 100);
    return new ResolvedTable(
        options,
        server,
        table,
        Strategy.INDEX,
        Optional.of(key),
        Source.of(table, options),
        columns,
        Settings.walk(options),
        Settings.batch(options),
        true,
        Leaf.locks(leaves),
        List.of());
  }

  /** Maps the columns as a read does whose sample finds nothing. */
  public static Relation relation(ResolvedTable target) {
    Mappings mappings = Relation.mappings(target);
    return new Relation(
        target,
        target.columns().stream()
            .map(column -> new MappedColumn(column, mappings.field(column, Digits.NONE)))
            .toList());
  }
}
