package dev.eachbatch.internal.postgres.sql;

import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.LookupKey;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Range;
import java.util.ArrayList;
import java.util.List;
import org.apache.commons.collections4.ListUtils;

/** Fetches the rows of given values through an index. */
public record ValuesSql(Source source) {
  /** Counts the rows that have the values, up to {@code most}, before any filter. */
  public String count(Range.Values values, long most) {
    return "SELECT count(*) AS rows FROM (%s LIMIT %d) found"
        .formatted(found(values, "1", source.walkOnly()), most);
  }

  /**
   * Selects the rows that have the values. OFFSET 0 keeps the planner from picking another index
   * for the ORDER BY.
   */
  String rows(Range.Values values) {
    List<KeyColumn> order = values.lookupKey().order();
    String columns = source.scanned();
    List<String> filters =
        ListUtils.union(
            source.batchOnly(), source.indexed().isEmpty() ? List.of() : source.opaque().indexed());
    return "SELECT * FROM (%s OFFSET 0) %s"
            .formatted(found(values, columns, filters), source.alias())
        + (order.isEmpty() ? "" : KeySql.orderBy(order));
  }

  private String found(Range.Values values, String outputs, List<String> filters) {
    List<LookupKey.KeyField> parts = values.lookupKey().parts();
    List<String> conditions = new ArrayList<>(filters);
    LookupKey.KeyField first = parts.get(0);
    if (values.lookupKey().isPlainList()) {
      String any = "ANY (%s::%s[])".formatted(array(values, 0), first.column().type().sql());
      conditions.add(KeySql.compare(first.column(), Op.EQ, any));
      return "SELECT " + outputs + source.from(conditions);
    }
    List<String> keys = new ArrayList<>();
    for (LookupKey.KeyField part : parts) {
      String name = "eachbatch_k" + keys.size();
      conditions.addAll(equal(part, name));
      keys.add("unnest(%s::text[]) AS %s".formatted(array(values, keys.size()), name));
    }
    return "SELECT found.* FROM (SELECT %s) eachbatch_keys, LATERAL (SELECT %s%s%s OFFSET 0) found"
        .formatted(String.join(", ", keys), outputs, source.from(), source.where(conditions));
  }

  private static List<String> equal(LookupKey.KeyField part, String text) {
    KeyColumn column = part.column();
    // A cast would fail for a label that the enum does not have.
    String value =
        column.type().kind() == PgType.Kind.ENUM
            ? "(SELECT label FROM unnest(enum_range(NULL::%s)) label WHERE label::text = %s)"
                .formatted(column.type().sql(), text)
            : text + "::" + column.type().sql();
    if (part.roundedTo() != LookupKey.EXACT) {
      return List.of(
          KeySql.compare(column, Op.GT, value + " - 1e-" + part.roundedTo()),
          KeySql.compare(column, Op.LT, value + " + 1e-" + part.roundedTo()),
          "round(%s, %d) = %s".formatted(column.sql(), part.roundedTo(), value));
    }
    String equal = KeySql.compare(column, Op.EQ, value);
    return part.spelling().isEmpty()
        ? List.of(equal)
        : List.of(equal, Conditions.opaque(List.of(part.spelling() + " = " + text)));
  }

  private static String array(Range.Values values, int column) {
    return Quote.text(Quote.columns(values.keys(), column + 1).get(column));
  }
}
