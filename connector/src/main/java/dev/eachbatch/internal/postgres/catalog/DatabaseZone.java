package dev.eachbatch.internal.postgres.catalog;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.ZoneSql;
import java.util.Collections;
import java.util.Map;
import java.util.Optional;
import java.util.TimeZone;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.commons.collections4.map.LRUMap;

/** Finds the time zone in which a user's SQL runs: the one that psql gets with the same login. */
final class DatabaseZone {
  private static final Pattern SET =
      Pattern.compile(
          "(?i)(\\bSET\\s+((SESSION|LOCAL)\\s+)?\"?|set_config\\s*\\(\\s*')time\\s*zone\\b");
  private static final Pattern IN_OPTIONS = Pattern.compile("(?i).*(?:-c\\s*|--)timezone=(\\S+)");

  /**
   * The configured zones, by server and time of its last reload, so that its files are parsed only
   * once.
   */
  private static final Map<String, String> CONFIGURED =
      Collections.synchronizedMap(new LRUMap<>(16));

  private DatabaseZone() {}

  /**
   * Returns the zone, or empty if the server does not tell this role. The row is that of {@link
   * CatalogSql#SERVER}.
   */
  static Optional<String> of(Session session, TextRow row) {
    return chosen(session.options(), row.text("session_zone"))
        .or(() -> row.find("role_zone"))
        .or(
            () ->
                row.flag("reads_settings")
                    ? Optional.of(configured(session, row))
                    : Optional.empty());
  }

  /** The zone that the user has set, in sessionInitStatement or in the URL's options. */
  private static Optional<String> chosen(Options options, String sessionZone) {
    String own = TimeZone.getDefault().getID();
    // pgjdbc flips the sign of a zone such as GMT+1, so such a zone always seems to differ.
    boolean moved = !sessionZone.equalsIgnoreCase(own) && !own.startsWith("GMT");
    if (options
        .text(Option.SESSION_INIT_STATEMENT)
        .filter(sql -> moved || SET.matcher(sql).find())
        .isPresent()) {
      return Optional.of(sessionZone);
    }
    Matcher given = IN_OPTIONS.matcher(options.endpoint().properties().getOrDefault("options", ""));
    return given.find() ? Optional.of(given.group(1)) : Optional.empty();
  }

  private static String configured(Session session, TextRow row) {
    String key = session.options().endpoint() + row.text("configured_at") + row.text("reads_files");
    String known = CONFIGURED.get(key);
    if (known == null) {
      known = session.rows(ZoneSql.configured(row.flag("reads_files"))).get(0).text(0);
      CONFIGURED.put(key, known);
    }
    return known;
  }
}
