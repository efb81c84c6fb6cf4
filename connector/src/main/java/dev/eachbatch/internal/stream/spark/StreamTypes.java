package dev.eachbatch.internal.stream.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.Position;
import dev.eachbatch.internal.postgres.types.Mappings;
import dev.eachbatch.internal.read.spark.pushdown.CustomSchema;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;

/** Stops a stream from going on with other column types than its sink has received so far. */
final class StreamTypes {
  private final ResolvedTable target;
  private final Map<String, String> types = new LinkedHashMap<>();
  private final CustomSchema custom;

  StreamTypes(ResolvedTable target, StructType schema) {
    this.target = target;
    this.custom = CustomSchema.of(target);
    Stream.of(schema.fields()).forEach(f -> types.put(f.name(), f.dataType().catalogString()));
  }

  /** Returns each column's type, as a checkpoint stores it. */
  Map<String, String> stored() {
    return types;
  }

  /**
   * Fails if a column's type differs from the checkpoint's, unless an option has asked for that.
   */
  void verify(Position checkpoint) {
    Map<String, String> earlier = checkpoint.types() == null ? implied() : checkpoint.types();
    List<String> changes = new ArrayList<>();
    List<String> keeping = new ArrayList<>();
    for (Map.Entry<String, String> column : types.entrySet()) {
      String name = column.getKey();
      String now = column.getValue();
      String then = earlier.getOrDefault(name, now);
      boolean onlyNtz = then.replace("_ntz", "").equals(now.replace("_ntz", ""));
      boolean asked =
          custom.names(name) || (onlyNtz && target.options().has(Option.PREFER_TIMESTAMP_NTZ));
      if (!then.equals(now) && !asked) {
        changes.add("%s from %s to %s".formatted(name, then, now));
        keeping.add(
            CustomSchema.entry(name, then, isSampled(name) && then.contains("decimal(38,")));
      }
    }
    String ddl = String.join(", ", keeping);
    Errors.refuse(
        !changes.isEmpty(),
        "The stream of %s would change the type of a column since its checkpoint: %s. To keep the old type, set customSchema=\"%s\". To take the new one, give that in customSchema. %s",
        target.table().name(),
        String.join(", ", changes),
        ddl,
        ddl.contains(" COMMENT 'exact'")
            ? "With COMMENT 'exact', a number that does not fit is an error; without, it is rounded."
            : "For timestamps, preferTimestampNTZ=false keeps the old type, and true takes the new.");
  }

  private boolean isSampled(String name) {
    return target.columns().stream()
        .anyMatch(
            column -> column.name().equals(name) && Relation.mappings(target).needsDigits(column));
  }

  /**
   * Infers the types of a checkpoint before version 3, which stored none. Back then timestamp_ntz
   * was not the default, and no numeric was sampled.
   */
  private Map<String, String> implied() {
    Options options = target.options();
    boolean chosen = options.has(Option.PREFER_TIMESTAMP_NTZ);
    Options then = chosen ? options : options.with(Option.PREFER_TIMESTAMP_NTZ, "false");
    Mappings mappings = Relation.mappings(target.under(then));
    Map<String, String> implied = new HashMap<>();
    for (Column column : target.columns()) {
      DataType type = mappings.field(column, Digits.NONE).mapping().sparkType();
      implied.put(column.name(), type.catalogString());
    }
    return implied;
  }
}
