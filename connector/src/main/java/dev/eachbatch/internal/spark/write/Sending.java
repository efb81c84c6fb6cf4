package dev.eachbatch.internal.spark.write;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.spark.write.ColumnMatcher.Pair;
import dev.eachbatch.internal.sql.WriteSql;
import dev.eachbatch.internal.types.BinaryEncoder;
import dev.eachbatch.internal.types.BinaryEncoders;
import dev.eachbatch.internal.types.TextEncoder;
import dev.eachbatch.internal.types.TextEncoders;
import dev.eachbatch.internal.write.TargetFacts;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StringType;

/** How each column of a write leaves Spark, and how PostgreSQL takes it. */
final class Sending {
  private final ResolvedTable target;
  private final TargetFacts facts;
  private final TextEncoders encoders;
  private final List<RowEncoder.Input> inputs = new ArrayList<>();
  private final List<WriteSql.Value> values = new ArrayList<>();

  Sending(ResolvedTable target, TargetFacts facts) {
    this.target = target;
    this.facts = facts;
    this.encoders =
        new TextEncoders(
            ZoneId.systemDefault(), target.options().get(Option.ON_NUL).equals("strip"));
  }

  /** A column that {@code finds} rows is not rounded, or it would find another. */
  void add(Pair pair, boolean finds) {
    DataType from = pair.field().dataType();
    Column to = pair.column();
    Optional<PgType> via =
        encoders
            .via(from, to.type())
            .filter(
                type ->
                    !finds || to.type().is("money", "text", "varchar", "bpchar", "timestamptz"));
    TextEncoder text = encoder(pair, via.orElse(to.type()));
    BinaryEncoder bytes =
        new BinaryEncoders(encoders.zone())
            .of(from, via.orElse(to.type()))
            .filter(unused -> !(encoders.stripsNul() && from instanceof StringType))
            .orElse(null);
    inputs.add(new RowEncoder.Input(pair.ordinal(), to.name(), from, text, bytes));
    values.add(
        new WriteSql.Value(
            to,
            encoders.asRead(from, to.type()),
            "",
            via,
            via.isPresent() ? -1 : facts.modifier(to),
            facts.generated(to)));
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

  /** The value is sent as that type. */
  private TextEncoder encoder(Pair pair, PgType sent) {
    DataType from = pair.field().dataType();
    PgType to = pair.column().type();
    Optional<TextEncoder> encoder = encoders.of(from, sent);
    Errors.refuse(
        encoder.isEmpty(),
        "Column \"%s\" is %s in the DataFrame, which cannot be written to its type in %s, %s. Cast it; a STRING goes into any type, as PostgreSQL's text for the value.",
        pair.column().name(),
        from.simpleString(),
        target.table().name(),
        to.name());
    return encoder.get();
  }
}
