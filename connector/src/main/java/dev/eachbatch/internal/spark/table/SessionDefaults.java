package dev.eachbatch.internal.spark.table;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.options.Endpoint;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Connections;
import dev.eachbatch.internal.spark.compat.StartupSettings;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.sql.SparkSession;
import org.slf4j.LoggerFactory;

/** The session's default options, which Spark itself adds only for {@code format("eachbatch")}. */
public final class SessionDefaults {
  private static final String PREFIX = "spark.datasource.eachbatch.";
  private static final String COMMAND = Option.PASSWORD_COMMAND.name();
  private static final Set<String> WARNED = ConcurrentHashMap.newKeySet();

  private final Map<String, String> defaults = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);

  /**
   * The defaults that must not be used: those of another role than the URL's, and a password beside
   * a passwordCommand.
   */
  private final Set<String> foreign = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);

  private SessionDefaults(SparkSession spark, Map<String, ?> given) {
    Map<String, String> settings = new HashMap<>();
    for (var all = spark.conf().getAll().iterator(); all.hasNext(); ) {
      scala.Tuple2<String, String> setting = all.next();
      settings.put(setting._1(), setting._2());
    }
    settings.keySet().stream()
        .filter(name -> name.startsWith(PREFIX))
        .forEach(name -> defaults.put(name.substring(PREFIX.length()).strip(), settings.get(name)));
    String url =
        AnyCase.matches(given.keySet(), String::strip, "url").stream()
            .map(given::get)
            .filter(Objects::nonNull)
            .map(Object::toString)
            .findFirst()
            .orElse(defaults.getOrDefault("url", ""));
    settings.forEach(
        (name, value) -> warnIfShown(name, value.equals(url) && Endpoint.showsPassword(url)));
    Optional<String> named = Endpoint.userIn(url);
    Optional<String> owner =
        Optional.ofNullable(defaults.get("user"))
            .map(String::strip)
            .or(() -> Endpoint.userIn(defaults.getOrDefault("url", "")));
    if (named.isPresent()) {
      foreign.add("user");
    }
    if (Endpoint.showsPassword(url)
        || (named.isPresent() && owner.isPresent() && !named.equals(owner))) {
      foreign.addAll(List.of("password", COMMAND));
    }
    boolean commanded =
        given.entrySet().stream()
            .anyMatch(
                option ->
                    option.getKey().strip().equalsIgnoreCase(COMMAND)
                        && !Objects.toString(option.getValue(), "").isBlank());
    if (commanded
        || (!defaults.getOrDefault(COMMAND, "").isBlank() && !given.containsKey(COMMAND))) {
      foreign.add("password");
    }
  }

  public static Options options(SparkSession spark, Map<String, ?> given) {
    return Connections.options(added(spark, given), StartupSettings::passwordCommands);
  }

  /** Returns these options with a blank for each default, so that none applies. */
  public static Map<String, String> blanked(SparkSession spark, Map<String, String> given) {
    Map<String, String> defaults = new SessionDefaults(spark, given).defaults;
    given.keySet().stream().map(String::strip).forEach(defaults::remove);
    Map<String, String> all = new HashMap<>(given);
    defaults.keySet().forEach(name -> all.put(name, ""));
    return all;
  }

  /** Returns these options with the defaults that apply to them. */
  public static Map<String, Object> added(SparkSession spark, Map<String, ?> given) {
    SessionDefaults session = new SessionDefaults(spark, given);
    given.keySet().stream().map(String::strip).forEach(session.defaults::remove);
    session.foreign.forEach(session.defaults::remove);
    Map<String, Object> all = new HashMap<>(given);
    all.putAll(session.defaults);
    return all;
  }

  /**
   * Reads options to which Spark has added the defaults already. An option that equals its default
   * is taken for the default.
   */
  public static Options merged(SparkSession spark, Map<String, String> given) {
    SessionDefaults session = new SessionDefaults(spark, given);
    Map<String, String> all = new HashMap<>(given);
    all.replaceAll(
        (name, value) ->
            session.foreign.contains(name) && Objects.equals(value, session.defaults.get(name))
                ? ""
                : value);
    return Connections.options(all, StartupSettings::passwordCommands);
  }

  private static void warnIfShown(String setting, boolean shown) {
    if (shown && WARNED.add(setting)) {
      LoggerFactory.getLogger(SessionDefaults.class)
          .warn(
              "The URL in {} has a password, which Spark's UI and event log do not hide. Give it in a setting of its own, named password.",
              setting);
    }
  }
}
