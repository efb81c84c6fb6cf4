package dev.eachbatch.internal.options;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.Stream;

/** Translates connection parameters, from the options or the URL, into pgjdbc's properties. */
record Parameters(Collection<String> driverProperties) {
  /**
   * A property of our own. We check the server's role ourselves, because pgjdbc mistakes a primary
   * for a standby if the user is read-only by default.
   */
  static final String REQUIRED_ROLE = "eachbatch.requiredRole";

  /** A temporary property for libpq's requiressl, which must not weaken a given sslmode. */
  private static final String LEAST_SSL = "eachbatch.leastSsl";

  /** Returns the name of every parameter that pgjdbc or libpq knows. */
  List<String> names() {
    return Stream.of(
            driverProperties.stream(),
            Libpq.SERVER_SETTINGS.keySet().stream(),
            Libpq.ALL.stream().flatMap(each -> Stream.of(each.name(), each.property())))
        .flatMap(names -> names)
        .filter(name -> !name.isEmpty())
        .distinct()
        .toList();
  }

  /** The properties that a parameter stands for; or empty, if neither pgjdbc nor libpq has it. */
  Optional<Map<String, String>> translate(String name, String value) {
    Optional<String> own = AnyCase.matches(driverProperties, name).stream().findFirst();
    Optional<String> timer =
        AnyCase.matches(Libpq.SERVER_SETTINGS.keySet(), name).stream().findFirst();
    if (timer.isPresent()) {
      Errors.refuse(
          !value.matches("\\d{0,9}"),
          "The connection parameter %s takes a whole number.",
          timer.get());
    }
    Errors.refuse(
        own.equals(Optional.of("replication")) && !value.matches("(?i)|0|false|off|no"),
        "The connection parameter replication allows only simple queries. Remove it.");
    if (own.isPresent() || timer.isPresent()) {
      return own.or(() -> timer).map(known -> Map.of(known, value));
    }
    // An older pgjdbc lacks some of the names of a newer one.
    return Libpq.ALL.stream()
        .filter(
            each ->
                !name.isBlank()
                    && !AnyCase.matches(List.of(each.name(), each.property()), name).isEmpty())
        .findFirst()
        .map(found -> value.isEmpty() ? Map.of() : translate(found, value));
  }

  private Map<String, String> translate(Libpq parameter, String value) {
    Map<String, String> properties = new HashMap<>();
    parameter
        .translate(value, driverProperties)
        .ifPresent(
            to ->
                properties.put(
                    parameter.name().equals("requiressl") ? LEAST_SSL : parameter.property(), to));
    if (parameter.name().equals("target_session_attrs")) {
      properties.put(
          REQUIRED_ROLE,
          value.matches("(?i)primary|standby") ? value.toLowerCase(Locale.ROOT) : "");
    }
    return properties;
  }

  /** Applies libpq's rules for the parameters that depend on each other. */
  static void settle(Map<String, String> properties, boolean libpqUrl) {
    Predicate<String> mode =
        modes -> properties.getOrDefault("sslmode", "prefer").matches("(?i)" + modes);
    if ("require".equals(properties.remove(LEAST_SSL)) && mode.test("disable|allow|prefer")) {
      properties.put("sslmode", "require");
    }
    trustSystem(properties);
    // With sslmode=require and a root certificate, libpq verifies the server. pgjdbc would not.
    if (libpqUrl
        && mode.test("require")
        && properties.containsKey("sslrootcert")
        && Files.exists(Path.of(properties.get("sslrootcert")))) {
      properties.put("sslmode", "verify-ca");
    }
    Errors.refuse(
        properties.getOrDefault("sslNegotiation", "").equalsIgnoreCase("direct")
            && mode.test("disable|allow|prefer")
            && !properties.containsKey("ssl"),
        "sslnegotiation=direct could fall back to plain text. Add sslmode=require, or a stricter one.");
  }

  /** Gives sslrootcert=system its meaning in libpq: the JVM's own roots, and a verified name. */
  private static void trustSystem(Map<String, String> properties) {
    if (properties.remove("sslrootcert", "system")) {
      properties.putIfAbsent("sslfactory", "org.postgresql.ssl.DefaultJavaSSLFactory");
      String mode = properties.computeIfAbsent("sslmode", unset -> "verify-full");
      Errors.refuse(
          properties.containsKey("sslcert"),
          "sslrootcert=system cannot go with sslcert. Name the authority's file in sslrootcert.");
      Errors.refuse(
          !mode.equalsIgnoreCase("verify-full"),
          "sslrootcert=system trusts every public authority, so it needs sslmode=verify-full.");
    }
  }
}
