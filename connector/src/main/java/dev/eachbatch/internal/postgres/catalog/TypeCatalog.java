package dev.eachbatch.internal.postgres.catalog;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Ordering;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Looks up types, and the columns that a statement returns. */
public final class TypeCatalog {
  private final Session session;
  private final Map<Long, TextRow> rows = new HashMap<>();

  public TypeCatalog(Session session) {
    this.session = session;
  }

  /** Runs a statement that returns no rows, and describes its columns, all as nullable. */
  public List<Column> describe(String sql) {
    return describe(session.results(session.basic(), List.of(sql)).get(0));
  }

  List<Column> describe(QueryResult result) {
    List<QueryResult.Field> fields = result.fields();
    load(fields.stream().map(field -> Integer.toUnsignedLong(field.oid())).toList());
    Set<String> names = new HashSet<>();
    List<Column> columns = new ArrayList<>();
    for (QueryResult.Field field : fields) {
      if (!names.add(field.name())) {
        throw PostgresException.permanent(
            Kind.CONFIGURATION,
            "two columns are named \"%s\". Rename one with AS".formatted(field.name()),
            null);
      }
      PgType type = type(Integer.toUnsignedLong(field.oid()));
      columns.add(
          new Column(
              field.name(),
              Quote.column(field.name(), type),
              type,
              field.oid(),
              typmod(field, type)));
    }
    return columns;
  }

  void load(Collection<Long> oids) {
    List<Long> missing = oids.stream().distinct().filter(oid -> !rows.containsKey(oid)).toList();
    if (!missing.isEmpty()) {
      add(session.rows(CatalogSql.types(missing)));
    }
  }

  void add(List<TextRow> types) {
    types.forEach(row -> rows.put(row.number("oid"), row));
  }

  /** Returns a type that {@link #load} or {@link #add} has fetched. */
  PgType type(long oid) {
    TextRow row = requireNonNull(rows.get(oid));
    int typmod = -1;
    while (row.text("typtype").equals("d")) {
      typmod = Math.max(typmod, (int) row.number("typtypmod"));
      row = requireNonNull(rows.get(row.number("typbasetype")));
    }
    PgType element = row.flag("is_array") ? type(row.number("typelem")) : null;
    List<PgType.Attribute> attributes =
        row.list("attributes").stream()
            .map(text -> text.split(" ", 3))
            .map(
                parts ->
                    new PgType.Attribute(
                        parts[2], type(Long.parseLong(parts[0])), Integer.parseInt(parts[1])))
            .toList();
    return new PgType(
        row.text("sql"),
        row.text("typname"),
        kind(row),
        typmod,
        element,
        row.list("labels"),
        attributes);
  }

  /** Whether a loaded type is a pseudo-type, such as anyenum. */
  boolean pseudo(long oid) {
    return requireNonNull(rows.get(oid)).text("typtype").equals("p");
  }

  /** Returns a type's default btree operators, or the plain ones if it has none of its own. */
  public List<String> operators(PgType type) {
    return session.rows(CatalogSql.operators(type)).stream()
        .map(row -> row.list("operators"))
        .findFirst()
        .orElse(Ordering.PLAIN_OPERATORS);
  }

  private static PgType.Kind kind(TextRow row) {
    if (row.flag("is_array")) {
      return PgType.Kind.ARRAY;
    }
    return switch (row.text("typtype")) {
      case "e" -> PgType.Kind.ENUM;
      case "c" -> PgType.Kind.COMPOSITE;
      default -> row.flag("built_in") ? PgType.Kind.BUILT_IN : PgType.Kind.OTHER;
    };
  }

  /** The modifier that decides a Spark type, rebuilt from the driver's precision and scale. */
  private static int typmod(QueryResult.Field field, PgType type) {
    PgType scalar = type.element() == null ? type : type.element();
    if (scalar.typmod() >= 0) {
      return scalar.typmod();
    } else if (scalar.is("numeric") && field.precision() > 0) {
      return ((field.precision() << 16) | (field.scale() & 0x7ff)) + 4;
    }
    return scalar.is("bit") ? field.precision() : -1;
  }
}
