package dev.eachbatch.internal.postgres.connection;

import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.postgresql.jdbc.PgResultSet;

/** What a statement returned, as PostgreSQL's own text. */
public record QueryResult(List<Field> fields, List<TextRow> rows) {

  /** A result column. PostgreSQL reports a domain as its base type. */
  public record Field(String name, int oid, int precision, int scale) {}

  static QueryResult of(ResultSet result) throws SQLException {
    ResultSetMetaData meta = result.getMetaData();
    List<Field> fields = new ArrayList<>();
    for (int i = 1; i <= meta.getColumnCount(); i++) {
      int oid = result.unwrap(PgResultSet.class).getColumnOID(i);
      fields.add(new Field(meta.getColumnLabel(i), oid, meta.getPrecision(i), meta.getScale(i)));
    }
    List<String> names = fields.stream().map(Field::name).toList();
    List<TextRow> rows = new ArrayList<>();
    while (result.next()) {
      List<@Nullable String> values = new ArrayList<>();
      for (int i = 1; i <= names.size(); i++) {
        values.add(result.getString(i));
      }
      rows.add(new TextRow(names, values));
    }
    return new QueryResult(fields, rows);
  }

  /**
   * Returns the last results of a round trip, without those of the statements that set up its
   * transaction.
   */
  public static List<QueryResult> last(int count, List<QueryResult> results) {
    return results.subList(results.size() - count, results.size());
  }

  public static QueryResult last(List<QueryResult> results) {
    return results.get(results.size() - 1);
  }

  public List<Integer> oids() {
    return fields.stream().map(Field::oid).toList();
  }
}
