package dev.eachbatch.internal.options;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import java.io.Serializable;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A set of options whose names and values have been checked. toString shows no value. */
public final class Options implements Serializable {
  private static final long serialVersionUID = 1L;
  private static final Logger LOG = LoggerFactory.getLogger(Options.class);

  /** The options of Spark's JDBC source that are accepted and have no effect. */
  static final List<String> IGNORED =
      List.of(
          "lowerBound",
          "upperBound",
          "fetchsize",
          "driver",
          "batchsize",
          "isolationLevel",
          "pushDownOffset",
          "pushDownTableSample",
          "pushDownJoin",
          "hint",
          "connectionProvider",
          "keytab",
          "principal",
          "refreshKrb5Config",
          "preferTimestampNanos");

  /** What Spark adds to the options of a table made by CREATE TABLE .. USING. */
  private static final Pattern FROM_SPARK =
      Pattern.compile("paths?|owner|provider|location|comment|external|option\\..*");

  /**
   * Words that mark another source's option for a partial overwrite, such as Delta's replaceWhere
   * and Iceberg's overwrite-mode.
   */
  private static final Pattern NARROWING =
      Pattern.compile(
          "(?i)replace|overwrite|partition|where|filter|predicate|condition|dynamic|branch|(pre|post).?(action|sql|quer)|(write|save).?(mode|operation)");

