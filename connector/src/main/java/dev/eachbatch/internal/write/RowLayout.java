package dev.eachbatch.internal.write;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.postgres.connection.BinaryArray;
import java.util.List;

/**
 * The columns of the rows that a write sends.
 *
 * @param keyColumns how many of the first columns are the key
 * @param binary whether every column has an encoder for binary COPY
 * @param elements how each column is sent in an array
 */
public record RowLayout(
    List<WrittenColumn> columns,
    int keyColumns,
    boolean binary,
    List<BinaryArray.Element> elements) {
  List<String> names() {
    return columns.stream().map(WrittenColumn::name).toList();
  }

  List<Column> key() {
    return columns.stream().limit(keyColumns).map(WrittenColumn::column).toList();
  }

  /** Returns the names of the columns after the key, which an update assigns. */
  List<String> assigned() {
    return names().subList(keyColumns, columns.size());
  }
}
