package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.EachBatch;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Durations;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.QueryOptions;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.spark.catalog.CatalogConnection;
import dev.eachbatch.internal.spark.table.SessionDefaults;
import java.time.Duration;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.MapData;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** The arguments of one procedure call, by name. NULL counts as not given. */
final class Arguments {
  private final String procedure;
  private final Map<String, Object> values = new HashMap<>();
  private final Map<String, String> options;
  private final String catalog;

  Arguments(CatalogConnection database, String procedure, StructType parameters, InternalRow row) {
    this.procedure = procedure;
    this.catalog = database.name();
    this.options = database.with(Map.of());
    for (int i = 0; i < parameters.size(); i++) {
      StructField parameter = parameters.fields()[i];
      if (!row.isNullAt(i)
          && parameter.name().equals("options")
          && parameter.dataType() instanceof MapType type) {
        addOptions(row.getMap(i), type);
      } else if (!row.isNullAt(i)) {
        values.put(parameter.name(), row.get(i, parameter.dataType()));
      }
    }
  }

  private void addOptions(MapData map, MapType type) {
    for (int i = 0; i < map.numElements(); i++) {
      String name = map.keyArray().get(i, type.keyType()).toString().strip();
      QueryOptions.require(name, "The options of " + procedure);
      ArrayData given = map.valueArray();
      Object value = given.isNullAt(i) ? "" : given.get(i, type.valueType());
      options.put(name, QueryOptions.unambiguous(name, value.toString()));
    }
  }

  /** Loads a table. Its name is written as in PostgreSQL, optionally after the catalog's name. */
  EachBatch table(String name) {
    List<String> words = SqlText.tokens(name);
    boolean prefixed =
        words.size() == 5 && (words.get(0) + words.get(1)).equalsIgnoreCase(catalog + ".");
    options.put("dbtable", prefixed ? SqlText.after(name, 2) : name);
    return EachBatch.table(SparkSession.active(), options);
  }

  /** Returns the catalog's options, overridden by the call's. Names match in any letter case. */
  Map<String, String> options() {
    return options;
  }

  /** Returns {@link #options} parsed, on top of the Spark session's defaults. */
  Options parsedOptions() {
    return SessionDefaults.options(SparkSession.active(), options);
  }

  String catalog() {
    return catalog;
  }

  Optional<String> find(String name) {
    return Optional.ofNullable(values.get(name))
        .map(value -> QueryOptions.unambiguous(name, value.toString()));
  }

  String text(String name) {
    Errors.refuse(
        find(name).isEmpty(), "Argument %s of %s is NULL. Give it a value.", name, procedure);
    return find(name).get();
  }

  /** Returns the items of an array argument, or none if it is not given. */
  String[] texts(String name) {
    return values.get(name) instanceof ArrayData array ? texts(name, array) : new String[0];
  }

  /** Returns the entries of a map argument, or none if it is not given. */
  Map<String, String> pairs(String name) {
    Map<String, String> pairs = new LinkedHashMap<>();
    if (values.get(name) instanceof MapData map) {
      String[] keys = texts(name, map.keyArray());
      String[] texts = texts(name, map.valueArray());
      IntStream.range(0, keys.length).forEach(i -> pairs.put(keys[i], texts[i]));
    }
    return pairs;
  }

  private String[] texts(String name, ArrayData array) {
    String[] texts = new String[array.numElements()];
    for (int i = 0; i < texts.length; i++) {
      Errors.refuse(
          array.isNullAt(i), "Argument %s of %s has a NULL in it. Give text.", name, procedure);
      texts[i] = QueryOptions.unambiguous(name, array.getUTF8String(i).toString());
    }
    return texts;
  }

  Optional<Boolean> flag(String name) {
    return find(name).map(Boolean::valueOf);
  }

  Optional<Duration> duration(String name) {
    return find(name).map(text -> Durations.parse(name, text));
  }
}
