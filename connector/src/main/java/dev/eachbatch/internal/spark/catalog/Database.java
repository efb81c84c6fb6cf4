package dev.eachbatch.internal.spark.catalog;

import dev.eachbatch.internal.catalog.Listing;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.Sessions;
import dev.eachbatch.internal.spark.table.EachBatchTable;
import dev.eachbatch.internal.spark.table.SessionDefaults;
import java.util.Comparator;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Function;
import org.apache.spark.sql.SparkSession;

/** A catalog's name and options. Not a record, whose toString would print the password. */
public final class Database {
  private final String name;
  private final Map<String, String> options;

  public Database(String name, Map<String, String> options) {
    this.name = name;
    this.options = Map.copyOf(options);
  }

  public String name() {
    return name;
  }

  public <T> T browse(Function<Listing, T> request) {
    return connected(options, session -> request.apply(new Listing(session)));
  }

  public Optional<EachBatchTable> table(String schema, String table) {
    SparkSession spark = SparkSession.active();
    return browse(
        listing ->
            listing
                .table(schema, table)
                .map(
                    sql ->
                        new EachBatchTable(
                            spark,
                            SessionDefaults.options(spark, with(Map.of("dbtable", sql))),
                            Optional.of(listing.comments(sql)))));
  }

  /** The options, with these in place of any of the same name. */
  public Map<String, String> with(Map<String, String> more) {
    Map<String, String> all =
        new TreeMap<>(Comparator.comparing(String::strip, String.CASE_INSENSITIVE_ORDER));
    all.putAll(options);
    all.putAll(more);
    return all;
  }

  public static <T> T connected(Map<String, String> given, Function<Session, T> work) {
    try (Session session =
        Sessions.of(SessionDefaults.options(SparkSession.active(), given))
            .open("catalog")
            .firstContact()) {
      return work.apply(session);
    }
  }
}
