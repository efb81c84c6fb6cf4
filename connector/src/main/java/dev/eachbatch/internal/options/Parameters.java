package dev.eachbatch.internal.options;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.commons.text.similarity.LevenshteinDistance;

/** Puts a connection's parameters, from the options or the URL, under pgjdbc's own names. */
record Parameters(Collection<String> driverProperties) {
  /** Ours: pgjdbc takes a primary for a standby if the role is read-only by default. */
  static final String REQUIRED_ROLE = "eachbatch.requiredRole";

  /** Every name that it takes. */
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
        .ifPresent(to -> properties.put(parameter.property(), to));
    if (parameter.name().equals("target_session_attrs")) {
      properties.put(
          REQUIRED_ROLE,
          value.matches("(?i)primary|standby") ? value.toLowerCase(Locale.ROOT) : "");
    }
    return properties;
  }

  /** Gives sslrootcert=system its meaning in libpq: the JVM's own roots, and a verified name. */
  static void trustSystem(Map<String, String> properties) {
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

  /** The known name that this one is nearly, if there is one. */
  static Optional<String> nearest(String name, Collection<String> known) {
    Function<String, Integer> distance =
        other -> LevenshteinDistance.getDefaultInstance().apply(bare(name), bare(other));
    // Two letters' difference makes another word of a short one.
    return known.stream()
        .min(Comparator.comparing(distance))
        .filter(other -> distance.apply(other) <= (other.length() > 4 ? 2 : 1));
  }

  private static String bare(String name) {
    return name.toLowerCase(Locale.ROOT).replaceAll("[-_. ]", "");
  }
}
