package dev.eachbatch.internal.options;

import dev.eachbatch.internal.common.Errors;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeSet;

/**
 * A libpq connection parameter that pgjdbc has under another name, or lacks. Untranslated, pgjdbc
 * would ignore it, and might connect with less protection than the user asked for.
 *
 * @param property pgjdbc's name for the parameter, or "" if it has none
 * @param met a pattern of the values that pgjdbc satisfies by default
 * @param values maps libpq's values to pgjdbc's, if they differ
 */
record Libpq(String name, String property, String met, Map<String, String> values, String remedy) {
  private static final String NONE = "(?!)";
  private static final String TLS =
      "Remove it, and set the Java property jdk.tls.client.protocols on the driver and the executors";

  static final List<Libpq> ALL =
      List.of(
          renamed("application_name", "ApplicationName", NONE),
          renamed("connect_timeout", "connectTimeout", NONE),
          renamed("channel_binding", "channelBinding", "disable|prefer"),
          renamed("gssencmode", "gssEncMode", NONE),
          renamed("krbsrvname", "kerberosServerName", NONE),
          renamed("require_auth", "requireAuth", NONE),
          renamed("sslnegotiation", "sslNegotiation", "postgres"),
          mapped("keepalives", "tcpKeepAlive", Map.of("0", "false", "1", "true")),
          mapped("requiressl", "sslmode", Map.of("0", "prefer", "1", "require")),
          mapped(
              "load_balance_hosts",
              "loadBalanceHosts",
              Map.of("disable", "false", "random", "true")),
          mapped(
              "target_session_attrs",
              "targetServerType",
              Map.of(
                  "any",
                  "any",
                  "read-write",
                  "primary",
                  "primary",
                  "preferPrimary",
                  "read-only",
                  "secondary",
                  "standby",
                  "secondary",
                  "prefer-standby",
                  "preferSecondary")),
          // The fallback applies only to a client with no name, and we always send one.
          lacking("fallback_application_name", ".*"),
          // PostgreSQL 14 and later never compress TLS.
          lacking("sslcompression", ".*"),
          lacking("client_encoding", "utf-?8|unicode|auto"),
          lacking("gssdelegation", "0"),
          lacking("sslcertmode", "allow"),
          lacking("sslsni", "1"),
          lacking("min_protocol_version", "3\\.0"),
          lacking("max_protocol_version", "3\\.\\d+|latest"),
          new Libpq("ssl_min_protocol_version", "", "TLSv1(\\.[12])?", Map.of(), TLS),
          new Libpq("ssl_max_protocol_version", "", "TLSv1\\.3", Map.of(), TLS),
          new Libpq("hostaddr", "", NONE, Map.of(), "Give the address as the URL's host"),
          new Libpq("passfile", "", NONE, Map.of(), "Set PGPASSFILE, or give the option password"),
          lacking("requirepeer", NONE),
          lacking("sslcrl", NONE),
          lacking("sslcrldir", NONE),
          lacking("sslkeylogfile", NONE),
          lacking("scram_client_key", NONE),
          lacking("scram_server_key", NONE),
          lacking("oauth_issuer", NONE),
          lacking("oauth_client_id", NONE),
          lacking("oauth_client_secret", NONE),
          lacking("oauth_scope", NONE));

  /** pgjdbc has no keepalive timers, so these libpq parameters become settings of the server. */
  static final Map<String, String> SERVER_SETTINGS =
      Map.of(
          "keepalives_idle",
          "tcp_keepalives_idle",
          "keepalives_interval",
          "tcp_keepalives_interval",
          "keepalives_count",
          "tcp_keepalives_count",
          "tcp_user_timeout",
          "tcp_user_timeout");

  private static Libpq renamed(String name, String property, String met) {
    return new Libpq(name, property, met, Map.of(), "Use a newer pgjdbc, or remove it");
  }

  private static Libpq mapped(String name, String property, Map<String, String> values) {
    return new Libpq(name, property, NONE, values, "");
  }

  private static Libpq lacking(String name, String met) {
    return new Libpq(name, "", met, Map.of(), "Remove it");
  }

  /**
   * Returns the value for pgjdbc's property, or empty if none is needed. Errors never quote the
   * value, which may be a secret.
   */
  Optional<String> translate(String value, Collection<String> driverProperties) {
    if (!driverProperties.contains(property)) {
      Errors.refuse(
          !value.matches("(?i)" + met),
          "The connection parameter %s cannot be honoured with this pgjdbc. %s.",
          name,
          remedy);
      return Optional.empty();
    } else if (values.isEmpty()) {
      return Optional.of(value);
    }
    String translated = values.get(value.toLowerCase(Locale.ROOT));
    Errors.refuse(
        translated == null,
        "The connection parameter %s takes one of %s.",
        name,
        new TreeSet<>(values.keySet()));
    return Optional.ofNullable(translated);
  }
}
