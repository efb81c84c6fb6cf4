package dev.eachbatch.internal.backfill.compute.spark;

import static java.util.stream.Collectors.joining;
import static org.apache.spark.sql.functions.col;

import dev.eachbatch.internal.backfill.Definition;
import dev.eachbatch.internal.backfill.compute.ComputeSql;
import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import dev.eachbatch.internal.postgres.types.encode.ColumnEncoder;
import dev.eachbatch.internal.postgres.types.encode.TextEncoders;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.spark.compat.SqlSettings;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;

/**
 * The columns of a computed backfill, on their way to the function and back.
 *
 * @param own the fields that each row begins with, which the function is not given: the texts of
 *     the key that is walked, the version, and {@link ComputeSql#place}
 * @param given the function's columns: those that identify a row, and then those of select
 * @param identity how many of those identify a row
 */
record ComputedColumns(
    List<Field> own,
    List<MappedColumn> given,
    int identity,
    List<Column> into,
    List<String> outputs,
    TextEncoders encoders) {

  private static final List<Field> AFTER_KEY =
      List.of(Field.ofLong("version"), Field.ofLong("file"), Field.ofBytes("ctid"));

  /** A column of the function's result, and how its values are sent. */
  record Result(Column column, PgType sent, ColumnEncoder encoder) {}

  static ComputedColumns of(
      Session session, Definition definition, List<Column> select, List<Column> into) {
    ResolvedTable target = definition.target();
    Relation relation = Relation.of(session, target);
    // Where a stand-in for infinity or a shifted array could be stored, such a value fails the
    // read.
    boolean guarded = into.stream().map(Column::type).anyMatch(PgType::hasStandIns);
    List<String> identity = definition.change().identity().stream().map(KeyColumn::name).toList();
    List<MappedColumn> given =
        Stream.concat(identity.stream(), select.stream().map(Column::name))
            .distinct()
            .map(name -> relation.mapped(name).orElseThrow())
            .map(
                each ->
                    guarded && select.contains(each.column())
                        ? new MappedColumn(
                            each.column(),
                            each.field().guarded(new ReadGuard.Refuses(ZoneOffset.UTC)))
                        : each)
            .toList();
    List<String> outputs = new ArrayList<>(definition.change().keyTexts());
    List<Field> own = new ArrayList<>(Collections.nCopies(outputs.size(), Field.ofAscii("key")));
    ComputeSql sql = (ComputeSql) definition.work();
    outputs.add(sql.version());
    outputs.addAll(sql.place());
    own.addAll(AFTER_KEY);
    given.forEach(column -> outputs.add(column.select()));
    Options options = target.options();
    ZoneId zone =
        options.get(Option.PREFER_TIMESTAMP_NTZ) ? SqlSettings.zone() : ZoneId.systemDefault();
    return new ComputedColumns(
        own,
        given,
        identity.size(),
        into,
        outputs,
        new TextEncoders(zone, options.get(Option.ON_NUL).equals("strip")));
  }

  /** How many columns the key that is walked has. */
  int keyColumns() {
    return own.size() - AFTER_KEY.size();
  }

  /** The fields that the driver decodes: our own, and those that identify a row. */
  List<Field> forDriver() {
    List<Field> fields = new ArrayList<>(own);
    for (int i = 0; i < given.size(); i++) {
      fields.add(i < identity ? given.get(i).field() : given.get(i).field().absent());
    }
    return fields;
  }

  List<Field> forTasks() {
    return given.stream().map(MappedColumn::field).toList();
  }

  /** The columns that identify a row, as the function is given them. */
  List<Result> keys() {
    return given.stream()
        .limit(identity)
        .map(each -> key(each.column(), each.mapping().sparkType()))
        .toList();
  }

  /** Narrows the function's result to the columns that identify a row, and those of into. */
  Dataset<Row> narrowed(Dataset<Row> result) {
    List<String> names = List.of(result.columns());
    List<org.apache.spark.sql.Column> chosen = new ArrayList<>();
    for (Column column : wanted()) {
      List<String> found = AnyCase.matches(names, column.name());
      Errors.refuse(
          found.size() != 1,
          "compute has returned %s column \"%s\". It must return %s, and has returned: %s.",
          found.isEmpty() ? "no" : "more than one",
          column.name(),
          wanted().stream().map(Column::name).collect(joining(", ")),
          String.join(", ", names));
      chosen.add(col("c" + names.indexOf(found.get(0))));
    }
    // Spark would take names that differ only in case for one.
    return result
        .toDF(IntStream.range(0, names.size()).mapToObj(i -> "c" + i).toArray(String[]::new))
        .select(chosen.toArray(org.apache.spark.sql.Column[]::new));
  }

  /** Describes each column of a {@link #narrowed} result. */
  List<Result> results(StructType schema) {
    List<Result> results = new ArrayList<>();
    for (Column column : wanted()) {
      DataType type = schema.fields()[results.size()].dataType();
      results.add(
          results.size() < identity
              ? key(column, type)
              : result(column, type, encoders.via(type, column.type()).orElse(column.type())));
    }
    return results;
  }

  private List<Column> wanted() {
    return Stream.concat(given.stream().limit(identity).map(MappedColumn::column), into.stream())
        .toList();
  }

  private Result key(Column column, DataType type) {
    return result(
        column,
        type,
        encoders.column(type, column.type()).isPresent()
            ? column.type()
            : encoders.via(type, column.type()).orElse(column.type()));
  }

  private Result result(Column column, DataType type, PgType sent) {
    Optional<ColumnEncoder> encoder = encoders.column(type, sent);
    Errors.refuse(
        encoder.isEmpty(),
        "compute has returned column \"%s\" as %s, which cannot be written to its type, %s. Cast it; a STRING goes into any type, as PostgreSQL's text for the value.",
        column.name(),
        type.simpleString(),
        column.type().name());
    return new Result(column, sent, encoder.get());
  }
}
