package dev.eachbatch.internal.postgres.types.nested;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.postgres.types.codec.Wire;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;

/**
 * Maps a composite to a struct of some of its attributes. The server builds a ROW of what each
 * field's mapping selects.
 *
 * @param attributes the composite's name for each field
 */
public record StructMapping(
    StructType sparkType,
    List<String> attributes,
    List<Mapping> fields,
    UnrepresentablePolicy policy)
    implements Mapping {
  @Override
  public String select(String column) {
    return IntStream.range(0, fields.size())
        .mapToObj(i -> fields.get(i).select("(" + column + ")." + Quote.name(attributes.get(i))))
        .collect(joining(", ", "CASE WHEN num_nulls(" + column + ") = 0 THEN ROW(", ") END"));
  }

  @Override
  public Optional<String> grouping(String column) {
    return Optional.empty();
  }

  @Override
  public Mapping guarded(ReadGuard guard) {
    return new StructMapping(
        sparkType, attributes, fields.stream().map(field -> field.guarded(guard)).toList(), policy);
  }

  /** The binary form is a count, and then each value's type, length and bytes. */
  @Override
  public Decoder decoder() {
    Decoder[] decoders = fields.stream().map(Mapping::decoder).toArray(Decoder[]::new);
    return (bytes, start, length, vector, row) -> {
      Wire.expect(length < 4 ? -1 : Wire.int32(bytes, start), decoders.length);
      int at = start + 4;
      for (int i = 0; i < decoders.length; i++) {
        at = policy.decodeElement(decoders[i], bytes, at + 4, start + length, vector.child(i), row);
      }
      Wire.expect(length, at - start);
    };
  }

  /** Returns the mapping of a one-dimensional array of such structs. */
  public Mapping inArray() {
    return new InArray(this, new ArrayMapping(this, 1, "%s", policy));
  }

  private record InArray(StructMapping element, ArrayMapping array) implements Mapping {
    @Override
    public DataType sparkType() {
      return array.sparkType();
    }

    /** An array of more dimensions is sent with that many, so that the decoder refuses it. */
    @Override
    public String select(String column) {
      String place = "eachbatch_i" + column.length();
      return "CASE WHEN array_ndims(%1$s) > 1 THEN array_fill(NULL::record, array_fill(1, ARRAY[array_ndims(%1$s)])) WHEN %1$s IS NOT NULL THEN ARRAY(SELECT %2$s FROM generate_subscripts(%1$s, 1) %3$s ORDER BY %3$s) END"
          .formatted(column, element.select("(" + column + ")[" + place + "]"), place);
    }

    @Override
    public Optional<String> nullness(String column) {
      return array.nullness(column);
    }

    @Override
    public Optional<String> grouping(String column) {
      return Optional.empty();
    }

    @Override
    public Decoder decoder() {
      return array.decoder();
    }
  }
}
