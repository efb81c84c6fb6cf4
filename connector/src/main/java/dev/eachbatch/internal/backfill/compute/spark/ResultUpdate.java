package dev.eachbatch.internal.backfill.compute.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.connection.BinaryArray;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.types.encode.CopyRow;
import dev.eachbatch.internal.spark.compat.Rows;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.jspecify.annotations.Nullable;

/** The rows that one statement sets: how each is found, and its result. */
final class ResultUpdate {
  /** One statement sends results of about this many bytes. */
  private static final long MOST_BYTES = 4 << 20;

  private final List<ComputedColumns.Result> types;
  private final int identity;
  private final List<byte[]> rows = new ArrayList<>();
  private final CopyRow row = new CopyRow();
  private final List<BinaryArray.Element> finders;
  private long bytes;

  /**
   * The results have these columns, of which the first {@code identity} are not sent.
   *
   * @param finders the types of the fields by which each row is found
   */
  ResultUpdate(
      List<ComputedColumns.Result> types, int identity, List<BinaryArray.Element> finders) {
    this.finders = finders;
    this.types = types;
    this.identity = identity;
  }

  /** Whether a row's result can go into this statement too. */
  boolean takes(ComputedRow computed) {
    return bytes < MOST_BYTES && computed.result != null && computed.columns.equals(types);
  }

  /** Adds a row that is found by these texts: those of its key, or of its ctid. */
  void add(List<@Nullable String> texts, ComputedRow computed) {
    start();
    texts.forEach(row::addText);
    finish(computed);
  }

  /** Adds a row that is found by the ctid that it was read with. */
  void addAsRead(ComputedRow computed) {
    start();
    row.add(computed.ctid);
    finish(computed);
  }

  private void start() {
    row.start(finders.size() + types.size() - identity);
  }

  private void finish(ComputedRow computed) {
    InternalRow result = requireNonNull(computed.result);
    for (int i = identity; i < types.size(); i++) {
      ComputedColumns.Result column = types.get(i);
      try {
        column.encoder().add(result, i, row);
      } catch (IllegalArgumentException value) {
        throw PostgresException.badValue(
            "compute has given column \"%s\" %s"
                .formatted(column.column().name(), value.getMessage()));
      }
    }
    rows.add(row.finish());
    bytes += Rows.size(result);
  }

  /** Returns the type that each column of {@code into} is sent as. */
  List<PgType> sent() {
    return types.stream().skip(identity).map(ComputedColumns.Result::sent).toList();
  }

  List<BinaryArray> arrays() {
    List<BinaryArray.Element> elements = new ArrayList<>(finders);
    types.stream()
        .skip(identity)
        .forEach(
            type -> elements.add(BinaryArray.Element.of(type.sent(), type.encoder().isBinary())));
    return BinaryArray.columns(rows, elements);
  }
}
