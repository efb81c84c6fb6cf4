package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Durations;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.util.MapData;
import org.apache.spark.sql.connector.catalog.procedures.ProcedureParameter;
import org.apache.spark.sql.types.MapType;

/** The arguments of one call, by name. NULL counts as not given. */
final class Arguments {
  private final String procedure;
  private final Map<String, Object> values = new HashMap<>();
  private final Map<String, String> options = new HashMap<>();

  Arguments(String procedure, ProcedureParameter[] parameters, InternalRow row) {
    this.procedure = procedure;
    for (int i = 0; i < parameters.length; i++) {
      if (row.isNullAt(i)) {
        continue;
      }
      if (parameters[i].dataType() instanceof MapType type) {
        MapData map = row.getMap(i);
        for (int entry = 0; entry < map.numElements(); entry++) {
          String name = map.keyArray().get(entry, type.keyType()).toString().strip();
          if (name.matches("(?i)url|user|password")) {
            throw Errors.configuration(
                "The options of %s cannot have %s. Set it on a catalog.", procedure, name);
          }
          options.put(
              name,
              map.valueArray().isNullAt(entry)
                  ? ""
                  : map.valueArray().get(entry, type.valueType()).toString());
        }
      } else {
        values.put(parameters[i].name(), row.get(i, parameters[i].dataType()));
      }
    }
  }

  Map<String, String> options() {
    return options;
  }

  Optional<String> find(String name) {
    return Optional.ofNullable(values.get(name)).map(Object::toString);
  }

  String text(String name) {
    return find(name)
        .orElseThrow(
            () ->
                Errors.configuration(
                    "Argument %s of %s is NULL. Give it a value.", name, procedure));
  }

  Optional<Boolean> flag(String name) {
    return find(name).map(Boolean::valueOf);
  }

  Optional<Duration> duration(String name) {
    return find(name).map(text -> Durations.parse(name, text));
  }
}
