package dev.eachbatch.internal.postgres.sql;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/** Begins and ends the short transactions that everything runs in. */
public final class TransactionSql {
  /** Why a stream cannot follow a standby, and the remedy. */
  public static final String STANDBY =
      "a standby without settleTime: a standby cannot see the primary's open transactions. Set settleTime above the longest writing transaction plus the replication lag";

  /** Fails a stream's transaction on a standby, to which a URL or a pooler may lead at any time. */
  public static final String ON_PRIMARY =
      RaiseSql.when("pg_is_in_recovery()", Kind.UNAVAILABLE, "a stream cannot use " + STANDBY);

  private static final Pattern SETTING =
      Pattern.compile("(?is)(SET|RESET|SELECT\\s+(pg_catalog\\.)?set_config)\\b.*");

  /**
   * An expression that identifies one run of a server. After a crash or a failover it differs, and
   * a transaction id may have been reused.
   */
  public static final String LIFE =
      "(SELECT concat(pg_postmaster_start_time(), stats_reset) FROM pg_stat_bgwriter)";

  /** Returns what {@link #outcome} needs to know of the current transaction. */
  public static final String IDENTIFY = "SELECT pg_current_xact_id() AS id, " + LIFE + " AS life";

  /**
   * Fails a transaction on a primary that has been demoted, so that it is retried on the new one.
   */
  public static final String WRITABLE =
      RaiseSql.when(
          "pg_is_in_recovery()",
          Kind.UNAVAILABLE,
          "the server has become a standby. Give a URL that leads to the primary");

  private final List<String> prelude;
  private final Optional<String> ownPath;
  private final Optional<String> sessionInit;
  private final String end;

  /**
   * A sessionInitStatement that only changes settings runs in each transaction, which then rolls
   * back. That works through a pooler, and leaks nothing to other clients. Any other statement runs
   * once for each connection.
   */
  public TransactionSql(Options options) {
    // PgBouncer refuses currentSchema as a startup parameter, so it is set in each transaction.
    String schemas = options.endpoint().properties().get("currentSchema");
    List<String> searchPath =
        schemas == null
            ? List.of()
            : List.of("SELECT set_config('search_path', " + Quote.text(schemas) + ", true)");
    List<String> init = options.find(Option.SESSION_INIT_STATEMENT).orElse(List.of());
    boolean onlySettings =
        init.stream().allMatch(statement -> SETTING.matcher(statement).matches());
    // search_path must be set before the user's settings. If there are none, it joins our own
    // statement.
    boolean follow = onlySettings && !init.isEmpty();
    prelude = follow ? ListUtils.union(searchPath, init) : List.of();
    ownPath = Optional.ofNullable(follow ? null : schemas);
    sessionInit =
        onlySettings
            ? Optional.empty()
            : Optional.of(String.join(";\n", ListUtils.union(searchPath, init)));
    end = follow ? "ROLLBACK" : "COMMIT";
  }

  /** Returns how a transaction ended, or NULL if that cannot be known. */
  public static String outcome(String id, String life) {
    return "SELECT CASE WHEN %s = %s THEN pg_xact_status(%s) END AS status"
        .formatted(LIFE, Quote.text(life), Quote.text(id));
  }

  /** A statement that runs a query to its end, and returns none of its rows. */
  public static String silently(String query) {
    return "SELECT FROM (" + query + ") silent OFFSET " + Long.MAX_VALUE;
  }

  public Optional<String> sessionInit() {
    return sessionInit;
  }

  public List<String> begin(Settings settings, Optional<String> snapshotId) {
    List<String> begin =
        snapshotId
            .map(
                id ->
                    List.of(
                        SnapshotSql.BEGIN,
                        "SET TRANSACTION SNAPSHOT " + Quote.text(id),
                        SnapshotSql.REFUSE_UNSAFE))
            .orElse(List.of("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY"));
    return Stream.of(begin, prelude, applying(settings)).flatMap(List::stream).toList();
  }

  /**
   * Begins a transaction that writes. It will commit, so the user's settings are rewritten as
   * LOCAL. A role that is read-only by default stays so.
   */
  public List<String> beginWrite(Settings settings) {
    List<String> local =
        prelude.stream()
            .map(
                statement ->
                    statement
                        .replaceFirst(
                            "(?is)^RESET\\s+(ROLE|SESSION\\s+AUTHORIZATION|ALL)$", "SELECT")
                        .replaceFirst("(?is)^RESET\\s+(.*)", "SET $1 TO DEFAULT")
                        .replaceFirst(
                            "(?i)^SET\\s+(LOCAL\\s+|SESSION\\s+(?!AUTHORIZATION|CHARACTERISTICS))?",
                            "SET LOCAL ")
                        .replaceAll("(?i),\\s*false\\s*\\)", ", true)"))
            .toList();
    return Stream.of(List.of("BEGIN ISOLATION LEVEL READ COMMITTED"), local, applying(settings))
        .flatMap(List::stream)
        .toList();
  }

  public String end() {
    return end;
  }

  private List<String> applying(Settings settings) {
    return List.of(
        ownPath.map(path -> settings.with("search_path", path)).orElse(settings).statement());
  }
}
