package dev.eachbatch.internal.backfill.ledger;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Finds backfills in the ledgers of a database. */
public final class Ledgers {
  private static final int LONGEST_NAME = 63 - LedgerLayout.LedgerTable.PARTITIONS.suffix.length();

  private Ledgers() {}

  /**
   * Returns a backfill's ledger. By default that is in the table's schema, since search_path may
   * differ among runners.
   */
  public static Ledger of(Session session, String table, String name) {
    List<String> path = path(session.options());
    String schema = path.size() == 2 ? Quote.name(path.get(0)) : SqlText.split(table, ".").get(0);
    return new Ledger(session, new LedgerSql(schema, path.get(path.size() - 1), name));
  }

  /** Returns each backfill, with its name, of each ledger that the role may read. */
  public static List<Map.Entry<String, LedgerEntry>> all(Session session) {
    List<Map.Entry<String, LedgerEntry>> all = new ArrayList<>();
    for (Ledger ledger : everywhere(session, "")) {
      for (String name : ledger.names()) {
        new Ledger(session, new LedgerSql(ledger.sql().schema(), ledger.sql().table(), name))
            .read()
            .ifPresent(entry -> all.add(Map.entry(name, entry)));
      }
    }
    return all;
  }

  /** Returns the ledger that has a backfill of this name, in whichever schema. */
  public static Optional<Ledger> find(Session session, String name) {
    List<Ledger> found =
        everywhere(session, name).stream().filter(ledger -> ledger.names().contains(name)).toList();
    Errors.refuse(
        found.size() > 1,
        "There is a backfill \"%s\" for each of %s. Give its table (table_name in SQL), or ledgerTable with a schema.",
        name,
        found.size() > 1
            ? found.stream().map(ledger -> ledger.require().table()).collect(joining(" and "))
            : "");
    return found.stream().findFirst();
  }

  /** The error for a name that no ledger has. */
  public static EachBatchException unknown(Session session, String name) {
    List<String> names =
        everywhere(session, name).stream().flatMap(ledger -> ledger.names().stream()).toList();
    String otherwise =
        AnyCase.leastUnlike(name, names).map(" The nearest is \"%s\"."::formatted).orElse("")
            + " Check the name, and the option ledgerTable.";
    return Errors.configuration(
        "No ledger has a backfill \"%s\".%s", name, suggestion(name, names).orElse(otherwise));
  }

  static Optional<String> suggestion(String name, List<String> names) {
    return AnyCase.nearest(name, names).map(" Did you mean \"%s\"?"::formatted);
  }

  private static List<Ledger> everywhere(Session session, String name) {
    List<String> path = path(session.options());
    String table = path.get(path.size() - 1);
    List<String> schemas =
        path.size() == 2
            ? List.of(Quote.name(path.get(0)))
            : session.rows(LedgerLayout.schemas(table)).stream().map(row -> row.text(0)).toList();
    return schemas.stream()
        .map(schema -> new Ledger(session, new LedgerSql(schema, table, name)))
        .toList();
  }

  private static List<String> path(Options options) {
    List<String> path = options.get(Option.LEDGER_TABLE);
    if (path.size() > 2 || path.get(path.size() - 1).getBytes(UTF_8).length > LONGEST_NAME) {
      throw Errors.configuration(
          "Option ledgerTable is \"%s\": give table or schema.table, with a table name of at most %d bytes.",
          String.join(".", path), LONGEST_NAME);
    }
    return path;
  }
}
