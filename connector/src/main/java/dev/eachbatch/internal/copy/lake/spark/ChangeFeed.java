package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.SliceFrames;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.apache.commons.collections4.MapUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * The rows that differ between two versions of a synced table. The formats' own feeds go by files:
 * Iceberg's fails on delete files, and Delta's shows every row of a reload and stops at a changed
 * type.
 */
public final class ChangeFeed {
  private ChangeFeed() {}

  /** Returns the later version's columns, and {@code _change_type} as in Delta's feed. */
  public static Dataset<Row> between(SparkSession spark, String name, long from, long to) {
    return Namespace.withTable(
        spark,
        name,
        table -> {
          Errors.refuse(table.state().isEmpty(), "%s is not a table that sync has made.", table);
          return between(table, from, to);
        });
  }

  private static Dataset<Row> between(LakeTable table, long from, long to) {
    Dataset<Row> before = table.inVersion(from);
    Dataset<Row> after = table.inVersion(to);
    StructType columns = after.schema();
    Errors.refuse(
        Stream.of(columns.fieldNames()).anyMatch("_change_type"::equalsIgnoreCase),
        "%s has a column _change_type, which is the name that its changes need. Drop it from the copy.",
        table);
    Map<String, String> identities = table.format().columnIdentities(to, columns);
    Map<String, String> oldNames =
        MapUtils.invertMap(table.format().columnIdentities(from, before.schema()));

    List<String> earlier = new ArrayList<>();
    List<String> later = new ArrayList<>();
    List<String> lossy = new ArrayList<>(List.of("false"));
    for (StructField field : columns.fields()) {
      String place = " AS " + SliceFrames.column(later.size());
      Optional<String> old = Optional.ofNullable(oldNames.get(identities.get(field.name())));
      earlier.add(converted(old.map(before.schema()::apply), field.dataType()) + place);
      later.add(SparkSql.name(field.name()) + place);
      old.map(before.schema()::apply)
          .flatMap(own -> isRounded(own, field.dataType()))
          .ifPresent(lossy::add);
    }
    earlier.add(String.join(" OR ", lossy) + " AS rounded");
    later.add("false AS rounded");
    Dataset<Row> both =
        signed(before, earlier, -1)
            .union(signed(after, later, 1))
            .withColumn(
                "hash", functions.expr("xxhash64(%s, rounded)".formatted(Hashes.of(columns))));
    // Only hashes are shuffled to find the few rows that differ.
    Dataset<Row> net =
        both.groupBy("hash").agg(functions.expr("sum(sign) AS net")).where("net <> 0");
    Dataset<Row> differing =
        both.join(net, "hash")
            .where("sign * net > 0")
            .dropDuplicates("hash")
            .withColumn("repeat", functions.expr("explode(sequence(1, abs(net)))"));
    List<String> names = List.of(columns.fieldNames());
    List<String> key = key(table, identities);
    String updated =
        key.isEmpty()
            ? "false"
            : key.stream()
                .map(part -> SliceFrames.column(names.indexOf(part)))
                .collect(joining(", ", "sum(sign) OVER (PARTITION BY ", ") = 0"));
    Stream<String> outputs =
        IntStream.range(0, names.size())
            .mapToObj(i -> SliceFrames.column(i) + " AS " + SparkSql.name(names.get(i)));
    String type =
        "CASE WHEN updated THEN if(sign > 0, 'update_postimage', 'update_preimage') ELSE if(sign > 0, 'insert', 'delete') END AS _change_type";
    return differing
        .withColumn("updated", functions.expr(updated))
        .selectExpr(Stream.concat(outputs, Stream.of(type)).toArray(String[]::new));
  }

  /** Returns the names that today's primary key has among these columns; none if one is missing. */
  private static List<String> key(LakeTable table, Map<String, String> identities) {
    Map<String, String> today =
        table.format().columnIdentities(table.format().version(), table.schema());
    Map<String, String> names = MapUtils.invertMap(identities);
    List<String> key = table.state().orElseThrow().key();
    List<String> found =
        key.stream().flatMap(name -> Stream.ofNullable(names.get(today.get(name)))).toList();
    return found.size() == key.size() ? found : List.of();
  }

  /**
   * Returns Spark SQL for whether a number loses digits as its later type, so that it has changed.
   */
  private static Optional<String> isRounded(StructField old, DataType type) {
    return Optional.of(old)
        .filter(
            field ->
                !field.dataType().equals(type)
                    && field.dataType() instanceof NumericType
                    && type instanceof NumericType)
        .map(
            field ->
                "NOT try_cast(try_cast(%1$s AS %2$s) AS %3$s) <=> %1$s"
                    .formatted(SparkSql.name(field.name()), type.sql(), field.dataType().sql()));
  }

  private static Dataset<Row> signed(Dataset<Row> rows, List<String> columns, int sign) {
    return rows.selectExpr(
        ListUtils.union(columns, List.of(sign + " AS sign")).toArray(String[]::new));
  }

  /**
   * Returns Spark SQL for an earlier column as its later type. A value that this cannot hold is
   * NULL.
   */
  private static String converted(Optional<StructField> old, DataType type) {
    String value = old.map(field -> SparkSql.name(field.name())).orElse("NULL");
    String from = old.map(field -> field.dataType().catalogString()).orElse("");
    String number = "(tiny|small|big)?int|float|double|decimal\\(\\d+,\\d+\\)";
    String kinds = from.replaceAll(number, "number");
    if (from.equals(type.catalogString())) {
      return value;
    } else if (old.isPresent()
        && !kinds.equals(type.catalogString().replaceAll(number, "number"))) {
      value =
          type.typeName().matches("array|map|struct") ? "NULL" : "cast(" + value + " AS string)";
    }
    return "try_cast(%s AS %s)".formatted(value, type.sql());
  }
}
