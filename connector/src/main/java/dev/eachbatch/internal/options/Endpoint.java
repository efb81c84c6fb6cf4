package dev.eachbatch.internal.options;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import java.io.Serializable;
import java.net.URL;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * Where to connect, and as whom. This is not a record, because a record's toString would print the
 * password. The URL is stripped of secrets, because pgjdbc quotes it in errors and logs.
 */
public final class Endpoint implements Serializable {
  private static final long serialVersionUID = 1L;

  private static final Pattern URL =
      Pattern.compile(
          "(?<jdbc>jdbc:)?postgres(?:ql)?:(?://(?:(?<login>[^?]*)@)?(?<hosts>[^/?]*)/?)?"
              + "(?<database>[^/?]*)/?(?:\\?(?<query>.*))?",
          Pattern.CASE_INSENSITIVE);
  private static final String HOST = "(?:[\\w.-]*|\\[[\\w:.%]+])(?::\\d{1,5})?";

  /** Parameters that pgjdbc understands only as part of a URL. */
  static final List<String> ADDRESSING = List.of("host", "port", "dbname", "service");

  private final String address;
  private final String url;
  private final Map<String, String> properties;
  private final @Nullable String passwordCommand;

  Endpoint(
      String text, Map<String, String> given, Optional<String> command, Parameters parameters) {
    Errors.refuse(
        text.matches("(?is)jdbc:aws-wrapper:.*"),
        "Option url is for AWS's JDBC wrapper, and eachbatch needs pgjdbc itself. Write jdbc:postgresql://host:5432/database, and get an IAM token with passwordCommand.");
    Matcher parts = URL.matcher(text);
    String hosts = parts.matches() ? Objects.toString(parts.group("hosts"), "") : "/";
    if (!hosts.matches(HOST + "(?:," + HOST + ")*")
        || parts.group("database").matches(".*[=@].*")) {
      throw malformed();
    }
    // A plus sign means a space in a JDBC URL, but not in a libpq URL.
    boolean plusIsSpace = parts.group("jdbc") != null;
    Map<String, String> all = new TreeMap<>(given);
    if (parts.group("login") != null) {
      String[] login = parts.group("login").split(":", 2);
      all.putIfAbsent("user", decode(login[0], false));
      if (login.length == 2) {
        all.putIfAbsent("password", decode(login[1], false));
      }
    }
    StringJoiner query = new StringJoiner("&", "?", "").setEmptyValue("");
    for (String parameter : Objects.toString(parts.group("query"), "").split("&", -1)) {
      String[] pair = parameter.split("=", 2);
      String name = decode(pair[0], false).strip();
      String value = pair.length == 2 ? pair[1] : "";
      List<String> addressing = AnyCase.matches(ADDRESSING, name);
      if (!addressing.isEmpty()) {
        query.add(addressing.get(0) + "=" + value);
      } else if (!name.isEmpty()) {
        all.putAll(translate(parameters, name, decode(value, plusIsSpace)));
      }
    }
    String database = decode(parts.group("database"), plusIsSpace);
    address = (hosts.isEmpty() ? "localhost" : hosts) + "/" + database;
    url = "jdbc:postgresql://" + hosts + "/" + URLEncoder.encode(database, UTF_8) + query;
    Parameters.settle(all, parts.group("jdbc") == null);
    Errors.refuse(
        !AnyCase.matches(all.keySet(), Option.PASSWORD_COMMAND.name()).isEmpty(),
        "Option url cannot have passwordCommand. Start Spark with spark.datasource.eachbatch.passwordCommand.");
    properties = Map.copyOf(all);
    passwordCommand = all.containsKey("password") ? null : command.orElse(null);
  }

  /**
   * Translates a URL's parameter for pgjdbc. No message quotes an unknown name, which may be the
   * rest of a password that contains an ampersand.
   */
  private static Map<String, String> translate(Parameters parameters, String name, String text) {
    String value = name.toLowerCase(Locale.ROOT).endsWith("password") ? text : text.strip();
    // URLs for other drivers have spellings such as socket_timeout or ssl-mode.
    Optional<Map<String, String>> known =
        parameters
            .translate(name, value)
            .or(() -> parameters.translate(name.replaceAll("[-_]", ""), value));
    if (known.isEmpty()) {
      Optional<String> nearest =
          AnyCase.nearest(name, ListUtils.union(parameters.names(), ADDRESSING));
      Errors.refuse(
          nearest.isPresent(),
          "Option url has a parameter that does not exist. Did you mean %s?",
          nearest.orElse(""));
      LoggerFactory.getLogger(Endpoint.class)
          .warn(
              "Option url has a parameter that neither pgjdbc nor libpq knows; passing it to the driver.");
    }
    return known.orElse(Map.of(name, text));
  }

  /** The role that a URL names, before its host or as a parameter. */
  public static Optional<String> userIn(String url) {
    Matcher parts = URL.matcher(url.strip());
    if (!parts.matches()) {
      return Optional.empty();
    }
    Stream<String> asked =
        Pattern.compile("(?i)(?:^|&)\\s*user\\s*=([^&]*)")
            .matcher(Objects.toString(parts.group("query"), ""))
            .results()
            .map(found -> found.group(1));
    Stream<String> login =
        Stream.ofNullable(parts.group("login")).map(text -> text.split(":", 2)[0]);
    return Stream.concat(login, asked)
        .filter(user -> !user.isEmpty())
        .reduce((first, last) -> last)
        .map(user -> decode(user, false));
  }

  /** Whether a URL has a password before its host, where Spark's redaction does not see it. */
  public static boolean showsPassword(String url) {
    Matcher parts = URL.matcher(url.strip());
    return parts.matches() && Objects.toString(parts.group("login"), "").matches(".*:.+");
  }

  /** Returns "primary" or "standby" if target_session_attrs requires that, and else "". */
  public String requiredRole() {
    return properties.getOrDefault(Parameters.REQUIRED_ROLE, "");
  }

  /** Returns the server settings that do the job of the user's libpq keepalive parameters. */
  public Map<String, String> timers() {
    Map<String, String> timers = new TreeMap<>();
    Libpq.SERVER_SETTINGS.forEach(
        (name, setting) -> timers.put(setting, properties.getOrDefault(name, "")));
    timers.values().removeIf(String::isEmpty);
    return timers;
  }

  public String url() {
    return url;
  }

  /** The shell command that prints the password, unless a password is given. */
  public Optional<String> passwordCommand() {
    return Optional.ofNullable(passwordCommand);
  }

  /** The driver's properties, secrets included. */
  public Map<String, String> properties() {
    return properties;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Endpoint that
        && url.equals(that.url)
        && properties.equals(that.properties)
        && Objects.equals(passwordCommand, that.passwordCommand);
  }

  @Override
  public int hashCode() {
    return url.hashCode();
  }

  @Override
  public String toString() {
    return address;
  }

  private static String decode(String text, boolean plusIsSpace) {
    try {
      return URLDecoder.decode(plusIsSpace ? text : text.replace("+", "%2B"), UTF_8);
    } catch (IllegalArgumentException quotesTheSecret) {
      throw malformed();
    }
  }

  private static EachBatchException malformed() {
    return Errors.configuration(
        "Option url is not a PostgreSQL URL. Write jdbc:postgresql://host:5432/database or"
            + " postgresql://user:password@host:5432/database, with special characters"
            + " percent-encoded.");
  }
}
