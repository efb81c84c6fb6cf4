package dev.eachbatch.internal.postgres.connection;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.EachBatchException.Kind;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.postgresql.util.PSQLException;
import org.postgresql.util.ServerErrorMessage;

class PostgresExceptionTest {
  private static PSQLException error(String state, String message, String routine) {
    return new PSQLException(
        new ServerErrorMessage("SERROR\0C%s\0M%s\0R%s\0".formatted(state, message, routine)));
  }

  @ParameterizedTest
  @CsvSource({
    "40P01, UNAVAILABLE, true, true",
    "55P03, UNAVAILABLE, true, true",
    "57P01, UNAVAILABLE, true, false",
    "53100, UNAVAILABLE, false, false",
    "08P01, INTERNAL, false, false",
    "23505, DATA, false, true",
    "42501, PERMISSION, false, true",
    "42703, CONFIGURATION, false, true"
  })
  void eachStateHasAKindAndSaysWhetherToRetry(
      String state, Kind kind, boolean retried, boolean rolledBack) {
    PostgresException failure = PostgresException.of(error(state, "no", "ExecutePlan"), false);
    assertThat(List.of(failure.kind(), failure.passing(), failure.refused()))
        .containsExactly(kind, retried, rolledBack);
  }

  @Test
  void aPoolersOwnErrorIsRetried() {
    assertThat(PostgresException.of(error("08P01", "query_wait_timeout", ""), false).passing())
        .isTrue();
  }

  @Test
  void onlyOurOwnTimeoutHalvesABatch() {
    assertThat(PostgresException.of(error("57014", "canceled", "x"), true).timedOut()).isTrue();
    assertThat(PostgresException.of(error("57014", "canceled", "x"), false).lasting()).isTrue();
  }

  @Test
  void aMissingColumnHasChangedOnlyOnceTheJobRuns() {
    PostgresException failure = PostgresException.of(error("42703", "no column a", "x"), false);
    assertThat(failure.whileChecking("Cannot read t").kind()).isEqualTo(Kind.CONFIGURATION);
    assertThat(failure.whileRunning("Cannot read t").kind()).isEqualTo(Kind.CHANGED);
    assertThat(failure.during("Cannot read t")).hasMessage("Cannot read t: no column a.");
  }
}
