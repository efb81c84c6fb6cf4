package dev.eachbatch.internal.write.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.types.encode.BinaryEncoder;
import dev.eachbatch.internal.postgres.types.encode.BinaryEncoders;
import dev.eachbatch.internal.postgres.types.encode.TextEncoder;
import dev.eachbatch.internal.postgres.types.encode.TextEncoders;
import dev.eachbatch.internal.spark.compat.Lineage;
import dev.eachbatch.internal.spark.compat.SqlSettings;
import dev.eachbatch.internal.write.Lookalikes;
import dev.eachbatch.internal.write.TargetFacts;
import dev.eachbatch.internal.write.WriteSql;
import dev.eachbatch.internal.write.spark.ColumnMatcher.MatchedColumn;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StringType;

/** How each column of a write leaves Spark, and how PostgreSQL takes it. */
final class ColumnEncodings {
  private final ResolvedTable target;
  private final TargetFacts facts;
  private final ZoneId zone;
  private final Optional<Lineage> lineage;
  private final List<RowEncoder.Input> inputs = new ArrayList<>();
  private final List<WriteSql.Value> values = new ArrayList<>();

  /** Without a lineage, nothing is known of where the values come from. */
  ColumnEncodings(ResolvedTable target, TargetFacts facts, Optional<Lineage> lineage) {
    this.target = target;
    this.facts = facts;
    this.lineage = lineage;
    this.zone =
        target.options().get(Option.PREFER_TIMESTAMP_NTZ)
            ? SqlSettings.zone()
            : ZoneId.systemDefault();
  }

  /**
   * Whether the column has values that Spark's types lack, so that it matters where its new ones
   * come from.
   */
  static boolean hasStandIns(Column column) {
    PgType type = column.type();
    return type.is("date", "timestamp", "timestamptz", "time", "timetz")
        || type.element() != null
        || type.kind() == PgType.Kind.COMPOSITE;
  }

  /** A column that {@code finds} rows is not rounded, or it would find another. */
  void add(MatchedColumn pair, boolean finds) {
    DataType from = pair.field().dataType();
    Column to = pair.column();
    Lineage.Origin origin =
        lineage
            .filter(unused -> hasStandIns(to))
            .map(known -> known.origin(pair.ordinal()))
            .orElse(Lineage.Origin.UNKNOWN);
    TextEncoders encoders =
        new TextEncoders(
            origin.inJvmZone() ? ZoneId.systemDefault() : zone,
            target.options().get(Option.ON_NUL).equals("strip"));
    Optional<PgType> via =
        encoders
            .via(from, to.type())
            .filter(
                type ->
                    !finds || to.type().is("money", "text", "varchar", "bpchar", "timestamptz"));
    TextEncoder text = encoder(encoders, pair, via.orElse(to.type()));
    BinaryEncoder bytes =
        new BinaryEncoders(encoders.zone())
            .of(from, via.orElse(to.type()))
            .filter(unused -> !(encoders.stripsNul() && from instanceof StringType))
            .orElse(null);
    boolean refusesNull =
        finds && to.nullable() && target.options().get(Option.OPERATION).needsRow();
    inputs.add(new RowEncoder.Input(pair.ordinal(), to.name(), from, text, bytes, refusesNull));
    Lookalikes lookalikes =
        new Lookalikes(
            to,
            kept(from, to, origin),
            origin.exact() ? List.of() : encoders.standIns(from, to.type()));
    values.add(
        new WriteSql.Value(
            to, lookalikes, via, via.isPresent() ? -1 : facts.modifier(to), facts.generated(to)));
  }

  /** Makes the scans that feed these columns carry what Spark's types lack, or fail. */
  void guardScans() {
    lineage.ifPresent(
        known ->
            known.guardValues(
                IntStream.range(0, inputs.size())
                    .filter(i -> hasStandIns(values.get(i).column()))
                    .mapToObj(i -> inputs.get(i).ordinal())
                    .toList()));
  }

  List<WriteSql.Value> values() {
    return values;
  }

  /** Whether every column has a binary form. */
  boolean binary() {
    return inputs.stream().allMatch(input -> input.binary() != null);
  }

  RowEncoder encoder(String table) {
    return new RowEncoder(table, inputs);
  }

  private static Set<Lookalikes.Kind> kept(DataType from, Column to, Lineage.Origin origin) {
    Set<Lookalikes.Kind> kinds = EnumSet.noneOf(Lookalikes.Kind.class);
    if (to.type().scalar().is("numeric")
        && to.typmod() < 0
        && from.simpleString().contains("decimal")) {
      kinds.add(Lookalikes.Kind.ZEROS);
    }
    if (!origin.exact()
        && to.type().scalar().is("timetz")
        && from.simpleString().contains("timestamp")) {
      kinds.add(Lookalikes.Kind.OFFSET);
    }
    if ((!origin.exact() || origin.ownRow())
        && to.type().element() != null
        && from instanceof ArrayType) {
      kinds.add(Lookalikes.Kind.BOUNDS);
    }
    return kinds;
  }

  /** The value is sent as that type. */
  private TextEncoder encoder(TextEncoders encoders, MatchedColumn pair, PgType sent) {
    DataType from = pair.field().dataType();
    Optional<TextEncoder> encoder = encoders.of(from, sent);
    Errors.refuse(
        encoder.isEmpty(),
        "Column \"%s\" is %s in the DataFrame, which cannot be written to its type in %s, %s. Cast it; a STRING goes into any type, as PostgreSQL's text for the value.",
        pair.column().name(),
        from.simpleString(),
        target.table().name(),
        pair.column().type().name());
    return encoder.get();
  }
}
