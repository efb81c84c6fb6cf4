package dev.eachbatch.internal.postgres.types.text;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Ordering;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.types.codec.ColumnSlots;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Encoding;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.PrimitiveDecoder;
import dev.eachbatch.internal.postgres.types.codec.Unrepresentable;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.postgres.types.codec.Wire;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * Maps the text types to strings, and so every type that has no other mapping, by the server's own
 * text.
 */
public record TextMapping(PgType type, Encoding encoding, UnrepresentablePolicy policy)
    implements Mapping {
  public static final Pattern UUID_TEXT =
      Pattern.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}");
  private static final byte[] HEX = "0123456789abcdef".getBytes(UTF_8);
  private static final byte JSONB_VERSION = 1;

  @Override
  public DataType sparkType() {
    return DataTypes.StringType;
  }

  @Override
  public String select(String column) {
    if (type.is("uuid")) {
      return column;
    } else if (encoding.unchecked()) {
      return "convert_to(" + text(column) + ", 'SQL_ASCII')";
    }
    return type.is("text", "varchar", "bpchar", "json", "jsonb") ? column : text(column);
  }

  @Override
  public Decoder decoder() {
    if (type.is("uuid")) {
      return uuidDecoder();
    } else if (encoding.unchecked()) {
      return (bytes, at, length, vector, row) ->
          vector.putByteArray(row, bytes, at, validUtf8(bytes, at, length));
    } else if (type.is("jsonb")) {
      return TextMapping::decodeJsonb;
    }
    return type.is("bpchar") ? PrimitiveDecoder.UNPADDED : PrimitiveDecoder.BYTES;
  }

  @Override
  public Optional<String> nullness(String column) {
    return encoding.unchecked() && policy.asNull() ? Optional.empty() : Optional.of(column);
  }

  @Override
  public Optional<String> grouping(String column) {
    return Optional.of(type.is("uuid") || encoding.unchecked() ? select(column) : bytewise(column));
  }

  /** Spark compares UTF-8 bytes. So does collation C, but only in a UTF-8 database. */
  @Override
  public Optional<String> operand(String column) {
    if (encoding.unchecked()) {
      return policy.asNull()
          ? Optional.empty()
          : Optional.of("convert_to(" + text(column) + ", 'SQL_ASCII')");
    }
    return Optional.of(
        encoding.utf8() ? bytewise(column) : "convert_to(" + text(column) + ", 'UTF8')");
  }

  @Override
  public Optional<String> literal(Object value) {
    return string(value)
        .map(text -> encoding.utf8() ? Quote.text(text) : ByteaMapping.bytea(text.getBytes(UTF_8)));
  }

  @Override
  public Optional<String> extreme(String column, boolean max) {
    return encoding.utf8()
        ? Mapping.super.extreme(column, max).map(sql -> type.is("uuid") ? sql + "::uuid" : sql)
        : Optional.empty();
  }

  @Override
  public List<ColumnConstraint> bounds(String name, Op op, Object value) {
    Optional<String> string = string(value).filter(encoding::holds);
    if (string.isEmpty()) {
      return List.of();
    }
    String text = string.get();
    List<ColumnConstraint> same = List.of(ColumnConstraint.of(name, op, text));
    if (type.is("uuid")) {
      // A uuid's text is always in this form, so no other spelling can equal it.
      return UUID_TEXT.matcher(text).matches()
          ? same
          : op == Op.EQ ? List.of(ColumnConstraint.of(name, op)) : List.of();
    } else if (op == Op.EQ) {
      // Where PostgreSQL's equality is looser, as for citext, it still finds every equal string.
      boolean textual =
          type.is("text", "varchar", "bpchar", "name") || type.name().equals("citext");
      return textual || type.labels().contains(text) ? same : List.of();
    }
    return sortsByText() && !(type.is("bpchar") && text.endsWith(" "))
        ? List.of(new ColumnConstraint(name, op, List.of(text), true))
        : List.of();
  }

  @Override
  public Optional<List<List<ColumnConstraint>>> misplaced(KeyColumn column) {
    return type.is("uuid") || (sortsByText() && column.ordering().has(Ordering.Trait.BYTEWISE))
        ? Optional.of(List.of())
        : Optional.empty();
  }

  /**
   * Returns SQL for what the type's output function prints. A cast to text may differ: inet's adds
   * a netmask.
   */
  private String text(String column) {
    if (type.is("text", "varchar", "bpchar", "name", "uuid", "json", "jsonb")
        || type.kind() == PgType.Kind.ENUM) {
      return column + "::text";
    }
    return "CASE WHEN num_nulls(%s) = 0 THEN concat(%s) END".formatted(column, column);
  }

  public String bytewise(String column) {
    return "(" + text(column) + " COLLATE pg_catalog.\"C\")";
  }

  private boolean sortsByText() {
    return encoding.utf8() && type.is("text", "varchar", "bpchar");
  }

  /**
   * Returns a Spark string as text, or empty if no PostgreSQL text can equal it: it has a NUL, or
   * is not valid UTF-8.
   */
  public static Optional<String> string(Object value) {
    return Optional.of(value.toString())
        .filter(text -> text.indexOf(0) < 0 && UTF8String.fromString(text).equals(value));
  }

  private static int validUtf8(byte[] bytes, int at, int length) {
    try {
      UTF_8.newDecoder().decode(ByteBuffer.wrap(bytes, at, length));
      return length;
    } catch (CharacterCodingException e) {
      throw new Unrepresentable("bytes that are not UTF-8 (BINARY holds them)");
    }
  }

  /**
   * Decodes jsonb. A column comes as a version byte and the text, which spares the server a cast. A
   * group's value or an array's element comes as text alone, and no JSON begins with that byte.
   */
  private static void decodeJsonb(byte[] bytes, int at, int length, ColumnSlots vector, int row) {
    int skipped = length > 0 && bytes[at] == JSONB_VERSION ? 1 : 0;
    if (length == skipped || bytes[at + skipped] <= ' ') {
      throw Wire.malformed("a jsonb value is of an unknown version");
    }
    vector.putByteArray(row, bytes, at + skipped, length - skipped);
  }

  private static Decoder uuidDecoder() {
    byte[] text = "00000000-0000-0000-0000-000000000000".getBytes(UTF_8);
    int[] places = {0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34};
    return (bytes, at, length, vector, row) -> {
      Wire.expect(length, places.length);
      for (int i = 0; i < places.length; i++) {
        text[places[i]] = HEX[(bytes[at + i] >> 4) & 15];
        text[places[i] + 1] = HEX[bytes[at + i] & 15];
      }
      vector.putByteArray(row, text, 0, text.length);
    };
  }
}
