package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.internal.model.PgType;
import java.nio.ByteBuffer;
import java.sql.Array;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Types;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.Oid;
import org.postgresql.jdbc.PgArray;

/** A parameter with one column of some rows, as a binary array that the server need not parse. */
public final class BinaryArray {
  /** The number of dimensions, the flags, the elements' type, the length and the lower bound. */
  private static final int HEADER_BYTES = 5 * Integer.BYTES;

  /** The type that a column's values are sent as. The statement casts them to the column's own. */
  public enum Element {
    BOOL(Oid.BOOL, Oid.BOOL_ARRAY),
    INT2(Oid.INT2, Oid.INT2_ARRAY),
    INT4(Oid.INT4, Oid.INT4_ARRAY),
    INT8(Oid.INT8, Oid.INT8_ARRAY),
    FLOAT4(Oid.FLOAT4, Oid.FLOAT4_ARRAY),
    FLOAT8(Oid.FLOAT8, Oid.FLOAT8_ARRAY),
    NUMERIC(Oid.NUMERIC, Oid.NUMERIC_ARRAY),
    DATE(Oid.DATE, Oid.DATE_ARRAY),
    TIMESTAMP(Oid.TIMESTAMP, Oid.TIMESTAMP_ARRAY),
    TIMESTAMPTZ(Oid.TIMESTAMPTZ, Oid.TIMESTAMPTZ_ARRAY),
    BYTEA(Oid.BYTEA, Oid.BYTEA_ARRAY),
    TEXT(Oid.TEXT, Oid.TEXT_ARRAY),
    TID(27, 1010),
    /** A binary jsonb is its text, after a version byte that is left out here. */
    JSONB(Oid.TEXT, Oid.TEXT_ARRAY);

    private final int oid;
    private final int arrayOid;

    Element(int oid, int arrayOid) {
      this.oid = oid;
      this.arrayOid = arrayOid;
    }

    /**
     * Returns the element for the fields of a type.
     *
     * @param binary whether the fields are binary, and not text
     */
    public static Element of(PgType type, boolean binary) {
      return binary && (type.isFixedWidth() || type.is("numeric", "bytea", "jsonb"))
          ? valueOf(type.name().toUpperCase(Locale.ROOT))
          : TEXT;
    }
  }

  private final Element element;
  private final byte[] bytes;

  private BinaryArray(Element element, byte[] bytes) {
    this.element = element;
    this.bytes = bytes;
  }

  /** Transposes binary rows into one array for each of their first fields. */
  public static List<BinaryArray> columns(List<byte[]> rows, List<Element> elements) {
    List<BinaryArray> columns = new ArrayList<>();
    int[] starts = new int[rows.size()];
    Arrays.fill(starts, Short.BYTES);
    for (Element element : elements) {
      columns.add(column(rows, starts, element));
    }
    return columns;
  }

  /** Takes the field at each row's start, and moves the start on to the next field. */
  private static BinaryArray column(List<byte[]> rows, int[] starts, Element element) {
    int skipped = element == Element.JSONB ? 1 : 0;
    int size = HEADER_BYTES;
    for (int i = 0; i < starts.length; i++) {
      size += Integer.BYTES + Math.max(0, ByteBuffer.wrap(rows.get(i)).getInt(starts[i]) - skipped);
    }
    // The server finds out by itself whether an array has NULLs, so no flag is set.
    ByteBuffer array =
        ByteBuffer.allocate(size)
            .putInt(1)
            .putInt(0)
            .putInt(element.oid)
            .putInt(starts.length)
            .putInt(1);
    for (int i = 0; i < starts.length; i++) {
      int length = ByteBuffer.wrap(rows.get(i)).getInt(starts[i]);
      starts[i] += Integer.BYTES;
      if (length < 0) {
        array.putInt(length);
      } else {
        array.putInt(length - skipped).put(rows.get(i), starts[i] + skipped, length - skipped);
        starts[i] += length;
      }
    }
    return new BinaryArray(element, array.array());
  }

  /** Returns the array as pgjdbc takes it for a parameter. */
  Array on(Connection connection) throws SQLException {
    BaseConnection driver = connection.unwrap(BaseConnection.class);
    if (element == Element.TID) {
      // pgjdbc would look this type up by its bare name, and might find a table called tid.
      driver
          .getTypeInfo()
          .addCoreType(
              "pg_catalog.tid", element.oid, Types.OTHER, String.class.getName(), element.arrayOid);
    }
    return new PgArray(driver, element.arrayOid, bytes);
  }
}
