package dev.eachbatch.internal.stream.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.Position;
import dev.eachbatch.internal.postgres.types.Mappings;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;

/** Keeps a stream from going on with other column types than its sink has been given so far. */
final class StreamTypes {
  private final ResolvedTable target;
  private final Map<String, DataType> types = new LinkedHashMap<>();
  private final Set<String> custom;

  StreamTypes(ResolvedTable target, StructType schema) {
    this.target = target;
    this.custom = Relation.custom(target).keySet();
    Stream.of(schema.fields()).forEach(field -> types.put(field.name(), field.dataType()));
  }

  /** As a checkpoint stores them. */
  Map<String, String> stored() {
    Map<String, String> stored = new LinkedHashMap<>();
    types.forEach((name, type) -> stored.put(name, type.catalogString()));
    return stored;
  }

  /**
   * Fails if a column has another type than at this checkpoint, unless an option has asked for
   * that.
   */
  void verify(Position checkpoint) {
    Map<String, String> earlier = checkpoint.types() == null ? implied() : checkpoint.types();
    List<String> changes = new ArrayList<>();
    List<String> keeping = new ArrayList<>();
    stored()
        .forEach(
            (name, now) -> {
              String then = earlier.getOrDefault(name, now);
              boolean asked =
                  custom.contains(name)
                      || (target.options().has(Option.PREFER_TIMESTAMP_NTZ)
                          && then.replace("_ntz", "").equals(now.replace("_ntz", "")));
              if (!then.equals(now) && !asked) {
                changes.add("%s from %s to %s".formatted(name, then, now));
                keeping.add(
                    (name.matches("[a-z_][a-z0-9_]*") ? name : "`" + name.replace("`", "``") + "`")
                        + " "
                        + then);
              }
            });
    Errors.refuse(
        !changes.isEmpty(),
        "The stream of %s would change the type of a column since its checkpoint: %s. To keep the old type, set customSchema=\"%s\". To take the new one, give that in customSchema. For timestamps, preferTimestampNTZ=false keeps the old type, and true takes the new.",
        target.table().name(),
        String.join(", ", changes),
        String.join(", ", keeping));
  }

  /**
   * The types of a checkpoint before version 3, when timestamp_ntz was no default and no numeric
   * was sampled.
   */
  private Map<String, String> implied() {
    Options options = target.options();
    Mappings mappings =
        Relation.mappings(
            target.under(
                options.has(Option.PREFER_TIMESTAMP_NTZ)
                    ? options
                    : options.with(Option.PREFER_TIMESTAMP_NTZ, "false")));
    Map<String, String> implied = new HashMap<>();
    target
        .columns()
        .forEach(
            column ->
                implied.put(
                    column.name(),
                    mappings.field(column, Digits.NONE).mapping().sparkType().catalogString()));
    return implied;
  }
}