  private final Map<String, String> values = new HashMap<>();
  private final Map<String, String> asGiven = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
  private final Set<String> off = new HashSet<>();
  private final Set<String> unknown = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);
  private final Map<String, String> tableProperties = new TreeMap<>();
  private final List<String> parameterNames;
  private final Endpoint endpoint;

  /**
   * Checks every name and value.
   *
   * @param driverProperties the names that pgjdbc knows. Unknown names are passed to pgjdbc too,
   *     since socket factories and authentication plugins have their own.
   */
  public Options(Map<String, ?> given, Collection<String> driverProperties) {
    List<String> own = Option.all().stream().map(Option::name).toList();
    Parameters parameters = new Parameters(driverProperties);
    parameterNames = ListUtils.union(parameters.names(), Endpoint.ADDRESSING);
    Map<String, String> driver = new HashMap<>();
    Set<String> ignored = new TreeSet<>();
    for (Map.Entry<String, ?> entry : given.entrySet()) {
      String name = entry.getKey().strip();
      asGiven.put(name, Objects.toString(entry.getValue(), "").strip());
      if (entry.getValue() == null || FROM_SPARK.matcher(name).matches()) {
        continue;
      }
      String raw = entry.getValue().toString();
      String value = name.toLowerCase(Locale.ROOT).endsWith("password") ? raw : raw.strip();
      Optional<String> option = spelling(name, own);
      Optional<Map<String, String>> properties =
          option.isPresent() ? Optional.empty() : parameters.translate(name, value);
      if (isTableProperty(name)) {
        put(tableProperties, name.substring(name.indexOf('.') + 1).strip(), value);
      } else if (option.isPresent()) {
        put(values, option.get(), value);
      } else if (properties.isPresent()) {
        properties.get().forEach((property, text) -> put(driver, property, text));
      } else if (spelling(name, ListUtils.union(IGNORED, Endpoint.ADDRESSING)).isPresent()) {
        ignored.add(name);
      } else {
        refusePredicates(name);
        refuseNearMiss(
            name, Stream.of(own, IGNORED, parameters.names()).flatMap(List::stream).toList());
        unknown.add(name);
        put(driver, name, value);
      }
    }
    Option.all().forEach(this::find);
    find(Option.USER).ifPresent(user -> driver.put("user", user));
    find(Option.PASSWORD).ifPresent(password -> driver.put("password", password));
    for (String name : Endpoint.ADDRESSING) {
      Errors.refuse(
          !asGiven.getOrDefault(name, "").isEmpty()
              && !List.of(get(Option.URL).split("[/:@?&=]", -1)).contains(asGiven.get(name)),
          "Option %s has no effect. Put it in the URL.",
          name);
    }
    endpoint = new Endpoint(get(Option.URL), driver, find(Option.PASSWORD_COMMAND), parameters);
    refuseContradictions();
    if (!AnyCase.matches(ignored, "batchsize").isEmpty() && !has(Option.BATCH_ROWS)) {
      LOG.warn("Option batchSize has no effect. For the rows in a batch, set batchRows.");
    }
    if (!ignored.isEmpty()) {
      LOG.info("Ignoring {}: eachbatch finds its own boundaries and streams its rows.", ignored);
    }
    if (!unknown.isEmpty()) {
      LOG.warn("{}: not options of eachbatch or pgjdbc; passing them to the driver.", unknown);
    }
  }

  private Options(Options others) {
    values.putAll(others.values);
    off.addAll(others.off);
    tableProperties.putAll(others.tableProperties);
    unknown.addAll(others.unknown);
    asGiven.putAll(others.asGiven);
    parameterNames = others.parameterNames;
    endpoint = others.endpoint;
  }

  /** Returns a copy with another value for one option, which must not be a connection option. */
  public Options with(Option<?> option, String value) {
    option.parse(value);
    Options changed = new Options(this);
    changed.values.put(option.name(), value);
    changed.refuseContradictions();
    return changed;
  }

  /**
   * Returns a copy with the options of one query applied. Spark passes the table's own options
   * along with those.
   */
  public Options overridden(Map<String, String> given) {
    Options changed = new Options(this);
    given.forEach((name, value) -> changed.override(name.strip(), value.strip()));
    Option.all().forEach(changed::find);
    changed.refuseContradictions();
    return changed.values.equals(values) && changed.narrowing().equals(narrowing())
        ? this
        : changed;
  }

  private void override(String name, String value) {
    // When the URL has a login, the session's default user and password are blanked. Spark passes
    // them again with each query, and they must stay overruled.
    boolean overruled = name.matches("(?i)user|password(Command)?") && "".equals(asGiven.get(name));
    if (value.isEmpty() || value.equals(asGiven.get(name)) || overruled) {
      return;
    }
    Optional<String> option = spelling(name, Option.all().stream().map(Option::name).toList());
    if (option.isPresent()
        ? !QueryOptions.NAMES.contains(option.get())
        : spelling(name, parameterNames).isPresent()) {
      throw QueryOptions.refusal(name, "A query's options");
    } else if (option.isPresent()) {
      values.put(option.get(), QueryOptions.unambiguous(name, value));
    } else if (!asGiven.containsKey(name)) {
      refusePredicates(name);
      refuseNearMiss(name, QueryOptions.NAMES);
      unknown.add(name);
      asGiven.put(name, value);
    }
  }

  /**
   * Returns the unknown options by which another source would overwrite or delete only some rows.
   */
  public Map<String, String> narrowing() {
    Map<String, String> found = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
    unknown.stream()
        .filter(name -> NARROWING.matcher(name).find())
        .forEach(name -> found.put(name, asGiven.getOrDefault(name, "")));
    found.values().removeIf(String::isEmpty);
    return found;
  }

  /** Whether an option is {@code tableProperties.<name>}. */
  static boolean isTableProperty(String name) {
    return name.strip().matches("(?is)table_?properties\\s*\\..+");
  }

  /** Returns the properties for each table that a sync creates. */
  public Map<String, String> tableProperties() {
    return Map.copyOf(tableProperties);
  }

  /** Returns the options that may decide what is read: not those of the login, or limits. */
  public Map<String, String> shaping() {
    Set<OptionGroup> idle =
        Set.of(OptionGroup.CONNECTING, OptionGroup.LIMITS, OptionGroup.DATABASE);
    Map<String, String> others = new TreeMap<>(values);
    Option.all().stream()
        .filter(option -> idle.contains(option.group()))
        .forEach(option -> others.remove(option.name()));
    return others;
  }

  /** The most tasks that change rows at once. */
  public long writers() {
    return find(Option.NUM_PARTITIONS).orElse(4L);
  }

  public Endpoint endpoint() {
    return endpoint;
  }

  /** Whether the user set the option. */
  public boolean has(Option<?> option) {
    return values.containsKey(option.name());
  }

  /** The value that the user set, if any. */
  public <T> Optional<T> find(Option<T> option) {
    return Optional.ofNullable(values.get(option.name())).map(option::parse);
  }

  /** Returns the text that the user gave for the option, if any. */
  public Optional<String> text(Option<?> option) {
    return Optional.ofNullable(values.get(option.name()));
  }

  /** Returns a copy without one option, which must not be a connection option. */
  public Options without(Option<?> option) {
    Options changed = new Options(this);
    changed.values.remove(option.name());
    return changed;
  }

  /** Returns a copy without the option, in which {@code gentle} does not set it either. */
  Options off(Option<?> option) {
    Options changed = without(option);
    changed.off.add(option.name());
    return changed;
  }

  /** Whether {@code gentle} is on and may choose the option's value. */
  public boolean leftToGentle(Option<?> option) {
    return get(Option.GENTLE) && !has(option) && !off.contains(option.name());
  }

  /** The value that the user set, or else the default. */
  public <T> T get(Option<T> option) {
    return find(option)
        .or(() -> option.fallback().map(option::parse))
        .orElseThrow(() -> Errors.configuration("Option %s is required.", option.name()));
  }

  /** The timeout that the user set as statementTimeout or as JDBC's queryTimeout. */
  public Optional<Duration> givenTimeout() {
    return find(Option.STATEMENT_TIMEOUT).or(() -> find(Option.QUERY_TIMEOUT));
  }

  public boolean asksForSnapshot() {
    return get(Option.SNAPSHOT) || has(Option.SNAPSHOT_ID);
  }

  private void refuseContradictions() {
    Errors.refuse(has(Option.DBTABLE) && has(Option.QUERY), "Give dbtable or query, not both.");
    boolean pages = get(Option.STRATEGY).equals("pages");
    Errors.refuse(pages && has(Option.KEY), "strategy=pages walks no key. Remove key or strategy.");
    Errors.refuse(
        pages && get(Option.DISTINCT_KEYS),
        "distinctKeys skips through an index, which strategy=pages has not. Remove one of them.");
    Errors.refuse(
        get(Option.BATCH_TIME).isZero(),
        "Option batchTime is 0: give the time that a batch should take.");
    Errors.refuse(
        get(Option.SNAPSHOT_MAX_AGE).isZero(),
        "Option snapshotMaxAge is 0: give the longest that a snapshot may hold back vacuum.");
  }

  private static void put(Map<String, String> map, String name, String value) {
    if (!value.isEmpty()) {
      String earlier = map.put(name, value);
      Errors.refuse(
          earlier != null && !earlier.equals(value),
          "Option %s is given twice, with different values.",
          name);
    }
  }

  private static Optional<String> spelling(String name, Collection<String> known) {
    return AnyCase.matches(known, name).stream().findFirst();
  }

  /** Refuses JDBC's {@code predicates}, since ignoring it would return rows that it excludes. */
  private static void refusePredicates(String name) {
    Errors.refuse(
        name.equalsIgnoreCase("predicates"),
        "There is no option \"%s\". Join the conditions with OR, and give that as where: eachbatch splits the table by itself.",
        name);
  }

  static void refuseNearMiss(String name, List<String> known) {
    Optional<String> nearest = AnyCase.nearest(name, known);
    Errors.refuse(
        nearest.isPresent(),
        "There is no option \"%s\". Did you mean %s?",
        name,
        nearest.orElse(""));
  }
}
