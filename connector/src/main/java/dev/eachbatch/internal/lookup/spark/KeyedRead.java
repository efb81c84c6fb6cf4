package dev.eachbatch.internal.lookup.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.lookup.LookupRoute;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.LookupKey;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.range.IndexMatch;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.KeyEncoder;
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.Planner;
import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.read.ReadSpec;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.throttle.RowRate;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The plan for fetching a table's rows by key, which a {@link KeyedReader} runs.
 *
 * @param fields the selected columns, followed by the key's columns
 */
record KeyedRead(
    ReadSpec spec,
    LookupKey lookupKey,
    LookupRoute route,
    List<KeyEncoder> encoders,
    List<Field> fields)
    implements Serializable {
  private static final Logger LOG = LoggerFactory.getLogger(KeyedRead.class);

  /** Plans for up to {@code mostTasks} tasks, and fails if no index serves the key. */
  static KeyedRead of(
      Session session,
      Relation relation,
      List<Column> key,
      List<Column> selected,
      List<KeyColumn> order,
      long mostTasks,
      int parallelism) {
    ResolvedTable target = relation.target();
    Options options = target.options();
    Errors.refuse(
        target.source().distinct() || !target.source().batchQuery().isEmpty(),
        "Loading by key cannot use distinctKeys or batchQuery. Remove them; where and indexWhere work.");
    Errors.refuse(
        options.get(Option.SNAPSHOT) && !options.has(Option.SNAPSHOT_ID),
        "Loading by key cannot use snapshot=true. Open one with EachBatch.snapshot, and give its snapshotId.");
    IndexMatch match = target.requireMatch(key);
    Function<Column, MappedColumn> mapped = column -> relation.mapped(column.name()).orElseThrow();
    List<KeyEncoder> encoders = key.stream().map(mapped).map(KeyedRead::encoder).toList();
    List<LookupKey.KeyField> parts = new ArrayList<>();
    match.columns().forEach(column -> parts.add(encoders.get(parts.size()).part(column)));
    LookupKey lookupKey = new LookupKey(parts, order);
    LookupRoute route = LookupRoute.of(target, lookupKey);
    String remedy = "A key that has the columns it is partitioned by spares the others.";
    target.lockAdvice(route.locks(), remedy).forEach(LOG::warn);

    List<MappedColumn> outputs = ListUtils.union(selected, key).stream().map(mapped).toList();
    Stream<Column> ordering = order.stream().flatMap(c -> target.table().column(c.name()).stream());
    List<Column> used =
        Stream.concat(outputs.stream().map(MappedColumn::column), ordering).distinct().toList();
    Select select = Select.of(outputs.stream().map(MappedColumn::select).toList());
    ReadRequest request = new ReadRequest(AccessPath.keepingIndex(target), select, used);
    long tasks =
        RowRate.among(options, target.mostTasks(mostTasks, route.locks()), parallelism).tasks();
    ReadSpec spec = new Planner(session, request, (int) tasks).spec(tasks);
    List<Field> fields = outputs.stream().map(MappedColumn::field).toList();
    return new KeyedRead(spec, lookupKey, route, encoders, fields);
  }

  private static KeyEncoder encoder(MappedColumn key) {
    Optional<KeyEncoder> encoder = KeyEncoder.of(key.mapping());
    Errors.refuse(
        encoder.isEmpty(),
        "Column \"%s\" cannot be a key to load by: no index finds its type, %s, as a %s. Use another column, or read the table and join.",
        key.name(),
        key.column().type().name(),
        key.mapping().sparkType().simpleString());
    return encoder.get();
  }

  /** Gives batchRows the default for lookups, where it counts the keys of one statement. */
  static Options withDefaults(Options options) {
    return options.has(Option.BATCH_ROWS)
        ? options
        : options.with(Option.BATCH_ROWS, Integer.toString(LookupKey.KEYS_EACH));
  }

  /** Returns the schema of the selected columns, without the key's. */
  StructType schema() {
    return Field.schema(fields.subList(0, fields.size() - encoders.size()));
  }

  List<DataType> keyTypes() {
    return encoders.stream().map(encoder -> encoder.mapping().sparkType()).toList();
  }
}
