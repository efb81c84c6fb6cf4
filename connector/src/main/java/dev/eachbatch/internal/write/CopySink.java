package dev.eachbatch.internal.write;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.write.staging.StagingTable;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Inserts a batch by COPY FROM STDIN, which takes the server half the time of an INSERT or less.
 *
 * @param types the check of the columns' types, which only binary COPY into a user's table needs
 */
record CopySink(String sql, boolean binary, @Nullable TypeCheck types) implements BatchSink {
  private static final long MOST_BYTES = 8 << 20;
  private static final byte[] HEADER = "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0".getBytes(ISO_8859_1);
  private static final byte[] TRAILER = {-1, -1};

  /** A query with the columns that are written, and their types when the write was planned. */
  record TypeCheck(String query, List<Integer> oids) implements Serializable {}

  static CopySink intoTable(String table, RowLayout layout) {
    String names = layout.columns().stream().map(WrittenColumn::quoted).collect(joining(", "));
    TypeCheck types =
        new TypeCheck(
            CatalogSql.describe(names, "ONLY " + table, "target"),
            layout.columns().stream().map(each -> each.column().oid()).toList());
    return new CopySink(
        copy(table + " (" + names + ")", layout), layout.binary(), layout.binary() ? types : null);
  }

  static CopySink intoStaging(StagingTable staging, RowLayout layout) {
    return new CopySink(copy(staging.sql(), layout), layout.binary(), null);
  }

  private static String copy(String target, RowLayout layout) {
    return "COPY %s FROM STDIN%s".formatted(target, layout.binary() ? " (FORMAT binary)" : "");
  }

  @Override
  public long mostBytes() {
    return MOST_BYTES;
  }

  @Override
  public Outcome send(
      Transaction transaction,
      WriteSpec spec,
      Scope scope,
      List<PendingRow> rows,
      boolean searched) {
    // The bytes of one type would pass for another of that length. The query also locks the table.
    if (types != null && !transaction.types(types.query).equals(types.oids)) {
      throw PostgresException.permanent(
          Kind.CHANGED,
          "a column's type has changed since the write began. Its earlier batches stay: write the rest again, or all with operation=upsert",
          null);
    }
    List<byte[]> parts = new ArrayList<>(binary ? List.of(HEADER) : List.of());
    rows.forEach(row -> parts.add(row.bytes));
    parts.addAll(binary ? List.of(TRAILER) : List.of());
    return new Outcome(transaction.copy(sql, parts), Map.of());
  }
}
