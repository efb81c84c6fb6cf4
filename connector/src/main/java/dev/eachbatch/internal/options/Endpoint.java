package dev.eachbatch.internal.options;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import java.io.Serializable;
import java.net.URL;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Where to connect, and as whom. Not a record, whose toString would print the password; and the URL
 * holds no secret, because pgjdbc quotes it in errors and logs.
 */
public final class Endpoint implements Serializable {
  private static final long serialVersionUID = 1L;

  private static final Pattern URL =
      Pattern.compile(
          "(?<jdbc>jdbc:)?postgres(?:ql)?:(?://(?:(?<login>[^?]*)@)?(?<hosts>[^/?]*)/?)?"
              + "(?<database>[^/?]*)(?:\\?(?<query>.*))?",
          Pattern.CASE_INSENSITIVE);
  private static final String HOST = "(?:[\\w.-]*|\\[[\\w:.%]+])(?::\\d{1,5})?";

  /** libpq's names for what pgjdbc names differently. */
  private static final Map<String, String> LIBPQ =
      Map.of(
          "application_name", "ApplicationName",
          "connect_timeout", "connectTimeout",
          "channel_binding", "channelBinding");

  /** Parameters that pgjdbc understands only as part of a URL. */
  private static final Set<String> ADDRESSING = Set.of("host", "port", "dbname", "service");

  private final String address;
  private final String url;
  private final Map<String, String> properties;

  Endpoint(String text, Map<String, String> given) {
    Matcher parts = URL.matcher(text);
    String hosts = parts.matches() ? Objects.toString(parts.group("hosts"), "") : "/";
    if (!hosts.matches(HOST + "(?:," + HOST + ")*")
        || parts.group("database").matches(".*[=@].*")) {
      throw malformed();
    }
    // A plus is a space to pgjdbc, and a plus to libpq.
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
      if (ADDRESSING.contains(pair[0])) {
        query.add(parameter);
      } else if (!pair[0].isEmpty()) {
        all.put(
            LIBPQ.getOrDefault(pair[0], pair[0]),
            pair.length == 2 ? decode(pair[1], plusIsSpace) : "");
      }
    }
    String database = decode(parts.group("database"), plusIsSpace);
    address = (hosts.isEmpty() ? "localhost" : hosts) + "/" + database;
    url = "jdbc:postgresql://" + hosts + "/" + URLEncoder.encode(database, UTF_8) + query;
    properties = Map.copyOf(all);
  }

  public String url() {
    return url;
  }

  /** The driver's properties, secrets included. */
  public Map<String, String> properties() {
    return properties;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Endpoint that
        && url.equals(that.url)
        && properties.equals(that.properties);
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
