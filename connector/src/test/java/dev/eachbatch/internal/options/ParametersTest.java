package dev.eachbatch.internal.options;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.postgres.connection.Connections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.postgresql.PGProperty;

class ParametersTest {
  /** Each parameter of libpq 18, by PQconndefaults(), with a value that asks for something. */
  private static final String LIBPQ =
      """
      service=svc user=u password=p passfile=/f channel_binding=require connect_timeout=5 dbname=other host=h
      hostaddr=10.0.0.1 port=1 client_encoding=LATIN1 options=-cx application_name=a keepalives=0
      keepalives_idle=9 keepalives_interval=9 keepalives_count=9 tcp_user_timeout=9 sslmode=require
      sslnegotiation=direct sslcert=/c sslkey=/k sslcertmode=require sslpassword=p sslrootcert=/r
      sslcrl=/c sslcrldir=/d sslsni=0 requirepeer=u require_auth=md5 min_protocol_version=3.2
      max_protocol_version=2 ssl_min_protocol_version=TLSv1.3 ssl_max_protocol_version=TLSv1.2
      gssencmode=require krbsrvname=k gsslib=gssapi gssdelegation=1 replication=database
      target_session_attrs=standby load_balance_hosts=random scram_client_key=s3cret
      scram_server_key=s3cret oauth_issuer=i oauth_client_id=c oauth_client_secret=s3cret oauth_scope=s
      sslkeylogfile=/l requiressl=1""";

  private static final List<String> PROPERTIES =
      Stream.of(PGProperty.values()).map(PGProperty::getName).toList();

  private static Endpoint url(String query) {
    return Connections.options(Map.of("url", "postgresql://db/app?" + query)).endpoint();
  }

  static Stream<String> libpq() {
    return Stream.of(LIBPQ.split("\\s+", -1));
  }

  @ParameterizedTest
  @MethodSource("libpq")
  void eachParameterOfLibpqIsHonouredOrRefusedInAnyCase(String parameter) {
    String[] pair = parameter.split("=", 2);
    String shouted = pair[0].toUpperCase(Locale.ROOT);
    assertThat(outcome(() -> url(shouted + "=" + pair[1])))
        .isEqualTo(outcome(() -> url(parameter)))
        .isNotEqualTo(outcome(() -> url("")))
        .doesNotContain("s3cret");
    Map<String, String> options = Map.of("url", "postgresql://db/app", shouted, pair[1]);
    assertThat(outcome(() -> Connections.options(options).endpoint()))
        .as("as an option")
        .isEqualTo(
            pair[0].matches("service|dbname|host|port")
                ? "Option " + pair[0] + " has no effect. Put it in the URL."
                : outcome(() -> url(parameter)));
  }

  /** All that has an effect on the connection, or the refusal. */
  private static String outcome(Supplier<Endpoint> make) {
    try {
      Endpoint endpoint = make.get();
      Map<String, String> known = new TreeMap<>(endpoint.properties());
      known.keySet().retainAll(PROPERTIES);
      return endpoint.url() + known + endpoint.timers();
    } catch (EachBatchException refusal) {
      return refusal.getMessage();
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "sslMode=require | sslmode=require",
        "requiressl=1&sslmode=verify-full | sslmode=verify-full",
        "requiressl=1&sslmode=allow | sslmode=require",
        "sslmode=require&sslrootcert=pom.xml | sslmode=verify-ca, sslrootcert=pom.xml",
        "sslmode=require&sslrootcert=/none | sslmode=require, sslrootcert=/none",
        "%20SSLMODE=%20require | sslmode=require",
        "gssencmode=require | gssEncMode=require",
        "require_auth=scram-sha-256 | requireAuth=scram-sha-256",
        "target_session_attrs=Read-Write | eachbatch.requiredRole=, targetServerType=primary",
        "ssl_mode=require&socket_timeout=5 | socketTimeout=5, sslmode=require",
        "client_encoding=UTF-8&sslsni=1&fallback_application_name=x&pool=5 | pool=5",
        "sslrootcert=system | sslfactory=org.postgresql.ssl.DefaultJavaSSLFactory, sslmode=verify-full"
      })
  void pgjdbcGetsItsOwnNames(String query, String expected) {
    assertThat(new TreeMap<>(url(query).properties())).hasToString("{" + expected + "}");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "sslmod=require | Did you mean sslmode?",
        "sslnegotiation=direct | could fall back to plain text",
        "replication=database | allows only simple queries",
        "sslrootcert=system&sslcert=/c | cannot go with sslcert",
        "target_session_attr=standby | Did you mean target_session_attrs?",
        "target_session_attrs=replica | target_session_attrs takes one of [any, prefer-standby,",
        "keepalives_idle=1' | keepalives_idle takes a whole number",
        "sslrootcert=system&sslmode=require | needs sslmode=verify-full",
        "passfile=/f | passfile cannot be honoured with this pgjdbc. Set PGPASSFILE"
      })
  void aRefusalNamesTheRemedy(String query, String expected) {
    assertThatThrownBy(() -> url(query)).hasMessageContaining(expected);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "channel_binding=require",
        "channelBinding=require",
        "requireAuth=md5",
        "sslnegotiation=direct"
      })
  void anOldPgjdbcIsNotLeftToIgnoreAProtection(String query) {
    List<String> old =
        PROPERTIES.stream()
            .filter(name -> !name.matches("channelBinding|requireAuth|sslNegotiation"))
            .toList();
    assertThatThrownBy(() -> new Options(Map.of("url", "postgresql://db/app?" + query), old))
        .hasMessageContaining("Use a newer pgjdbc");
    assertThat(
            new Options(Map.of("url", "postgresql://db/app?channel_binding=prefer"), old)
                .endpoint()
                .properties())
        .isEmpty();
  }

  @Test
  void aTrailingSlashIsNoPartOfTheName() {
    assertThat(Connections.options(Map.of("url", "postgres://db/app/?port=1")).endpoint().url())
        .isEqualTo("jdbc:postgresql://db/app?port=1");
  }
}
