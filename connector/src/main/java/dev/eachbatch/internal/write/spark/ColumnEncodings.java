package dev.eachbatch.internal.write.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.BinaryArray;
import dev.eachbatch.internal.postgres.types.encode.ColumnEncoder;
import dev.eachbatch.internal.postgres.types.encode.TextEncoders;
import dev.eachbatch.internal.spark.compat.Lineage;
import dev.eachbatch.internal.spark.compat.SqlSettings;
import dev.eachbatch.internal.write.Lookalikes;
import dev.eachbatch.internal.write.RowLayout;
import dev.eachbatch.internal.write.WriteTarget;
import dev.eachbatch.internal.write.WrittenColumn;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;

/** How each column of a write leaves Spark, and how PostgreSQL takes it. */
final class ColumnEncodings {
  private final WriteTarget target;
  private final int keyColumns;
  private final Optional<Lineage> lineage;
  private final List<RowEncoder.Input> inputs = new ArrayList<>();
  private final List<WrittenColumn> columns = new ArrayList<>();

  /** Chooses the encoders. Without a lineage, nothing is known of where the values come from. */
  ColumnEncodings(
      WriteTarget target, List<MatchedColumn> sent, int keyColumns, Optional<Lineage> lineage) {
    this.target = target;
    this.keyColumns = keyColumns;
    this.lineage = lineage;
    for (int i = 0; i < sent.size(); i++) {
      add(sent.get(i), i < keyColumns && target.operation() != Operation.INSERT);
    }
  }

  RowLayout layout() {
    return new RowLayout(
        columns,
        keyColumns,
        inputs.stream().allMatch(input -> input.encoder().isBinary()),
        IntStream.range(0, inputs.size())
            .mapToObj(
                i ->
                    BinaryArray.Element.of(
                        columns.get(i).sentType(), inputs.get(i).encoder().isBinary()))
            .toList());
  }

  RowEncoder encoder() {
    return new RowEncoder(target.name(), inputs);
  }

  /**
   * Makes the scans that feed the write carry the values that Spark's types lack, or fail on them.
   *
   * @param computed the columns that an UPDATE or a MERGE assigns, by ordinal
   */
  void guardScans(Map<Integer, Column> computed) {
    lineage.ifPresent(
        known -> {
          known.guardValues(
              IntStream.range(0, inputs.size())
                  .filter(i -> columns.get(i).column().type().hasStandIns())
                  .mapToObj(i -> inputs.get(i).ordinal())
                  .toList());
          known.guardArithmetic(computed);
        });
  }

  /** A column that {@code findsRows} is not rounded to its type, or it would find another row. */
  private void add(MatchedColumn matched, boolean findsRows) {
    Options options = target.options();
    DataType from = matched.field().dataType();
    Column to = matched.column();
    Lineage.Origin origin =
        lineage
            .filter(unused -> to.type().hasStandIns())
            .map(known -> known.origin(matched.ordinal()))
            .orElse(Lineage.Origin.UNKNOWN);
    ZoneId zone =
        origin.inJvmZone() || !options.get(Option.PREFER_TIMESTAMP_NTZ)
            ? ZoneId.systemDefault()
            : SqlSettings.zone();
    TextEncoders encoders = new TextEncoders(zone, options.get(Option.ON_NUL).equals("strip"));
    Optional<PgType> via =
        encoders
            .via(from, to.type())
            .filter(
                type ->
                    !findsRows
                        || to.type().is("money", "text", "varchar", "bpchar", "timestamptz"));
    ColumnEncoder encoder =
        encoders
            .column(from, via.orElse(to.type()))
            .orElseThrow(
                () ->
                    Errors.configuration(
                        "Column \"%s\" is %s in the DataFrame, which cannot be written to its type in %s, %s. Cast it; a STRING goes into any type, as PostgreSQL's text for the value.",
                        to.name(), from.simpleString(), target.name(), to.type().name()));
    boolean refusesNull = findsRows && to.nullable() && target.operation().needsRow();
    inputs.add(new RowEncoder.Input(matched.ordinal(), to.name(), encoder, refusesNull));
    Lookalikes lookalikes =
        new Lookalikes(
            to,
            losses(from, to, origin),
            origin.exact() ? List.of() : encoders.standIns(from, to.type()));
    columns.add(
        new WrittenColumn(
            to,
            lookalikes,
            via,
            via.isPresent() ? -1 : target.facts().modifier(to),
            target.facts().generated(to)));
  }

  private static Set<Lookalikes.Loss> losses(DataType from, Column to, Lineage.Origin origin) {
    Set<Lookalikes.Loss> losses = EnumSet.noneOf(Lookalikes.Loss.class);
    if (to.type().scalar().is("numeric")
        && to.typmod() < 0
        && from.simpleString().contains("decimal")) {
      losses.add(Lookalikes.Loss.ZEROS);
    }
    if (!origin.exact()
        && to.type().scalar().is("timetz")
        && from.simpleString().contains("timestamp")) {
      losses.add(Lookalikes.Loss.OFFSET);
    }
    if ((!origin.exact() || origin.ownRow())
        && to.type().element() != null
        && from instanceof ArrayType) {
      losses.add(Lookalikes.Loss.BOUNDS);
    }
    return losses;
  }
}
